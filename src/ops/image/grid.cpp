#include "base/checkpoint.h"
#include "base/elements.h"
#include "ops/image/resize_filter.h"
#include "ops/image/stencil.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"

// A grid holds a place for each output, from -1 to 1 along each axis and with the last axis first.

namespace headrace {
namespace {

struct GridSampleParameters {
  enum class Mode : std::uint8_t { linear, nearest, cubic };
  enum class Padding : std::uint8_t { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool aligns_corners = false;
};

/// Inputs, dense: the images and the grid.
class GridSampleKernel : GridSampleParameters {
 public:
  GridSampleKernel(const GridSampleParameters& parameters, const Operands& operands)
      : GridSampleParameters(parameters),
        batch_(operands.output().shape[0]),
        channels_(operands.output().shape[1]),
        sizes_(to_shape(spatial_sizes(to_dims(operands.input(0).shape)))),
        positions_(product(spatial_sizes(to_dims(operands.output().shape))).value()) {}

  void launch(const Launch& launch) const {
    const std::int64_t plane_size = element_count(sizes_);
    const std::int64_t rank = std::ssize(sizes_);
    Pacer pacer;

    for (std::int64_t sample = 0; sample < batch_; ++sample) {
      for (std::int64_t position = 0; position < positions_; ++position) {
        pacer.advance(4 * (channels_ + 4));
        const float* place = launch.input<float>(1) + (sample * positions_ + position) * rank;
        Stencil stencil;
        for (std::int64_t axis = 0; axis < rank; ++axis) {
          add_axis(stencil, place[rank - 1 - axis], sizes_[axis]);
        }

        for (std::int64_t plane = sample * channels_; plane < (sample + 1) * channels_; ++plane) {
          launch.output<float>()[plane * positions_ + position] =
              stencil.apply(launch.input<float>(0) + plane * plane_size);
        }
      }
    }
  }

 private:
  void add_axis(Stencil& stencil, float coordinate, std::int64_t size) const {
    const auto length = static_cast<float>(size);
    const float place =
        aligns_corners ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;

    // Far outside, a place has no fraction left, and must still fit an index.
    const float bounded = std::isnan(place) ? -0x1p40F : std::clamp(place, -0x1p40F, 0x1p40F);
    const float anchor = mode == Mode::nearest ? std::nearbyint(bounded) : std::floor(bounded);
    const float fraction = std::isnan(place) ? place : bounded - anchor;
    const auto tap = [&](std::int64_t step, double weight) {
      return Stencil::Tap{fold(static_cast<std::int64_t>(anchor) + step, size),
                          static_cast<float>(weight)};
    };

    if (mode == Mode::nearest) {
      stencil.add_axis(std::array{tap(0, 1)}, size);
    } else if (mode == Mode::linear) {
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
    if (padding == Padding::zeros || size == 0) {
      return index;
    }
    if (padding == Padding::border || size == 1) {
      return std::clamp<std::int64_t>(index, 0, size - 1);
    }

    // The mirrors stand on the outermost elements if corners are aligned, and else just past them.
    const std::int64_t period = 2 * (aligns_corners ? size - 1 : size);
    const std::int64_t phase = (index % period + period) % period;
    return phase < size ? phase : period - phase - (aligns_corners ? 0 : 1);
  }

  std::int64_t batch_;
  std::int64_t channels_;
  Shape sizes_;
  std::int64_t positions_;
};

class GridSample final : public Operation {
 public:
  explicit GridSample(const Definition& definition)
      : parameters_{.mode = static_cast<GridSampleParameters::Mode>(
                        definition.opset >= 20
                            ? definition.choice("mode", {"linear", "nearest", "cubic"})
                            : definition.choice("mode", {"bilinear", "nearest", "bicubic"})),
                    .padding = static_cast<GridSampleParameters::Padding>(
                        definition.choice("padding_mode", {"zeros", "border", "reflection"})),
                    .aligns_corners = definition.flag("align_corners")} {}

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

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<GridSampleKernel>("grid_sample", parameters_, {0, 1});
  }

 private:
  GridSampleParameters parameters_;
};

/// Input: dense matrices [batch, rank, rank + 1].
class AffineGridKernel {
 public:
  AffineGridKernel(const bool& aligns_corners, const Operands& operands)
      : aligns_corners_(aligns_corners), shape_(operands.output().shape) {}

  void launch(const Launch& launch) const {
    const std::int64_t rank = shape_.back();
    auto* output = launch.output<float>();

    for_each_index(shape_, [&](const Shape& index) {
      const float* row = launch.input<float>(0) + (index[0] * rank + index.back()) * (rank + 1);
      double sum = row[rank];
      for (std::int64_t column = 0; column < rank; ++column) {
        sum += row[column] * coordinate(index[rank - column], shape_[rank - column]);
      }
      *output++ = static_cast<float>(sum);
    });
  }

 private:
  double coordinate(std::int64_t index, std::int64_t size) const {
    const std::int64_t steps = aligns_corners_ ? size - 1 : size;
    return steps == 0 ? -1 : static_cast<double>(2 * index + 1 - size) / static_cast<double>(steps);
  }

  bool aligns_corners_;
  Shape shape_;
};

class AffineGrid final : public Operation {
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

    Dims shape{require_equal(matrices[0], image->front(), "the batch sizes")};
    std::ranges::copy(sizes, std::back_inserter(shape));
    shape.push_back(std::ssize(sizes));
    rule.set_shape(shape);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<AffineGridKernel>("affine_grid", aligns_corners_, {0});
  }

 private:
  bool aligns_corners_;
};

}  // namespace

void register_grid(Registrar& registrar) {
  registrar.add<GridSample>("GridSample", 16);
  registrar.add<AffineGrid>("AffineGrid", 20);
}

}  // namespace headrace
