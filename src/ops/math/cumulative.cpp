#include <array>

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
      for (std::int64_t block = 0; block < lines_.outer; ++block) {
        const T* input = launch.input<T>(0) + block * lines_.length * lines_.stride;
        T* output = launch.output<T>() + block * lines_.length * lines_.stride;

        std::int64_t line = 0;
        for (; line + lines_at_once <= lines_.stride; line += lines_at_once) {
          accumulate<lines_at_once>(input + line, output + line);
        }
        for (; line < lines_.stride; ++line) {
          accumulate<1>(input + line, output + line);
        }
      }
    });
  }

 private:
  /// Neighbouring lines share their cache lines, and this many floats fill one.
  static constexpr std::int64_t lines_at_once = 16;

  template <std::int64_t count, class T>
  void accumulate(const T* __restrict input, T* __restrict output) const {
    const auto [multiplies, is_exclusive, is_reversed, axis] = parameters_;

    // In float32, a long sum of like terms would round the same way at every step.
    using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
    std::array<Total, count> totals;
    totals.fill(static_cast<Total>(multiplies));

    for (std::int64_t step = 0; step < lines_.length; ++step) {
      const std::int64_t offset = (is_reversed ? lines_.length - 1 - step : step) * lines_.stride;

      for (std::int64_t line = 0; line < count; ++line) {
        const Total before = totals[line];
        const Total term = input[offset + line];
        totals[line] = multiplies ? wrapping_multiply(before, term) : wrapping_add(before, term);
        output[offset + line] = static_cast<T>(is_exclusive ? before : totals[line]);
      }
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

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<CumulativeKernel>("accumulate",
                                          node.evaluate<&Cumulative::parameters>("read_axis"), {0});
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
