#include "ops/neural/window.h"

#include "base/errors.h"
#include "base/splice.h"

namespace headrace {
namespace {

/// Keeps the product of an attribute and a size far from overflow.
constexpr std::int64_t largest_attribute = (std::int64_t{1} << 31) - 1;

void require_in_range(std::string_view name, std::int64_t number, std::int64_t least) {
  if (number < least || number > largest_attribute) {
    fail<ModelError>("the attribute '{}' must be from {} to {}, but holds {}", name, least,
                     largest_attribute, number);
  }
}

std::vector<std::int64_t> parse_list(const Definition& definition, std::string_view name,
                                     std::int64_t least) {
  auto numbers = definition.integers(name).value_or(std::vector<std::int64_t>());
  for (const std::int64_t number : numbers) {
    require_in_range(name, number, least);
  }
  return numbers;
}

std::int64_t entry(const std::vector<std::int64_t>& list, std::size_t index,
                   std::int64_t fallback) {
  return list.empty() ? fallback : list[index];
}

/// The distance from a window's first tap to just past its last.
Dim span_of(const Dim& taps, std::int64_t dilation) {
  return (taps - 1) * dilation + 1;
}

}  // namespace

WindowGeometry::WindowGeometry(const Definition& definition, bool is_transposed)
    : is_transposed_(is_transposed),
      rounds_up_(definition.flag("ceil_mode")),
      padding_(static_cast<Padding>(
          definition.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}))),
      taps_(parse_list(definition, "kernel_shape", 1)),
      strides_(parse_list(definition, "strides", 1)),
      dilations_(parse_list(definition, "dilations", 1)),
      pads_(padding_ == Padding::given ? parse_list(definition, "pads", 0) : List()),
      output_padding_(is_transposed ? parse_list(definition, "output_padding", 0) : List()),
      output_sizes_(is_transposed ? parse_list(definition, "output_shape", 0) : List()) {
  // Exporters leave them beside an `auto_pad`, which overrules them.
  definition.ignore({"pads"});
}

Dims WindowGeometry::declared_taps() const {
  if (taps_.empty()) {
    fail<ModelError>("the attribute 'kernel_shape' is required");
  }
  return {taps_.begin(), taps_.end()};
}

void WindowGeometry::check_rank(std::size_t rank) const {
  const auto check = [&](std::string_view name, const List& list, std::size_t count) {
    if (!list.empty() && list.size() != count) {
      fail<InputError>("the attribute '{}' has {} entries, but the input has {} spatial axes", name,
                       list.size(), rank);
    }
  };

  check("kernel_shape", taps_, rank);
  check("strides", strides_, rank);
  check("dilations", dilations_, rank);
  check("pads", pads_, 2 * rank);
  check("output_padding", output_padding_, rank);

  // Some exporters put the batch and the channels in front.
  check("output_shape", output_sizes_, output_sizes_.size() == rank + 2 ? rank + 2 : rank);
}

WindowAxis WindowGeometry::given_axis(std::size_t axis) const {
  return {.stride = entry(strides_, axis, 1),
          .dilation = entry(dilations_, axis, 1),
          .padding_before = entry(pads_, axis, 0),
          .padding_after = entry(pads_, pads_.size() / 2 + axis, 0)};
}

Dim WindowGeometry::output_size(std::size_t axis, const Dim& input, const Dim& taps) const {
  const WindowAxis given = given_axis(axis);
  const Dim span = span_of(taps, given.dilation);

  if (is_transposed_) {
    return keeps_size() ? input * given.stride
                        : (input - 1) * given.stride + span + entry(output_padding_, axis, 0) -
                              given.padding_before - given.padding_after;
  }
  if (keeps_size()) {
    return floor_divide(input - 1, given.stride) + 1;
  }

  // The last position where a window may begin, from the input's end. Rounding up lets a window
  // overhang, but not begin in the padding.
  Dim last_start = given.padding_after - span;
  if (rounds_up_) {
    last_start = last_start.is_number()
                     ? std::min<std::int64_t>(last_start.value() + given.stride - 1, -1)
                     : Dim::unknown();
  }
  return floor_divide(given.padding_before + input + last_start, given.stride) + 1;
}

Dims WindowGeometry::output_sizes(const Dims& input, const Dims& taps) const {
  const std::size_t rank = input.size();
  check_rank(rank);
  if (taps.size() != rank) {
    fail<InputError>("the window has {} axes, but the input has {} spatial axes", taps.size(),
                     rank);
  }

  Dims sizes;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Dim count =
        taps_.empty() ? taps[axis] : require_equal(taps[axis], taps_[axis], "the window's sizes");
    const Dim size = output_sizes_.empty() ? output_size(axis, input[axis], count)
                                           : output_sizes_[output_sizes_.size() - rank + axis];

    if (count == 0 || (size.is_number() && size.value() < 0)) {
      fail<InputError>("a window of {} does not fit the spatial sizes {}", to_string(taps),
                       to_string(input));
    }
    sizes.push_back(size);
  }
  return sizes;
}

Window WindowGeometry::resolve_taps(const Dims& taps) const {
  check_rank(taps.size());

  Window window;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    window.push_back(given_axis(axis));
    window.back().taps = taps[axis].value();
  }
  return window;
}

Window WindowGeometry::resolve(const Dims& input, const Dims& taps) const {
  const Dims output = output_sizes(input, taps);

  Window window = resolve_taps(taps);
  for (std::size_t index = 0; index < input.size(); ++index) {
    WindowAxis& axis = window[index];
    axis.input = input[index].value();
    axis.output = output[index].value();

    if (keeps_size() || !output_sizes_.empty()) {
      const Dim span = span_of(axis.taps, axis.dilation);
      const Dim excess = is_transposed_ ? (input[index] - 1) * axis.stride + span +
                                              entry(output_padding_, index, 0) - axis.output
                                        : (output[index] - 1) * axis.stride + span - axis.input;

      // A transposed window that is shorter than its stride lies in the middle of its outputs. But
      // what a stated output shape adds goes at the end.
      const bool is_centered = is_transposed_ && output_sizes_.empty();
      const std::int64_t total =
          is_centered ? excess.value() : std::max<std::int64_t>(excess.value(), 0);

      const std::int64_t half = floor_divide(total, 2).value();
      axis.padding_before = padding_ == Padding::same_upper ? half : total - half;
      axis.padding_after = total - axis.padding_before;
    }
  }
  return window;
}

std::optional<WindowGeometry> WindowGeometry::with_more_padding(
    std::span<const std::int64_t> zeros) const {
  const std::size_t rank = zeros.size() / 2;
  if (is_transposed_ || keeps_size() || rounds_up_ || rank <= row_axis ||
      zeros[0] + zeros[1] + zeros[rank] + zeros[rank + 1] > 0) {
    return std::nullopt;
  }

  WindowGeometry padded = *this;
  padded.padding_ = Padding::given;
  padded.pads_.clear();

  for (std::size_t index = 0; index < zeros.size(); ++index) {
    if (index % rank >= row_axis) {
      padded.pads_.push_back(zeros[index]);
    }
  }
  if (!pads_.empty() && pads_.size() != padded.pads_.size()) {
    return std::nullopt;
  }
  std::ranges::transform(pads_, padded.pads_, padded.pads_.begin(), std::plus());
  return padded;
}

AxisLink WindowGeometry::row_link(const Dim& taps) const {
  const WindowAxis axis = given_axis(0);
  const std::int64_t span = taps.is_number() ? span_of(taps, axis.dilation).value() : 1;
  const std::int64_t overlap = std::max<std::int64_t>(span - axis.stride, 0);
  return {0, row_axis, row_axis, AxisLink::Kind::halo,
          is_transposed_ ? divide_up(overlap, axis.stride) : overlap};
}

Dims spatial_sizes(const Dims& shape) {
  if (shape.size() < 3) {
    fail<InputError>("the shape {} has no spatial axis", to_string(shape));
  }
  return axes_of(shape, 2, shape.size());
}

Dims with_spatial_sizes(const Dim& batch, const Dim& channels, const Dims& sizes) {
  return spliced(sizes, 0, 0, {batch, channels});
}

void require_window_rank(const Dims& sizes) {
  if (sizes.size() > max_window_rank) {
    fail<UnsupportedError>("a window of {} axes is not supported; the most is {}", sizes.size(),
                           max_window_rank);
  }
}

void require_groups(const Dims& weights, std::int64_t groups) {
  if (weights[0].is_number() && weights[0].value() % groups != 0) {
    fail<InputError>("weights of the shape {} cannot form {} groups", to_string(weights), groups);
  }
}

Dims convolution_shape(const WindowGeometry& geometry, std::int64_t groups, const Dims& input,
                       const Dims& weights) {
  const Dims sizes = geometry.output_sizes(spatial_sizes(input), spatial_sizes(weights));
  require_groups(weights, groups);

  const Dim grouped = weights[1] * groups;
  require_equal(input[1], geometry.is_transposed() ? weights[0] : grouped,
                "the channels of the input and of the weights");
  return with_spatial_sizes(input[0], geometry.is_transposed() ? grouped : weights[0], sizes);
}

std::int64_t parse_groups(const Definition& definition, std::string_view name) {
  const std::int64_t groups = definition.integer(name, 1);
  require_in_range(name, groups, 1);
  return groups;
}

}  // namespace headrace
