#include "cpu/conv/planar_convolution.h"

#include "cpu/conv/pack_filters.h"
#include "cpu/gemm/formats/floats.h"
#include "cpu/threads/task_memory.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// Of a block.
constexpr std::int64_t most_vectors = 256;

/// The planes' size, and with it the depth and the table of steps, stay within a cache.
constexpr std::int64_t most_planes_floats = 256 << 10;

std::int64_t vector_lanes() {
  return simd::micro_kernel().lanes;
}

/// For one step of a group's depth and one vector of pixels. Most loads cross a cache line, so a
/// lone filter waits for them.
double cycles_per_step(std::int64_t filters) {
  return std::max(0.53 * static_cast<double>(filters), 0.85);
}

}  // namespace

PlanarConvolution::Planes::Planes(const WindowAxis& height, const WindowAxis& width,
                                  std::int64_t channels, int threads) {
  const std::int64_t lanes = vector_lanes();
  const std::int64_t halo = width.reach() / width.stride;
  const std::int64_t cached_floats = second_level_cache_bytes() / 2 / float_bytes;
  const std::int64_t cached_positions = cached_floats / (width.stride * channels);

  // As wide as leaves room for four times the window's height.
  const std::int64_t least_rows = std::min(height.output, 3 * height.reach() + 1);
  const std::int64_t fitting = cached_positions / height.inputs_under(least_rows) - halo;
  const std::int64_t strips =
      std::max(divide_up(width.output, std::clamp(fitting, 4 * lanes, most_vectors * lanes)),
               divide_up(threads, height.output));

  block.columns = Partition::into(strips, width.output, lanes).piece_size();
  positions = block.columns + halo;
  channel_stride = odd_lines(positions);
  row_stride = width.stride * channels * channel_stride;

  const std::int64_t fitting_rows =
      (cached_floats / row_stride - height.reach() - 1) / height.stride + 1;
  const std::int64_t bands =
      divide_up(height.output,
                std::clamp<std::int64_t>(fitting_rows, 1, most_vectors * lanes / block.columns));

  block.rows = divide_up(height.output, next_multiple(bands, threads));
  rows = height.inputs_under(block.rows);
}

bool PlanarConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  const std::int64_t lanes = vector_lanes();
  const std::int64_t groups = parameters.groups;
  const std::int64_t channels = operands.input(0).shape.back();
  const std::int64_t filters = operands.output().shape.back();

  if (operands.input(0).dtype != DataType::float32 ||
      operands.input(1).dtype != DataType::float32 || parameters.window.size() > 2 ||
      lanes < simd::most_planar_filters || channels == 0 || filters / groups >= 2 * lanes ||
      operands.output().element_count() == 0) {
    return false;
  }

  const NhwcWindow whole(parameters.whole_window(), operands.input(0));
  const WindowAxis& height = whole.height;
  const WindowAxis& width = whole.width;

  const double least_floats = static_cast<double>(height.reach() + 1) *
                              static_cast<double>(width.reach() + 8 * lanes * width.stride) *
                              static_cast<double>(channels);
  if (least_floats > most_planes_floats) {
    return false;
  }

  // Cycles for each output pixel, as measured on Zen 3.
  const Planes planes(height, width, channels, 1);
  const auto number = [](std::int64_t count) { return static_cast<double>(count); };
  const double depth = number(height.taps * width.taps * channels / groups);

  const double copied = number(planes.rows * planes.positions * width.stride * channels) /
                        number(planes.block.rows * std::min(planes.block.columns, width.output));
  const double vectors = number(divide_up(width.output, lanes)) / number(width.output);
  const double planar = vectors * number(groups) * (depth + 8) * cycles_per_step(filters / groups) +
                        0.45 * (copied + number(filters)) +
                        60 * number(height.stride * width.stride + 1) / number(width.output);

  const bool is_joined = PackFiltersKernel::joins_groups(
      groups, {channels / groups, filters / groups}, DataType::float32);
  const std::int64_t filter_vectors = divide_up(is_joined ? filters : filters / groups, lanes);
  const double channels_last = number((is_joined ? 1 : groups) * filter_vectors) * (depth + 6) *
                               (is_joined || filter_vectors == 1 ? 0.72 : 0.53);
  return planar < 0.9 * channels_last;
}

PlanarConvolution::PlanarConvolution(const ConvolutionParameters& parameters,
                                     const Operands& operands)
    : window_(parameters.window, operands.input(0)),
      groups_(parameters.groups),
      channels_(operands.input(0).shape.back()),
      filters_(operands.output().shape.back()),
      joins_groups_(PackFiltersKernel::joins_groups(
          groups_, {channels_ / groups_, filters_ / groups_}, DataType::float32)),
      panels_(window_.taps() * channels_ / groups_, filters_ / groups_),
      pass_depth_(FloatGemmFormat(panels_).blocking().passes.piece_size()),
      planes_(window_.height, window_.width, channels_,
              static_cast<int>(divide_up(
                  useful_threads(operands.threads,
                                 static_cast<double>(window_.output_pixels()) * cycles_per_pixel()),
                  window_.batch))),
      bands_(window_.height.output, planes_.block.rows),
      strips_(window_.width.output, planes_.block.columns),
      multiply_(simd::planar_routine()),
      copy_(copy_routine(float_bytes)),
      first_operand_(parameters.epilogue.without_operands(operands.inputs).size()),
      epilogue_(parameters.epilogue, operands.inputs.subspan(first_operand_),
                operands.output().shape, TileProgram::Parts::ranges),
      work_(window_.batch * bands_.count() * strips_.count(),
            static_cast<double>(planes_.block.rows * planes_.block.columns) * cycles_per_pixel(),
            operands.threads) {
  const WindowAxis& width = window_.width;
  steps_.reserve(panels_.depth());

  for (std::int64_t row = 0; row < window_.height.taps; ++row) {
    for (std::int64_t column = 0; column <= width.reach(); column += width.dilation) {
      const std::int64_t tap = row * window_.height.dilation * planes_.row_stride +
                               column % width.stride * channels_ * planes_.channel_stride +
                               column / width.stride;
      for (std::int64_t channel = 0; channel < channels_ / groups_; ++channel) {
        steps_.push_back(static_cast<std::int32_t>(tap + channel * planes_.channel_stride));
      }
    }
  }
}

double PlanarConvolution::cycles_per_pixel() const {
  return static_cast<double>(groups_ * panels_.depth()) * cycles_per_step(filters_ / groups_) /
             static_cast<double>(vector_lanes()) +
         static_cast<double>(channels_ + filters_) / 2;
}

void PlanarConvolution::launch(const Launch& launch) const {
  work_.run([&](Range blocks, int slot) {
    const TaskMemory memory(launch, slot, (planes_floats() + result_floats()) * float_bytes);
    float* planes = memory.floats();
    float* result = planes + planes_floats();

    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      const std::int64_t band = block / strips_.count();
      const std::int64_t sample = band / bands_.count();
      const Range rows = bands_[band % bands_.count()];
      const Range columns = strips_[block % strips_.count()];

      copy_planes(launch.input<float>(0) + sample * window_.sample_step, rows, columns, planes);
      multiply(launch, {rows.count, columns.count}, planes, result);
      write(launch, {sample * window_.height.output + rows.first, rows.count}, columns, result);
    }
  });
}

void PlanarConvolution::copy_planes(const float* sample, Range rows, Range columns,
                                    float* planes) const {
  const NhwcWindow::Axis& height = window_.height;
  const NhwcWindow::Axis& width = window_.width;
  const std::int64_t first_row = height.locate(rows.first, 0);
  const std::int64_t positions =
      next_multiple(columns.count, vector_lanes()) + planes_.positions - planes_.block.columns;

  for (std::int64_t phase = 0; phase < std::min(width.stride, width.reach() + 1); ++phase) {
    // The positions of this phase are like the taps of one long window.
    const WindowAxis line{.input = width.input,
                          .taps = positions,
                          .dilation = width.stride,
                          .padding_before = -width.locate(columns.first, 0) - phase};
    const Range seen = taps_inside(line, 0);

    for (std::int64_t y = first_row; y <= height.locate(rows.end() - 1, height.taps - 1); ++y) {
      const Range inside = y >= 0 && y < height.input && seen.count > 0 ? seen : Range{};
      const Tile target = float_tile(planes + (y - first_row) * planes_.row_stride +
                                         phase * channels_ * planes_.channel_stride,
                                     planes_.channel_stride);

      for (std::int64_t channel = 0; inside.count < positions && channel < channels_; ++channel) {
        std::fill_n(target.row<float>(channel), inside.first, 0.0F);
        std::fill_n(target.row<float>(channel) + inside.end(), positions - inside.end(), 0.0F);
      }

      if (inside.count > 0) {
        const float* first = sample + y * height.step + line.locate(0, inside.first) * width.step;
        copy_({channels_, inside.count},
              {reinterpret_cast<const std::byte*>(first), float_bytes,
               width.stride * width.step * float_bytes},
              target.from(0, inside.first));
      }
    }
  }
}

void PlanarConvolution::multiply(const Launch& launch, Extent extent, const float* planes,
                                 float* result) const {
  const std::int64_t lanes = vector_lanes();
  std::array<std::int32_t, most_vectors> vectors;
  std::size_t count = 0;

  for (std::int64_t row = 0; row < extent.rows; ++row) {
    for (std::int64_t column = 0; column < extent.columns; column += lanes) {
      vectors[count++] =
          static_cast<std::int32_t>(row * window_.height.stride * planes_.row_stride + column);
    }
  }

  const auto* bias = first_operand_ > ConvolutionInput::bias
                         ? launch.optional_input<float>(ConvolutionInput::bias)
                         : nullptr;
  const Partition tiles(filters_ / groups_, simd::most_planar_filters);

  for (std::int64_t group = 0; group < groups_; ++group) {
    for (std::int64_t tile = 0; tile < tiles.count(); ++tile) {
      const std::int64_t filter = group * tiles.total() + tiles[tile].first;
      const std::int64_t panel = tiles[tile].first / panels_.columns().piece_size();
      const std::int64_t packed =
          joins_groups_
              ? filter
              : (group * panels_.byte_count() + panels_.byte_offset(panel)) / float_bytes +
                    tiles[tile].first - panels_.columns()[panel].first;

      multiply_(
          {.planes = planes + group * channels_ / groups_ * planes_.channel_stride,
           .vectors = {vectors.data(), count},
           .steps = steps_,
           .weights = launch.input<float>(ConvolutionInput::filters) + packed,
           .weight_stride = joins_groups_ ? next_multiple(filters_, lanes) : panels_.width(panel),
           .filters = tiles[tile].count,
           .pass_depth = pass_depth_,
           .bias = bias == nullptr ? nullptr : bias + filter,
           .result = result + filter * result_stride(),
           .result_stride = result_stride()});
    }
  }
}

void PlanarConvolution::write(const Launch& launch, Range rows, Range columns,
                              float* result) const {
  const std::int64_t width = window_.width.output;
  const Tile pixels = float_tile(result, result_stride()).transposed();
  const Tile output = float_tile(launch.output<float>(), filters_);

  for (std::int64_t row = 0; row < rows.count; ++row) {
    copy_({columns.count, filters_},
          pixels.from(row * next_multiple(columns.count, vector_lanes()), 0),
          output.from((rows.first + row) * width + columns.first, 0));
  }

  // The pixels of whole rows follow each other.
  const std::int64_t joined = columns.count == width ? rows.count : 1;
  for (std::int64_t row = rows.first; row < rows.end(); row += joined) {
    epilogue_.run_range(
        {(row * width + columns.first) * filters_, joined * columns.count * filters_},
        launch.inputs.subspan(first_operand_), launch.output());
  }
}

}  // namespace headrace::cpu
