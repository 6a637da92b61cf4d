#include <limits>
#include <numeric>

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"

// What ONNX Runtime's Whisper converter aligns words and audio with: windows for a median filter,
// and dynamic time warping.

namespace headrace {
namespace {

/// From a matrix of costs to the cheapest path between its corners. Outputs: the rows and the
/// columns [2, rows + columns], of which the path is the end, and where it starts there.
class WarpingPath final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "WarpingPath";

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    const Dims& shape = rule.shape(0);
    rule.set_facts({.dtype = DataType::int32, .shape = Dims{2, shape[0] + shape[1]}});
    rule.set_facts({.dtype = DataType::int64, .shape = Dims{1}}, 1);
  }

 private:
  struct Place {
    std::int64_t row;
    std::int64_t column;
  };

  /// The cheapest total up to each place, with a border above and on the left.
  struct Totals {
    float* elements;
    std::int64_t columns;

    float& at(Place place) const {
      return elements[(place.row + 1) * (columns + 1) + place.column + 1];
    }

    /// Any tie goes to the left, as in Whisper's own code, even one between the other two.
    Place before(Place place) const {
      const Place diagonal{place.row - 1, place.column - 1};
      const Place above{place.row - 1, place.column};
      const Place left{place.row, place.column - 1};

      if (at(diagonal) < at(above) && at(diagonal) < at(left)) {
        return diagonal;
      }
      return at(above) < at(diagonal) && at(above) < at(left) ? above : left;
    }
  };

  static std::int64_t bordered_count(const Shape& shape) { return (shape[0] + 1) * (shape[1] + 1); }

  std::string_view kernel_name() const override { return "warping_path"; }

  std::size_t workspace_bytes(const Operands& operands) const override {
    return bordered_count(operands.input(0).shape) * sizeof(float);
  }

  void compute(const HostLaunch& launch) const override {
    const Shape& shape = launch.input_layout(0).shape;
    const Totals totals{reinterpret_cast<float*>(launch.workspace), shape[1]};
    std::fill_n(totals.elements, bordered_count(shape), std::numeric_limits<float>::infinity());
    totals.at({-1, -1}) = 0;

    const auto* cost = launch.input<float>(0);
    Pacer pacer;
    for (std::int64_t row = 0; row < shape[0]; ++row) {
      pacer.advance(shape[1]);
      for (std::int64_t column = 0; column < shape[1]; ++column) {
        totals.at({row, column}) = totals.at(totals.before({row, column})) + *cost++;
      }
    }

    const std::span path = launch.output_elements<std::int32_t>();
    const std::int64_t room = shape[0] + shape[1];
    std::ranges::fill(path, 0);

    std::int64_t first = room;
    for (Place place{shape[0] - 1, shape[1] - 1}; place.row >= 0 && place.column >= 0;
         place = totals.before(place)) {
      path[--first] = static_cast<std::int32_t>(place.row);
      path[room + first] = static_cast<std::int32_t>(place.column);
    }
    *launch.output<std::int64_t>(1) = first;
  }
};

/// The matrix may have an axis of size 1 in front.
void expand_time_warping(Expansion& node) {
  const Term given(node, node.input(0));
  const Term costs = reshaped(node, given, {size_along(given, -2), size_along(given, -1)});
  const std::vector<Value*> results =
      node.apply(WarpingPath(), {expect_shape(costs, "the costs", {any_size, any_size})}, 2);
  node.set_output(slice_axis({node, results[0]}, 1, results[1], INT64_MAX));
}

/// PyTorch's `unfold`.
void expand_unfold(Expansion& node) {
  const Definition& definition = node.definition();
  const auto size = definition.required<std::int64_t>("size");
  const std::int64_t step = definition.integer("step", 1);
  if (size < 1 || step < 1) {
    fail<ModelError>("size and step must be positive, but are {} and {}", size, step);
  }

  const Term input(node, node.exact_input(0));
  const std::size_t rank = rank_of(input, "the input");
  const auto axis = static_cast<std::int64_t>(resolve_axis(definition.integer("dim", -1), rank));

  // An axis that is shorter than a window gets one, which the Gather refuses.
  const Term width = size_list(node, {size});
  const Term stride = size_list(node, {step});
  const Term count = (size_along(input, axis) - width).at_least(0) / stride + 1;
  const Term places = insert_axes(count_to(count) * stride, {1}) + count_to(width);

  Integers order(rank + 1);
  std::ranges::iota(order, 0);
  std::rotate(order.begin() + axis + 1, order.begin() + axis + 2, order.end());
  node.set_output(permute_axes(take_along(input, axis, places), order));
}

}  // namespace

void register_alignment(Registrar& registrar) {
  Registrar microsoft = registrar.in_domain(microsoft_domain);
  microsoft.discontinuous().add_expansion("DynamicTimeWarping", 1, &expand_time_warping);
  microsoft.add_expansion("UnfoldTensor", 1, &expand_unfold);
}

}  // namespace headrace
