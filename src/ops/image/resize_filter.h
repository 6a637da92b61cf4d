#pragma once

#include <bit>
#include <tuple>

#include "graph/definition.h"
#include "primitives/resample.h"

namespace headrace {

/// What a Resize is asked to do along one axis.
struct AxisResize {
  std::int64_t input = 0;
  std::int64_t output = 0;
  float scale = 1;

  /// The output's size before it was rounded down.
  float length = 0;

  /// The part of the input to crop, as fractions.
  float start = 0;
  float end = 1;
};

/// The attributes of Resize and Upsample that say which inputs make an output, with what weights.
class ResizeFilter {
 public:
  explicit ResizeFilter(const Definition& definition);

  bool interpolates() const { return mode_ != Mode::nearest; }

  bool crops() const { return mapping_ == Mapping::crop; }

  auto identity() const {
    return std::tuple(mode_, mapping_, rounding_, std::bit_cast<std::uint32_t>(cubic_coefficient_),
                      excludes_outside_, antialiases_);
  }

  ResampleAxis tabulate(const AxisResize& axis) const;

 private:
  enum class Mode : std::uint8_t { nearest, linear, cubic };

  enum class Mapping : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    half_pixel_for_nearest,
    crop,
  };

  /// Before opset 11, enlarging rounds down and shrinking rounds up.
  enum class Rounding : std::uint8_t { half_down, half_up, down, up, by_scale };

  /// Where an output lies in the input.
  float locate(const AxisResize& axis, std::int64_t output) const;

  float nearest(float place, float scale) const;
  double weight_at(double distance) const;

  Mode mode_;
  Mapping mapping_ = Mapping::asymmetric;
  Rounding rounding_ = Rounding::by_scale;
  float cubic_coefficient_;
  bool excludes_outside_;
  bool antialiases_;
};

/// Keys's cubic convolution kernel, with its free coefficient `a`.
double cubic_weight(double distance, double a);

}  // namespace headrace
