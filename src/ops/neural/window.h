#pragma once

#include <algorithm>
#include <vector>

#include "graph/definition.h"
#include "graph/inference.h"
#include "primitives/rows.h"

namespace headrace {

/// The attributes that place the window of a convolution or a pool: `kernel_shape`, `strides`,
/// `dilations`, `pads`, `auto_pad` and `ceil_mode`, and if it is transposed, `output_padding` and
/// `output_shape`.
///
/// Below, `input` and `taps` hold the sizes of the spatial axes alone.
class WindowGeometry {
 public:
  WindowGeometry() = default;

  explicit WindowGeometry(const Definition& definition, bool is_transposed = false);

  bool is_transposed() const { return is_transposed_; }

  /// Whether all strides and dilations are 1.
  bool has_unit_steps() const {
    const auto is_one = [](std::int64_t step) { return step == 1; };
    return std::ranges::all_of(strides_, is_one) && std::ranges::all_of(dilations_, is_one);
  }

  /// Whether a pool's windows lie side by side, and all within the input.
  bool is_tiling() const {
    const auto all_are = [](const List& list, std::int64_t number) {
      return std::ranges::count(list, number) == std::ssize(list);
    };
    return strides_ == taps_ && all_are(dilations_, 1) && all_are(pads_, 0) && !rounds_up_ &&
           !keeps_size();
  }

  /// `kernel_shape`. Throws `ModelError` if it is absent.
  Dims declared_taps() const;

  /// Checks the sizes against the attributes, too.
  Dims output_sizes(const Dims& input, const Dims& taps) const;

  /// Only for numbers.
  Window resolve(const Dims& input, const Dims& taps) const;

  /// The same without the sizes of the input and the output, and so without automatic padding.
  Window resolve_taps(const Dims& taps) const;

  /// The window over an input that lacks those zeros, which are given for all its axes as in
  /// `pads`. Nothing if that would be another convolution.
  std::optional<WindowGeometry> with_more_padding(std::span<const std::int64_t> zeros) const;

  /// How the first input's rows pass to the output, under a window of that height.
  AxisLink row_link(const Dim& taps) const;

  auto operator<=>(const WindowGeometry&) const = default;  // NOLINT(modernize-use-nullptr)

 private:
  enum class Padding : std::uint8_t { given, same_upper, same_lower, none };

  /// Empty if the attribute is absent.
  using List = std::vector<std::int64_t>;

  void check_rank(std::size_t rank) const;

  bool keeps_size() const {
    return padding_ == Padding::same_upper || padding_ == Padding::same_lower;
  }

  /// The attributes' part of an axis.
  WindowAxis given_axis(std::size_t axis) const;

  Dim output_size(std::size_t axis, const Dim& input, const Dim& taps) const;

  bool is_transposed_ = false;
  bool rounds_up_ = false;
  Padding padding_ = Padding::given;
  List taps_;
  List strides_;
  List dilations_;
  List pads_;
  List output_padding_;
  List output_sizes_;
};

/// The sizes after the batch and the channels. Throws `InputError` if there are none.
Dims spatial_sizes(const Dims& shape);

/// The batch and the channels, then `sizes`.
Dims with_spatial_sizes(const Dim& batch, const Dim& channels, const Dims& sizes);

/// Throws `UnsupportedError` for more spatial axes than primitives have.
void require_window_rank(const Dims& sizes);

/// Requires that a convolution's weights can be cut into groups along their first axis.
void require_groups(const Dims& weights, std::int64_t groups);

/// The shape of a convolution's result, after checking that the operands fit each other.
Dims convolution_shape(const WindowGeometry& geometry, std::int64_t groups, const Dims& input,
                       const Dims& weights);

/// The attribute `group`, checked.
std::int64_t parse_groups(const Definition& definition, std::string_view name = "group");

}  // namespace headrace
