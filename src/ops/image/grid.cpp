#include "base/checkpoint.h"
#include "base/elements.h"
#include "base/splice.h"
#include "ops/host_operation.h"
#include "ops/image/resize_filter.h"
#include "ops/image/stencil.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

// A grid holds a place for each output, from -1 to 1 along each axis and with the last axis first.

namespace headrace {
namespace {

class GridSample final : public HostOperation {
 public:
  explicit GridSample(const Definition& definition)
      : mode_(
            static_cast<Mode>(definition.opset >= 20
                                  ? definition.choice("mode", {"linear", "nearest", "cubic"})
                                  : definition.choice("mode", {"bilinear", "nearest", "bicubic"}))),
        padding_(static_cast<Padding>(
            definition.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(definition.flag("align_corners")) {}

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.require_float32(1);
    rule.set_type(DataType::float32);
    if (!rule.has_ranks()) {
      return;
    }

    const Dims& input = rule.shape(0);
    const Dims& grid = rule.shape(1);
    const Dims sizes = spatial_sizes(input);
    require_window_rank(sizes);
    require_rank(grid, input.size(), "the grid");
    require_equal(grid.back(), std::ssize(sizes), "the grid's last size and the spatial rank");

    const Dim batch = require_equal(input[0], grid[0], "the batch sizes");
    rule.set_shape(with_spatial_sizes(batch, input[1], axes_of(grid, 1, grid.size() - 1)));
    rule.link_axis(0, 0, 0);
    rule.link_axis(1, 0, 0);
  }

 private:
  enum class Mode : std::uint8_t { linear, nearest, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };

  std::string_view kernel_name() const override { return "grid_sample"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& input = launch.input_layout(0).shape;
    const Shape& output = launch.output_layout().shape;
    const std::int64_t channels = input[1];
    const std::int64_t rank = std::ssize(input) - 2;
    const std::int64_t plane_size = element_count({input.begin() + 2, input.end()});
    const std::int64_t positions = element_count({output.begin() + 2, output.end()});

    Pacer pacer;
    for (std::int64_t sample = 0; sample < input[0]; ++sample) {
      for (std::int64_t position = 0; position < positions; ++position) {
        pacer.advance(4 * (channels + 4));
        const float* place = launch.input<float>(1) + (sample * positions + position) * rank;

        Stencil stencil;
        for (std::int64_t axis = 0; axis < rank; ++axis) {
          add_axis(stencil, place[rank - 1 - axis], input[2 + axis]);
        }
        for (std::int64_t plane = sample * channels; plane < (sample + 1) * channels; ++plane) {
          launch.output<float>()[plane * positions + position] =
              stencil.apply(launch.input<float>(0) + plane * plane_size);
        }
      }
    }
  }

  void add_axis(Stencil& stencil, float coordinate, std::int64_t size) const {
    const auto length = static_cast<float>(size);
    const float place =
        aligns_corners_ ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;

    // Far outside, a place has no fraction left, and must still fit an index.
    const float bounded = std::isnan(place) ? -0x1p40F : std::clamp(place, -0x1p40F, 0x1p40F);
    const float anchor = mode_ == Mode::nearest ? std::nearbyint(bounded) : std::floor(bounded);
    const float fraction = std::isnan(place) ? place : bounded - anchor;
    const auto tap = [&](std::int64_t step, double weight) {
      return Stencil::Tap{fold(static_cast<std::int64_t>(anchor) + step, size),
                          static_cast<float>(weight)};
    };

    if (mode_ == Mode::nearest) {
      stencil.add_axis(std::array{tap(0, 1)}, size);
    } else if (mode_ == Mode::linear) {
      stencil.add_axis(std::array{tap(0, 1 - fraction), tap(1, fraction)}, size);
    } else {
      const auto cubic = [&](int step) {
        return tap(step, cubic_weight(step - double{fraction}, -0.75));
      };
      stencil.add_axis(std::array{cubic(-1), cubic(0), cubic(1), cubic(2)}, size);
    }
  }

  /// The element that the padding repeats at an index.
  std::int64_t fold(std::int64_t index, std::int64_t size) const {
    if (padding_ == Padding::zeros || size == 0) {
      return index;
    }
    if (padding_ == Padding::border || size == 1) {
      return std::clamp<std::int64_t>(index, 0, size - 1);
    }

    // The mirrors stand on the outermost elements if corners are aligned, and else just past them.
    const std::int64_t period = 2 * (aligns_corners_ ? size - 1 : size);
    const std::int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (aligns_corners_ ? 0 : 1);
  }

  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
};

class AffineGrid final : public HostOperation {
 public:
  explicit AffineGrid(const Definition& definition)
      : aligns_corners_(definition.flag("align_corners")) {}

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.require_float32(0);
    rule.set_type(DataType::float32);
    const std::optional<Contents> image = rule.contents(1);
    if (!rule.has_ranks() || !image) {
      return;
    }

    const Dims sizes = spatial_sizes({image->begin(), image->end()});
    const Dims& matrices = rule.shape(0);
    require_rank(matrices, 3, "theta");
    require_equal(matrices[1], std::ssize(sizes), "theta's rows and the spatial rank");
    require_equal(matrices[2], std::ssize(sizes) + 1,
                  "theta's columns and the spatial rank plus 1");

    const Dim batch = require_equal(matrices[0], image->front(), "the batch sizes");
    rule.set_shape(spliced({batch, std::ssize(sizes)}, 1, 0, sizes));
  }

 private:
  std::string_view kernel_name() const override { return "affine_grid"; }

  void compute(const HostLaunch& launch) const override {
    const Shape& shape = launch.output_layout().shape;
    const std::int64_t rank = shape.back();
    auto* output = launch.output<float>();

    for_each_index(shape, [&](const Shape& index) {
      const float* row = launch.input<float>(0) + (index[0] * rank + index.back()) * (rank + 1);
      double sum = row[rank];
      for (std::int64_t column = 0; column < rank; ++column) {
        sum += row[column] * coordinate(index[rank - column], shape[rank - column]);
      }
      *output++ = static_cast<float>(sum);
    });
  }

  double coordinate(std::int64_t index, std::int64_t size) const {
    const std::int64_t steps = aligns_corners_ ? size - 1 : size;
    return steps == 0 ? -1 : static_cast<double>(2 * index + 1 - size) / static_cast<double>(steps);
  }

  bool aligns_corners_;
};

}  // namespace

void register_grid(Registrar& registrar) {
  registrar.add<GridSample>("GridSample", 16);
  registrar.add<AffineGrid>("AffineGrid", 20);
}

}  // namespace headrace
