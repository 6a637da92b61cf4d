#include "cpu/conv/winograd_convolution.h"

#include <cmath>
#include <limits>

#include "cpu/conv/pack_filters.h"

namespace headrace::cpu {
namespace {

using simd::square_side;
using simd::winograd_terms;

static_assert(square_side == transformed_square_side);

enum Operand : std::uint8_t { pixels, packed, transformed = ConvolutionInput::transformed_filters };

constexpr std::int64_t window_taps = 9;

/// With fewer channels, the transforms cost what the products save.
constexpr std::int64_t least_channels = 8;

/// A thread's terms take 16 KiB for each channel.
constexpr std::int64_t most_channels = 2048;

/// The transformed weights are four times the size. Larger layers tend to have planes too small to
/// use them, so theirs are not stored: a block transforms each panel for itself.
constexpr std::int64_t most_stored_channels_times_filters = std::int64_t{256} * 256;

/// In uses of a weight: what it takes to fetch it, and to transform it.
constexpr std::int64_t fetching_cost = 16;
constexpr std::int64_t transforming_cost = 24;

/// A multiple of every tile's height. The terms of 128 channels then take half of a common
/// second-level cache.
constexpr std::int64_t block_squares = 24;

/// Direct sums take this many pixels at a time, which is a multiple of every tile's height too.
constexpr std::int64_t direct_pixels = 24;

/// The terms stay float32, since the transforms would magnify their rounding. That still beats
/// direct sums of bfloat16 in vector registers.
bool can_repay(const Layout& packed) {
  const std::int64_t channels = packed.shape[1] / window_taps;
  return channels >= least_channels && channels <= most_channels &&
         !simd::micro_kernel_for(packed.dtype).uses_matrix_unit;
}

std::int64_t count_squares(std::int64_t height, std::int64_t width) {
  return divide_up(height, square_side) * divide_up(width, square_side);
}

const float* transform_panel(const simd::WinogradRoutines& routines, const Panels& taps,
                             std::int64_t panel, const float* packed, float* terms) {
  const float* rows = taps.unpack(panel, packed, terms);
  const std::int64_t count = taps.depth() / window_taps * taps.width(panel);

  if (routines.suits_filters({taps.depth(), taps.width(panel)}, rows)) {
    routines.transform_filters(rows, count, terms);
  } else {
    std::fill_n(terms, winograd_terms * count, std::numeric_limits<float>::quiet_NaN());
  }
  return terms;
}

}  // namespace

Layout TransformFiltersKernel::stored_layout(const Layout& packed) {
  const std::int64_t channels = packed.shape[1] / window_taps;
  const std::int64_t filters = PackFiltersKernel::packed_columns(packed);
  const bool repays = can_repay(packed) && filters * channels <= most_stored_channels_times_filters;
  return Layout::dense(DataType::float32, {winograd_terms * channels, repays ? filters : 0});
}

TransformFiltersKernel::TransformFiltersKernel(const NoParameters& /*parameters*/,
                                               const Operands& operands)
    : routines_(&simd::winograd_routines()),
      taps_(operands.input(0).shape[1], operands.output().shape[1],
            simd::micro_kernel_for(operands.input(0).dtype)),
      terms_(operands.output().shape[0], operands.output().shape[1]),
      work_(terms_.count(), static_cast<double>(terms_.depth() * terms_.width(0)),
            operands.threads) {}

void TransformFiltersKernel::launch(const Launch& launch) const {
  work_.run([&](Range panels, int /*slot*/) {
    for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
      transform_panel(*routines_, taps_, panel, launch.input<float>(0),
                      launch.output<float>() + terms_.offset(panel));
    }
  });
}

bool WinogradConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  if (!operands.has_input(transformed) || !can_repay(operands.input(packed)) ||
      operands.output().element_count() == 0) {
    return false;
  }

  // Squares that overhang the plane are wasted. A fifth must still be saved, to pay for the
  // transforms of the pixels.
  const Shape sizes = parameters.whole_sizes();
  const std::int64_t weight_cost =
      fetching_cost + (operands.input(transformed).element_count() == 0 ? transforming_cost : 0);
  return 5 * winograd_terms * (count_squares(sizes[0], sizes[1]) + weight_cost) <=
         4 * window_taps * (element_count(sizes) + fetching_cost);
}

WinogradConvolution::WinogradConvolution(const ConvolutionParameters& parameters,
                                         const Operands& operands)
    : routines_(&simd::winograd_routines()),
      find_patches_(simd::patch_routine()),
      window_(parameters.window, operands.input(pixels)),
      channels_(operands.input(pixels).shape.back()),
      padded_channels_(next_multiple(channels_, simd::micro_kernel().lanes)),
      taps_(window_taps * channels_, operands.output().shape.back(),
            simd::micro_kernel_for(operands.input(packed).dtype)),
      terms_(winograd_terms * channels_, operands.output().shape.back()),
      transforms_panels_(operands.input(transformed).element_count() == 0),
      epilogue_(parameters.epilogue, operands, ConvolutionInput::bias) {
  // Each block reads all weights, so a few squares more get no block of their own.
  const std::int64_t squares =
      window_.batch * count_squares(window_.height.output, window_.width.output);
  const std::int64_t wanted = transforms_panels_ ? 2 * block_squares : block_squares;
  const std::int64_t blocks = (squares + wanted / 2) / wanted;
  blocks_ = blocks > 4 ? Partition(squares, wanted) : Partition::into(blocks, squares);

  // Threads share blocks. Where those are too few, they share the filters too, and each transforms
  // the inputs for itself.
  panel_groups_ = Partition::into(divide_up(operands.threads, blocks_.count()), terms_.count());

  const std::int64_t vectors =
      panel_groups_.piece_size() * terms_.width(0) / terms_.micro_kernel().lanes;
  work_ = SharedWork(blocks_.count() * panel_groups_.count(),
                     static_cast<double>(blocks_.piece_size() * terms_.depth() * vectors) / 2,
                     operands.threads);
}

std::int64_t WinogradConvolution::term_stride(std::int64_t floats) const {
  return odd_lines(blocks_.piece_size() * floats);
}

std::int64_t WinogradConvolution::unpacked_floats() const {
  return taps_.micro_kernel().rounding == nullptr ? 0 : taps_.depth() * taps_.width(0);
}

std::int64_t WinogradConvolution::slot_floats() const {
  const std::int64_t patches = simd::patch_scratch_floats(
      {direct_pixels, taps_.depth()}, simd::patch_piece_length(window_, channels_));
  const std::int64_t panel = transforms_panels_ ? terms_.depth() * terms_.width(0) : 0;

  return winograd_terms * (term_stride(padded_channels_) + term_stride(terms_.width(0))) +
         whole_lines(std::max(panel, unpacked_floats() + patches));
}

template <class Visitor>
void WinogradConvolution::for_each_square(Range squares, const Visitor& visit) const {
  const std::int64_t across = divide_up(window_.width.output, square_side);
  const std::int64_t down = divide_up(window_.height.output, square_side);
  simd::Square square{.sample = squares.first / across / down,
                      .row = squares.first / across % down * square_side,
                      .column = squares.first % across * square_side};

  for (std::int64_t index = 0; index < squares.count; ++index) {
    visit(square, index);

    square.column += square_side;
    if (square.column >= window_.width.output) {
      square = {square.sample, square.row + square_side, 0};
    }
    if (square.row >= window_.height.output) {
      square = {square.sample + 1, 0, 0};
    }
  }
}

template <class Visitor>
void WinogradConvolution::for_each_line(Range squares, const Visitor& visit) const {
  const std::int64_t height = window_.height.output;
  const std::int64_t width = window_.width.output;

  for_each_square(squares, [&](const simd::Square& square, std::int64_t index) {
    if (index > 0 && square.column > 0) {
      return;
    }

    const std::int64_t count =
        std::min((squares.count - index) * square_side, width - square.column);
    for (std::int64_t row = square.row; row < std::min(square.row + square_side, height); ++row) {
      visit(Range{(square.sample * height + row) * width + square.column, count});
    }
  });
}

void WinogradConvolution::launch(const Launch& launch) const {
  work_.run([&](Range items, int slot) {
    float* memory = reinterpret_cast<float*>(launch.workspace) + slot * slot_floats();

    for (std::int64_t item = items.first; item < items.end(); ++item) {
      convolve_block(launch, blocks_[item % blocks_.count()], panel_groups_[item / blocks_.count()],
                     memory);
    }
  });
}

void WinogradConvolution::convolve_block(const Launch& launch, Range squares, Range panels,
                                         float* slot) const {
  const auto* input = launch.input<float>(pixels);
  const simd::Terms inputs{slot, term_stride(padded_channels_)};
  const simd::Terms products{slot + winograd_terms * inputs.stride, term_stride(terms_.width(0))};

  for_each_square(squares, [&](const simd::Square& square, std::int64_t index) {
    routines_->transform_inputs(window_, square, input, channels_,
                                {inputs.data + index * padded_channels_, inputs.stride});
  });

  Epilogue::PostOpStorage storage;
  const simd::SquareTarget target{launch.output<float>(), terms_.columns().total(),
                                  epilogue_.post_ops(launch, storage)};
  float* scratch = products.data + winograd_terms * products.stride;

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const float* weights =
        transforms_panels_
            ? transform_panel(*routines_, taps_, panel, launch.input<float>(packed), scratch)
            : launch.input<float>(transformed) + terms_.offset(panel);
    if (std::isnan(weights[0])) {
      sum_directly(launch, squares, panel, target.post_ops, scratch);
      continue;
    }
    multiply_terms(squares.count, weights, terms_.width(panel), inputs, products);

    // Neighbours that need direct sums go together.
    Range inexact{squares.first, 0};
    for_each_square(squares, [&](const simd::Square& square, std::int64_t index) {
      const simd::Terms own{products.data + index * terms_.width(panel), products.stride};
      if (routines_->transform_outputs(window_, square, own, terms_.columns()[panel], target)) {
        sum_directly(launch, inexact, panel, target.post_ops, scratch);
        inexact = {squares.first + index + 1, 0};
      } else {
        ++inexact.count;
      }
    });
    sum_directly(launch, inexact, panel, target.post_ops, scratch);
  }

  if (epilogue_.has_rest()) {
    const Range filters = Range::between(terms_.columns()[panels.first].first,
                                         terms_.columns()[panels.end() - 1].end());
    for_each_line(squares, [&](Range line) { epilogue_.run_rest(launch, line, filters); });
  }
}

void WinogradConvolution::sum_directly(const Launch& launch, Range squares, std::int64_t panel,
                                       const simd::PostOps& post_ops, float* scratch) const {
  if (squares.count == 0) {
    return;
  }

  const float* weights = taps_.unpack(panel, launch.input<float>(packed), scratch);
  const Range filters = terms_.columns()[panel];
  const std::int64_t stride = terms_.columns().total();

  for_each_line(squares, [&](Range line) {
    for (std::int64_t first = line.first; first < line.end(); first += direct_pixels) {
      const Range some{first, std::min(direct_pixels, line.end() - first)};
      const simd::Patches patches{launch.input<float>(pixels), channels_, some,
                                  Range{0, taps_.depth()}, scratch + unpacked_floats()};

      terms_.micro_kernel().multiply({
          .extent = {some.count, filters.count},
          .depth = taps_.depth(),
          .left = find_patches_(window_, patches),
          .panel = weights,
          .result = launch.output<float>() + first * stride + filters.first,
          .result_stride = stride,
          .post_ops = post_ops.from(first, filters.first),
      });
    }
  });
}

void WinogradConvolution::multiply_terms(std::int64_t squares, const float* weights,
                                         std::int64_t width, const simd::Terms& inputs,
                                         const simd::Terms& products) const {
  for (std::int64_t term = 0; term < winograd_terms; ++term, weights += channels_ * width) {
    terms_.micro_kernel().multiply({
        .extent = {squares, width},
        .depth = channels_,
        .left = {inputs.data + term * inputs.stride, padded_channels_},
        .panel = weights,
        .result = products.data + term * products.stride,
        .result_stride = width,
        .upcoming = {reinterpret_cast<const std::byte*>(weights + channels_ * width),
                     channels_ * width * float_bytes},
    });
  }
}

}  // namespace headrace::cpu
