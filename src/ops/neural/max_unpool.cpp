#include <cstring>

#include "ops/element_size.h"
#include "ops/host_operation.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// Inputs: the values, their indices into the flattened output, and optionally the shape that was
/// pooled, which the attributes only roughly imply.
class MaxUnpool final : public HostOperation {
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
    const Dims& input = rule.shape(0);
    const Dims implied =
        with_spatial_sizes(input[0], input[1],
                           geometry_.output_sizes(spatial_sizes(input), geometry_.declared_taps()));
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

 private:
  std::string_view kernel_name() const override { return "max_unpool"; }

  void compute(const HostLaunch& launch) const override {
    const Layout& output = launch.output_layout();
    const std::int64_t end = output.element_count();
    std::fill_n(launch.output(), output.byte_count(), std::byte());

    visit_element_size(size_of(output.dtype), [&, end](auto bytes) {
      const std::byte* value = launch.input(0);
      std::byte* result = launch.output();

      for (const std::int64_t index : launch.input_elements<std::int64_t>(1)) {
        if (index < 0 || index >= end) {
          refuse(index, output.shape);
        }
        std::memcpy(result + index * bytes, value, bytes);
        value += bytes;
      }
    });
  }

  [[noreturn]] static void refuse(std::int64_t index, const Shape& shape) {
    fail<InputError>("the index {} lies outside the shape {}", index, to_string(shape));
  }

  WindowGeometry geometry_;
};

}  // namespace

void register_max_unpool(Registrar& registrar) {
  registrar.add_exact<MaxUnpool>("MaxUnpool", 9);
}

}  // namespace headrace
