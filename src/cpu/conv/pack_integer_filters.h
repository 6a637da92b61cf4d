#pragma once

#include <optional>

#include "base/elements.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/gemm/formats/bytes.h"

namespace headrace::cpu {

/// Stores each group's filters as panels of bytes. Groups that are joined become the floats that
/// `PackFiltersKernel` would store, less their zero points.
class PackIntegerFiltersKernel {
 public:
  static Layout stored_layout(const Layout& dense) {
    const Shape& shape = dense.shape;
    if (!joins_groups(shape)) {
      return PackIntegersKernel::stored_layout(as_matrices(dense));
    }

    const std::int64_t filters = shape[group_axis] * shape[filter_axis];
    return Layout::dense(DataType::float32, {shape[tap_axis] * shape[channel_axis],
                                             next_multiple(filters, simd::micro_kernel().lanes)});
  }

  PackIntegerFiltersKernel(const NoParameters& parameters, const Operands& operands)
      : weights_(as_matrices(operands.input(0))),
        zero_points_(operands.input(1)),
        stored_(operands.output()) {
    if (!joins_groups(operands.input(0).shape)) {
      const Layout* input = &weights_;
      panels_.emplace(parameters, Operands{{&input, 1}, operands.outputs, operands.threads});
    }
  }

  void launch(const Launch& launch) const {
    if (panels_) {
      panels_->launch(launch);
      return;
    }

    const std::uint8_t flip = weights_.dtype == DataType::int8 ? simd::sign_bit : 0;
    const auto number_at = [&](std::size_t input, const Layout& layout, const Shape& index) {
      return launch.input<std::uint8_t>(input)[offset_of(index, layout.strides)] ^ flip;
    };

    std::fill_n(launch.output<float>(), stored_.element_count(), 0.0F);
    for_each_index(weights_.shape, [&](const Shape& index) {
      launch
          .output<float>()[index[1] * stored_.shape[1] + index[0] * weights_.shape[2] + index[2]] =
          static_cast<float>(number_at(0, weights_, index) - number_at(1, zero_points_, index));
    });
  }

 private:
  enum Axis : std::uint8_t { group_axis, tap_axis, channel_axis, filter_axis };

  static bool joins_groups(const Shape& shape) {
    // A product of two differences of bytes is below 2^16, and float32 counts up to 2^24.
    constexpr std::int64_t most_exact_depth = 256;
    return shape[tap_axis] * shape[channel_axis] <= most_exact_depth &&
           PackFiltersKernel::joins_groups(
               shape[group_axis], {shape[channel_axis], shape[filter_axis]}, DataType::float32);
  }

  static Layout as_matrices(const Layout& filters) {
    const Shape& shape = filters.shape;
    return reshaped(filters,
                    {shape[group_axis], shape[tap_axis] * shape[channel_axis], shape[filter_axis]})
        .value();
  }

  /// Both are [groups, depth, filters].
  Layout weights_;
  Layout zero_points_;

  Layout stored_;
  std::optional<PackIntegersKernel> panels_;
};

}  // namespace headrace::cpu
