#include "cpu/winograd_convolution.h"

#include <cmath>

namespace headrace::cpu {
namespace {

using simd::square_side;
using simd::winograd_terms;

/// Four register tiles. Their products stay in the second-level cache beside the inputs' terms.
constexpr std::int64_t block_filters = 24;

/// With fewer channels or filters, the transforms cost what the products save.
constexpr std::int64_t least_planes = 16;

/// The transformed weights are four times the size. Layers larger than this tend to have planes so
/// small that reading them would take longer than the direct sums.
constexpr std::int64_t most_channels_times_filters = std::int64_t{256} * 256;

/// Fewer vectors would leave the multiply-add units waiting for loads, and more would push the
/// terms of a hundred channels out of the second-level cache.
constexpr std::int64_t panel_vectors = 2;
static_assert(panel_vectors <= simd::most_square_vectors);

static_assert(square_side == packed_square_side);

std::int64_t count_squares(const Shape& sizes) {
  return divide_up(sizes[0], square_side) * divide_up(sizes[1], square_side);
}

std::size_t packed_input_of(const ConvolutionParameters& parameters) {
  return parameters.has_bias ? 3 : 2;
}

/// What a plain sum reads.
struct Sample {
  WindowAxis height;
  WindowAxis width;
  std::int64_t channels;
  const float* input;
  std::int64_t plane_stride;
  const float* weights;
};

float plain_sum(const void* context, std::int64_t filter, std::int64_t row, std::int64_t column) {
  const auto& [height, width, channels, input, plane_stride, weights] =
      *static_cast<const Sample*>(context);
  float sum = 0;

  // Nothing changes a NaN, so an input that is full of them costs little.
  for (std::int64_t channel = 0; channel < channels && !std::isnan(sum); ++channel) {
    for (std::int64_t tap = 0; tap < 9; ++tap) {
      const std::int64_t y = height.locate(row, tap / 3);
      const std::int64_t x = width.locate(column, tap % 3);
      const bool is_inside = y >= 0 && y < height.input && x >= 0 && x < width.input;

      sum += weights[(filter * channels + channel) * 9 + tap] *
             (is_inside ? input[channel * plane_stride + y * width.input + x] : 0);
    }
  }
  return sum;
}

}  // namespace

Layout PackFiltersKernel::stored_layout(const Layout& dense) {
  const std::int64_t filters = dense.shape[0];
  const std::int64_t channels = dense.shape[1];
  const bool repays = std::min(filters, channels) >= least_planes &&
                      filters * channels <= most_channels_times_filters;
  return Layout::dense(DataType::float32, {repays ? filters * channels * winograd_terms : 0});
}

PackFiltersKernel::PackFiltersKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : routines_(&simd::winograd_routines()),
      channels_(operands.input(0).shape[1]),
      blocks_(operands.output().element_count() == 0 ? 0 : operands.input(0).shape[0],
              block_filters),
      work_(blocks_.count(), static_cast<double>(block_filters * channels_ * winograd_terms),
            operands.threads) {}

void PackFiltersKernel::launch(const Launch& launch) const {
  work_.run([&](Range blocks, int /*slot*/) {
    for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
      const Range filters = blocks_[block];
      const float* weights = launch.input<float>(0) + filters.first * channels_ * 9;
      float* terms = launch.output<float>() + filters.first * channels_ * winograd_terms;

      for (std::int64_t filter = 0; filter < filters.count; ++filter) {
        routines_->transform_filter(weights + filter * channels_ * 9, channels_,
                                    terms + filter * channels_, filters.count * channels_);
      }
    }
  });
}

bool WinogradConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  const std::size_t packed = packed_input_of(parameters);
  const std::size_t own_inputs = operands.inputs.size() + 1 - parameters.epilogue.input_count;
  if (own_inputs == packed || operands.input(packed).element_count() == 0 ||
      operands.output().element_count() == 0) {
    return false;
  }

  // Squares that overhang the plane and lanes with no square are wasted. A third of the products
  // must still be saved, to pay for the transforms.
  const Shape sizes = parameters.whole_sizes();
  const std::int64_t lanes = simd::filter_multiplier().lanes;
  return winograd_terms * divide_up(count_squares(sizes), lanes) <=
         6 * divide_up(element_count(sizes), lanes);
}

WinogradConvolution::WinogradConvolution(const ConvolutionParameters& parameters,
                                         const Operands& operands)
    : routines_(&simd::winograd_routines()),
      multiplier_(&simd::filter_multiplier()),
      height_(parameters.window[0]),
      width_(parameters.window[1]),
      channels_(operands.input(0).shape[1]),
      strides_(PlaneStrides::of(operands)),
      packed_input_(packed_input_of(parameters)),
      panels_(count_squares({height_.output, width_.output}), multiplier_->lanes, panel_vectors),
      blocks_(operands.output().shape[1], block_filters),
      epilogue_(parameters, operands) {
  // Threads share panels. Where those are too few, they share the filters too, and each transforms
  // the inputs for itself.
  const std::int64_t panels = operands.output().shape[0] * panels_.count();
  shares_ = Partition::into(panels < 2 * operands.threads ? operands.threads : 1, blocks_.count());

  const std::int64_t products = panels_.width() / multiplier_->lanes * winograd_terms * channels_ *
                                shares_.piece_size() * block_filters;
  work_ = SharedWork(panels * shares_.count(), static_cast<double>(products) / 2, operands.threads);
}

std::int64_t WinogradConvolution::plane_stride() const {
  // The extra line keeps a term's rows from falling into a few sets of the cache.
  return winograd_terms * panels_.width() + cache_line_bytes / float_bytes;
}

std::int64_t WinogradConvolution::slot_floats() const {
  return (channels_ + block_filters) * plane_stride();
}

void WinogradConvolution::launch(const Launch& launch) const {
  work_.run([&](Range items, int slot) {
    float* memory = reinterpret_cast<float*>(launch.workspace) + slot * slot_floats();

    for (std::int64_t item = items.first; item < items.end(); ++item) {
      const std::int64_t job = item / panels_.count();
      convolve_panel(launch, job / shares_.count(), panels_[item % panels_.count()],
                     shares_[job % shares_.count()], memory);
    }
  });
}

void WinogradConvolution::convolve_panel(const Launch& launch, std::int64_t sample, Range squares,
                                         Range blocks, float* slot) const {
  const float* input = launch.input<float>(0) + sample * channels_ * strides_.input;
  float* output = launch.output<float>() + sample * blocks_.total() * strides_.output;
  const Sample plain{height_, width_, channels_, input, strides_.input, launch.input<float>(1)};

  const std::int64_t width = next_multiple(squares.count, multiplier_->lanes);
  const simd::Terms inputs{slot, width, plane_stride()};
  const simd::Terms products{slot + channels_ * plane_stride(), width, plane_stride()};

  PlaneEpilogue::Steps storage;
  const simd::Finish finish = epilogue_.steps(launch, sample, 0, storage);
  routines_->transform_inputs({height_, width_, strides_, squares}, input, channels_, inputs);

  for (std::int64_t block = blocks.first; block < blocks.end(); ++block) {
    const Range filters = blocks_[block];
    multiply_terms(launch, filters, width, inputs, products);
    routines_->transform_outputs({height_, width_, strides_, squares}, products, filters,
                                 {plain_sum, &plain}, finish, output);
    run_rest(launch, sample, filters, squares);
  }
}

void WinogradConvolution::multiply_terms(const Launch& launch, Range filters, std::int64_t squares,
                                         const simd::Terms& inputs,
                                         const simd::Terms& products) const {
  const float* weights =
      launch.input<float>(packed_input_) + filters.first * channels_ * winograd_terms;

  for (std::int64_t term = 0; term < winograd_terms; ++term) {
    multiplier_->multiply({
        .filters = {0, filters.count},
        .positions = {0, squares},
        .depth = channels_,
        .weights = weights + term * filters.count * channels_,
        .weight_stride = channels_,
        .panel = inputs.data + term * inputs.term_stride,
        .panel_stride = inputs.plane_stride,
        .planes = products.data + term * products.term_stride,
        .plane_stride = products.plane_stride,
        .has_cold_weights = true,
    });
  }
}

void WinogradConvolution::run_rest(const Launch& launch, std::int64_t sample, Range filters,
                                   Range squares) const {
  const std::int64_t across = divide_up(width_.output, square_side);

  for (std::int64_t square = squares.first; square < squares.end();) {
    const std::int64_t count = std::min(across - square % across, squares.end() - square);
    const std::int64_t top = square / across * square_side;
    const std::int64_t left = square % across * square_side;
    const std::int64_t columns = std::min(count * square_side, width_.output - left);

    for (std::int64_t row = top; row < std::min(top + square_side, height_.output); ++row) {
      epilogue_.run_rest(launch, sample, filters, {row * width_.output + left, columns});
    }
    square += count;
  }
}

}  // namespace headrace::cpu
