#include <cstring>

#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Inputs, dense: the values, and their indices into the shape `indexed`, which the output holds in
/// its corner.
class MaxUnpoolKernel {
 public:
  MaxUnpoolKernel(const Shape& indexed, const Operands& operands)
      : indexed_(indexed), count_(operands.input(0).element_count()), output_(operands.output()) {}

  void launch(const Launch& launch) const {
    const std::size_t bytes = size_of(output_.dtype);
    const std::int64_t end = element_count(indexed_);
    std::fill_n(launch.output(), output_.byte_count(), std::byte());

    for (std::int64_t element = 0; element < count_; ++element) {
      std::int64_t index = launch.input<std::int64_t>(1)[element];
      if (index < 0 || index >= end) {
        fail<InputError>("the index {} lies outside the shape {}", index, to_string(indexed_));
      }

      std::int64_t offset = 0;
      for (std::size_t axis = indexed_.size(); axis-- > 0;) {
        offset += index % indexed_[axis] * output_.strides[axis];
        index /= indexed_[axis];
      }
      std::memcpy(launch.output() + offset * bytes, launch.input(0) + element * bytes, bytes);
    }
  }

 private:
  Shape indexed_;
  std::int64_t count_;
  Layout output_;
};

/// As the standard has it, indices count through the shape that the attributes imply, even where
/// input 2 asks for a larger one.
class MaxUnpool final : public Operation {
 public:
  explicit MaxUnpool(const Definition& definition)
      : geometry_(definition, /*is_transposed=*/true) {}

  bool reads_elements(std::size_t input) const override { return input == 2; }

  void infer(Inference& rule) const override {
    rule.require_type(1, {DataType::int64});
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      return;
    }

    require_equal(product(rule.shape(0)), product(rule.shape(1)),
                  "the counts of values and of indices");
    const Dims implied = implied_shape(rule);
    if (!rule.has_input(2)) {
      rule.set_shape(implied);
      return;
    }

    const Contents wanted = rule.contents(2).value_or(Contents(implied.size(), Dim::unknown()));
    const auto holds = [](const Dim& size, const Dim& least) {
      return !size.is_number() || !least.is_number() || size.value() >= least.value();
    };
    const Dims shape(wanted.begin(), wanted.end());
    if (!std::ranges::equal(shape, implied, holds)) {
      fail<InputError>("the output shape {} cannot hold {}", to_string(shape), to_string(implied));
    }
    rule.set_shape(shape);
  }

  static void convert(Conversion& node, Emitter& emit) {
    node.set_outputs(emit.launch_on_host<MaxUnpoolKernel>(
        "max_unpool", node.evaluate<&MaxUnpool::indexed_shape>("indexed_shape"),
        {emit.dense(node.input(0)), emit.dense(node.input(1))}, node.output_shapes()));
  }

 private:
  Dims implied_shape(const Inference& rule) const {
    const Dims& input = rule.shape(0);
    const Dims sizes = geometry_.output_sizes(spatial_sizes(input), geometry_.declared_taps());
    return with_spatial_sizes(input[0], input[1], sizes);
  }

  Shape indexed_shape(const Inference& rule) const { return to_shape(implied_shape(rule)); }

  WindowGeometry geometry_;
};

}  // namespace

void register_max_unpool(Registrar& registrar) {
  registrar.add_exact<MaxUnpool>("MaxUnpool", 9);
}

}  // namespace headrace
