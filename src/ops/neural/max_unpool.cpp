#include <cstring>

#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Inputs, dense: the values, and their indices into the flattened output.
class MaxUnpoolKernel {
 public:
  MaxUnpoolKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : count_(operands.input(0).element_count()), output_(operands.output()) {}

  void launch(const Launch& launch) const {
    const std::size_t bytes = size_of(output_.dtype);
    const std::int64_t end = output_.element_count();
    std::fill_n(launch.output(), output_.byte_count(), std::byte());

    for (std::int64_t element = 0; element < count_; ++element) {
      const std::int64_t index = launch.input<std::int64_t>(1)[element];
      if (index < 0 || index >= end) {
        fail<InputError>("the index {} lies outside the shape {}", index, to_string(output_.shape));
      }
      std::memcpy(launch.output() + index * bytes, launch.input(0) + element * bytes, bytes);
    }
  }

 private:
  std::int64_t count_;
  Layout output_;
};

/// Input 2, if there is one, is the shape that was pooled, which the attributes only roughly imply.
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
    require_equal(std::ssize(wanted), std::ssize(implied), "the ranks of the output and the input");

    const Dims shape(wanted.begin(), wanted.end());
    const auto is_negative = [](const Dim& size) { return size.is_number() && size.value() < 0; };
    if (std::ranges::any_of(shape, is_negative)) {
      fail<InputError>("the output shape {} has a negative size", to_string(shape));
    }
    rule.set_shape(shape);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<MaxUnpoolKernel>("max_unpool", NoParameters(), {0, 1});
  }

 private:
  Dims implied_shape(const Inference& rule) const {
    const Dims& input = rule.shape(0);
    const Dims sizes = geometry_.output_sizes(spatial_sizes(input), geometry_.declared_taps());
    return with_spatial_sizes(input[0], input[1], sizes);
  }

  WindowGeometry geometry_;
};

}  // namespace

void register_max_unpool(Registrar& registrar) {
  registrar.add_exact<MaxUnpool>("MaxUnpool", 9);
}

}  // namespace headrace
