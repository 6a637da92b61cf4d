#include "base/data_types.h"
#include "ops/math/lines.h"
#include "ops/math/wrapping.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

struct CumulativeParameters {
  bool multiplies = false;
  bool is_exclusive = false;
  bool is_reversed = false;
  std::int64_t axis = 0;
};

class CumulativeKernel {
 public:
  CumulativeKernel(const CumulativeParameters& parameters, const Operands& operands)
      : parameters_(parameters),
        dtype_(operands.output().dtype),
        lines_(operands.output().shape, parameters.axis) {}

  void launch(const Launch& launch) const {
    visit_native_type(dtype_, [&]<class T>(T /*type*/) {
      lines_.for_each(lines_.length, [&](std::int64_t start, std::int64_t /*same*/) {
        accumulate(launch.input<T>(0) + start, launch.output<T>() + start);
      });
    });
  }

 private:
  template <class T>
  void accumulate(const T* input, T* output) const {
    auto total = static_cast<T>(parameters_.multiplies);

    for (std::int64_t step = 0; step < lines_.length; ++step) {
      const std::int64_t offset =
          (parameters_.is_reversed ? lines_.length - 1 - step : step) * lines_.stride;
      const T before = total;
      total = parameters_.multiplies ? wrapping_multiply(total, input[offset])
                                     : wrapping_add(total, input[offset]);
      output[offset] = parameters_.is_exclusive ? before : total;
    }
  }

  CumulativeParameters parameters_;
  DataType dtype_;
  Lines lines_;
};

class Cumulative final : public Operation {
 public:
  explicit Cumulative(const Definition& definition)
      : parameters_{definition.type == "CumProd", definition.flag("exclusive"),
                    definition.flag("reverse")} {}

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    visit_native_type(rule.dtype(0), [](auto /*type*/) {});
    rule.set_facts({.dtype = rule.dtype(0), .shape = rule.input(0).shape});

    if (const Dim axis = rule.scalar(1); axis.is_number() && rule.has_ranks()) {
      rule.link_axes_but(0, resolve_axis(axis.value(), rule.shape(0).size()));
    }
  }

  static void convert(Conversion& node, Emitter& emit) {
    node.set_outputs(emit.launch_on_host<CumulativeKernel>(
        "accumulate", node.evaluate<&Cumulative::parameters>("read_axis"),
        {emit.dense(node.input(0))}, node.output_shapes()));
  }

 private:
  CumulativeParameters parameters(const Inference& rule) const {
    CumulativeParameters result = parameters_;
    result.axis = rule.scalar(1).value();
    return result;
  }

  CumulativeParameters parameters_;
};

}  // namespace

void register_cumulative(Registrar& registrar) {
  registrar.add<Cumulative>("CumSum", 11);
  registrar.add<Cumulative>("CumProd", 26);
}

}  // namespace headrace
