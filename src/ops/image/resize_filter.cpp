#include "ops/image/resize_filter.h"

#include <algorithm>
#include <cmath>
#include "base/memory_budget.h"

namespace headrace {

double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

ResizeFilter::ResizeFilter(const Definition& definition)
    : mode_(static_cast<Mode>(definition.choice("mode", {"nearest", "linear", "cubic"}))),
      cubic_coefficient_(definition.number("cubic_coeff_a", -0.75F)),
      excludes_outside_(definition.flag("exclude_outside")),
      antialiases_(definition.flag("antialias")) {
  if (definition.opset >= 11) {
    mapping_ = static_cast<Mapping>(definition.choice(
        "coordinate_transformation_mode",
        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
         "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
    rounding_ = static_cast<Rounding>(definition.choice(
        "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  }
}

// This is float32 arithmetic, as in the frameworks that models come from. In more precision, some
// places that they find exactly between two inputs would round to the other one.
float ResizeFilter::locate(const AxisResize& axis, std::int64_t output) const {
  const auto x = static_cast<float>(output);
  const auto last = static_cast<float>(axis.input - 1);
  const auto last_output = static_cast<float>(axis.output - 1);
  const float half_pixel = (x + 0.5F) / axis.scale - 0.5F;

  switch (mapping_) {
    case Mapping::half_pixel:
      return half_pixel;
    case Mapping::half_pixel_symmetric:
      // The middle of the output lies on that of the input.
      return static_cast<float>(axis.output) == axis.length
                 ? half_pixel
                 : last / 2 + (x - last_output / 2) / axis.scale;
    case Mapping::pytorch_half_pixel:
      return axis.output > 1 ? half_pixel : 0;
    case Mapping::align_corners:
      return axis.output > 1 ? x * last / last_output : 0;
    case Mapping::asymmetric:
      return x / axis.scale;
    case Mapping::half_pixel_for_nearest:
      return (x + 0.5F) / axis.scale;
    case Mapping::crop:
      break;
  }
  return axis.output > 1 ? axis.start * last + x * (axis.end - axis.start) * last / last_output
                         : (axis.start + axis.end) / 2 * last;
}

float ResizeFilter::nearest(float place, float scale) const {
  const float below = std::floor(place);
  const float fraction = place - below;

  // The scale and the division by it are both rounded, which must not decide a tie.
  const bool is_tie =
      std::abs(fraction - 0.5F) <= (std::abs(place) + 0.5F) * 0x1p-23F && fraction != 0;

  switch (rounding_) {
    case Rounding::half_down:
      return fraction > 0.5F && !is_tie ? below + 1 : below;
    case Rounding::half_up:
      return fraction > 0.5F || is_tie ? below + 1 : below;
    case Rounding::down:
      return below;
    case Rounding::up:
      return std::ceil(place);
    case Rounding::by_scale:
      break;
  }
  return scale < 1 ? std::ceil(place) : below;
}

double ResizeFilter::weight_at(double distance) const {
  return mode_ == Mode::cubic ? cubic_weight(distance, cubic_coefficient_)
                              : std::max(1 - std::abs(distance), 0.0);
}

ResampleAxis ResizeFilter::tabulate(const AxisResize& axis) const {
  if (axis.scale == 1 && axis.input == axis.output && axis.start == 0 && axis.end == 1) {
    return {};
  }

  // Against aliasing, the filter is stretched over all the inputs that an output replaces.
  const double squeeze = antialiases_ ? std::min(axis.scale, 1.0F) : 1;
  const double wanted_reach = std::ceil((mode_ == Mode::cubic ? 2 : 1) / squeeze);
  const auto reach =
      static_cast<std::int64_t>(axis.output == 0 ? 1 : std::min(wanted_reach, 0x1p31));
  const auto last = static_cast<double>(axis.input - 1);

  ResampleAxis table{.taps = interpolates() ? 2 * reach : 1, .first_inside = axis.output};
  MemoryBudget::require_room(axis.output, table.taps * (sizeof(std::int32_t) + sizeof(float)));
  table.indices.resize(table.taps * axis.output);
  table.weights.resize(interpolates() ? table.indices.size() : 0);

  for (std::int64_t output = 0; output < axis.output; ++output) {
    const float place = locate(axis, output);
    if (crops() && !(place >= 0 && place <= last)) {
      continue;
    }
    table.first_inside = std::min(table.first_inside, output);
    table.end_inside = output + 1;

    if (!interpolates()) {
      table.indices[output] =
          static_cast<std::int32_t>(std::clamp<double>(nearest(place, axis.scale), 0, last));
      continue;
    }

    double total = 0;
    for (std::int64_t tap = 0; tap < table.taps; ++tap) {
      const double input = std::floor(double{place}) + static_cast<double>(tap + 1 - reach);
      const double inside = std::clamp(input, 0.0, last);
      const double weight =
          excludes_outside_ && inside != input ? 0 : weight_at((input - place) * squeeze);

      table.indices[tap * axis.output + output] = static_cast<std::int32_t>(inside);
      table.weights[tap * axis.output + output] = static_cast<float>(weight);
      total += weight;
    }
    for (std::int64_t tap = 0; tap < table.taps; ++tap) {
      table.weights[tap * axis.output + output] /= static_cast<float>(total);
    }
  }
  return table;
}

}  // namespace headrace
