#include "base/elements.h"
#include "base/splice.h"
#include "ops/host_operation.h"
#include "ops/image/resize_filter.h"
#include "ops/image/stencil.h"
#include "ops/neural/window.h"
#include "ops/registrar.h"
#include "platform/wide_vectors.h"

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
    if (mode_ == Mode::nearest) {
      sample<1>(launch);
    } else if (mode_ == Mode::linear) {
      sample<2>(launch);
    } else {
      sample<4>(launch);
    }
  }

  template <std::size_t width>
  void sample(const HostLaunch& launch) const {
    const Shape& input = launch.input_layout(0).shape;
    const Shape& output = launch.output_layout().shape;
    const std::int64_t positions = element_count({output.begin() + 2, output.end()});

    constexpr std::int64_t block_size = Stencil<width>::block_size;
    const std::int64_t blocks = input[1] == 0 ? 0 : divide_up(positions, block_size);
    const double cycles = work_of(block_size, width * width + 2, input[1] + 6);

    launch.threads.for_each(input[0] * blocks, cycles, [&](std::int64_t block, int /*slot*/) {
      const std::int64_t first = block % blocks * block_size;
      with_wide_vectors([&] {
        sample_block<width>(launch, block / blocks,
                            {first, std::min(block_size, positions - first)});
      });
    });
  }

  template <std::size_t width>
  void sample_block(const HostLaunch& launch, std::int64_t sample, Range positions) const {
    const Layout& input = launch.input_layout(0);
    const Layout& output = launch.output_layout();
    const std::int64_t rank = std::ssize(input.shape) - 2;
    const float* place =
        launch.input<float>(1) + (sample * output.strides[1] + positions.first) * rank;

    StencilBlock<Stencil<width>> block;
    const std::span stencils(block.data(), positions.count);

    // With a loop over the axes, a stencil's count would be unknown, and its taps go through
    // memory.
    const auto find_stencils = [&](auto... axes) {
      const std::array sizes = {input.shape[2 + axes]...};
      for (Stencil<width>& stencil : stencils) {
        stencil.reset();
        (add_axis(stencil, place[sizeof...(axes) - 1 - axes], sizes[axes]), ...);
        place += sizeof...(axes);
      }
    };

    if (rank == 1) {
      find_stencils(0);
    } else if (rank == 2) {
      find_stencils(0, 1);
    } else {
      find_stencils(0, 1, 2);
    }

    const std::int64_t plane_size = element_count({input.shape.begin() + 2, input.shape.end()});
    const std::int64_t channels = input.shape[1];
    for (std::int64_t channel = sample * channels; channel < (sample + 1) * channels; ++channel) {
      const float* plane = launch.input<float>(0) + channel * plane_size;
      float* result = launch.output<float>() + channel * output.strides[1] + positions.first;
      for (const Stencil<width>& stencil : stencils) {
        *result++ = stencil.apply(plane);
      }
    }
  }

  template <std::size_t width>
  void add_axis(Stencil<width>& stencil, float coordinate, std::int64_t size) const {
    const auto length = static_cast<float>(size);
    const float place =
        aligns_corners_ ? (coordinate + 1) / 2 * (length - 1) : ((coordinate + 1) * length - 1) / 2;

    // Far outside, a place has no fraction left, and must still fit an index.
    const float bounded = std::isnan(place) ? -0x1p40F : std::clamp(place, -0x1p40F, 0x1p40F);
    const float anchor = width == 1 ? std::nearbyint(bounded) : std::floor(bounded);
    const float fraction = std::isnan(place) ? place : bounded - anchor;
    const auto tap = [&](std::int64_t step, double weight) {
      return StencilTap{fold(static_cast<std::int64_t>(anchor) + step, size),
                        static_cast<float>(weight)};
    };

    if constexpr (width == 1) {
      stencil.add_axis(std::array{tap(0, 1)}, size);
    } else if constexpr (width == 2) {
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
    if (padding_ == Padding::zeros || size == 0 || (index >= 0 && index < size)) {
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

  /// The coordinates along the last axis.
  std::size_t workspace_bytes(const Operands& operands) const override {
    const Layout& output = operands.output();
    return output.element_count() == 0 ? 0 : output.shape[output.rank() - 2] * sizeof(double);
  }

  void compute(const HostLaunch& launch) const override {
    if (launch.output_layout().element_count() == 0) {
      return;
    }

    const Shape& shape = launch.output_layout().shape;
    const std::int64_t rank = shape.back();
    const Shape rows(shape.begin(), shape.end() - 2);
    const std::span across(reinterpret_cast<double*>(launch.workspace), shape[rank]);
    for (std::int64_t column = 0; column < shape[rank]; ++column) {
      across[column] = coordinate(column, shape[rank]);
    }

    launch.threads.for_each(
        element_count(rows), work_of(rank, across.size() + 50),
        [&](std::int64_t row, int /*slot*/) {
          const Shape index = index_at(row, rows);

          for (std::int64_t part = 0; part < rank; ++part) {
            const float* weights = launch.input<float>(0) + (index[0] * rank + part) * (rank + 1);
            double start = weights[rank];
            for (std::int64_t column = 1; column < rank; ++column) {
              start += weights[column] * coordinate(index[rank - column], shape[rank - column]);
            }

            const double slope = weights[0];
            float* result = launch.output<float>() + row * shape[rank] * rank + part;
            for (std::size_t column = 0; column < across.size(); ++column) {
              result[column * rank] = static_cast<float>(start + slope * across[column]);
            }
          }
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
