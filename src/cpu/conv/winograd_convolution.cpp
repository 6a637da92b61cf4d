#include "cpu/conv/winograd_convolution.h"

#include "cpu/threads/task_memory.h"

#include <cmath>

namespace headrace::cpu {
namespace {

using simd::square_side;
using simd::winograd_terms;

/// In uses of a weight: what it takes to fetch it, and to transform it.
constexpr std::int64_t fetching_cost = 16;
constexpr std::int64_t transforming_cost = 24;

/// A multiple of every tile's height. The terms of 128 channels then take half of a common
/// second-level cache.
constexpr std::int64_t block_squares = 24;

/// Direct sums take this many pixels at a time, which is a multiple of every tile's height too.
constexpr std::int64_t direct_pixels = 24;

WinogradFilters filters_of(const Operands& operands) {
  return {operands.input(ConvolutionInput::data).shape.back(), operands.output().shape.back(),
          operands.input(ConvolutionInput::filters).dtype};
}

/// With one pass, so that the sums of a square's channels are never stored in between.
MacroKernel<FloatGemmFormat> kernel_for(std::int64_t depth, std::int64_t columns) {
  return MacroKernel<FloatGemmFormat>({Panels(depth, columns), depth});
}

/// Where a matrix would begin, if one of its panels lay there.
const std::byte* matrix_around(const MacroKernel<FloatGemmFormat>& kernel, std::int64_t panel,
                               const float* weights) {
  return reinterpret_cast<const std::byte*>(weights) - kernel.format().panels().byte_offset(panel);
}

std::int64_t count_squares(std::int64_t height, std::int64_t width) {
  return divide_up(height, square_side) * divide_up(width, square_side);
}

}  // namespace

bool WinogradConvolution::suits_window(const ConvolutionParameters& parameters) {
  return parameters.groups == 1 && parameters.window.size() == 2 &&
         std::ranges::all_of(parameters.window, [](const WindowAxis& axis) {
           return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
         });
}

bool WinogradConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  if (!suits_window(parameters) || operands.output().element_count() == 0) {
    return false;
  }

  // Squares that overhang the plane are wasted. A fifth must still be saved, to pay for the
  // transforms of the pixels.
  const Shape sizes = sizes_of(parameters.whole_window(), &WindowAxis::output);
  const WinogradFilters filters = filters_of(operands);
  const std::int64_t weight_cost = fetching_cost + (filters.stores_terms() ? 0 : transforming_cost);
  return filters.can_repay() &&
         5 * winograd_terms * (count_squares(sizes[0], sizes[1]) + weight_cost) <=
             4 * WinogradFilters::window_taps * (element_count(sizes) + fetching_cost);
}

WinogradConvolution::WinogradConvolution(const ConvolutionParameters& parameters,
                                         const Operands& operands)
    : routines_(&simd::winograd_routines()),
      window_(parameters.window, operands.input(ConvolutionInput::data)),
      find_patches_(simd::patch_routine(window_)),
      channels_(operands.input(ConvolutionInput::data).shape.back()),
      padded_channels_(next_multiple(channels_, simd::micro_kernel().lanes)),
      filters_(filters_of(operands)),
      direct_kernel_(kernel_for(filters_.taps.depth(), operands.output().shape.back())),
      term_kernel_(kernel_for(
          channels_, next_multiple(operands.output().shape.back(), simd::micro_kernel().lanes))),
      epilogue_(parameters, operands) {
  // Each block reads all weights, so a few squares more get no block of their own.
  const std::int64_t squares =
      window_.batch * count_squares(window_.height.output, window_.width.output);
  const std::int64_t wanted = filters_.stores_terms() ? block_squares : 2 * block_squares;
  const std::int64_t blocks = (squares + wanted / 2) / wanted;
  blocks_ = blocks > 4 ? Partition(squares, wanted) : Partition::into(blocks, squares);

  // Threads share blocks. Where those are too few, they share the filters too, and each transforms
  // the inputs for itself.
  panel_groups_ =
      Partition::into(divide_up(operands.threads, blocks_.count()), filters_.terms.count());

  const std::int64_t vectors =
      panel_groups_.piece_size() * filters_.terms.width(0) / filters_.terms.micro_kernel().lanes;
  work_ =
      SharedWork(blocks_.count() * panel_groups_.count(),
                 static_cast<double>(blocks_.piece_size() * filters_.terms.depth() * vectors) / 2,
                 operands.threads);
}

std::int64_t WinogradConvolution::term_stride(std::int64_t floats) const {
  return odd_lines(blocks_.piece_size() * floats);
}

std::int64_t WinogradConvolution::unpacked_floats() const {
  return filters_.taps.micro_kernel().rounding == nullptr
             ? 0
             : filters_.taps.depth() * filters_.taps.width(0);
}

std::int64_t WinogradConvolution::slot_floats() const {
  const std::int64_t patches =
      simd::patch_scratch_bytes(window_, channels_, {direct_pixels, filters_.taps.depth()}) /
      float_bytes;
  const std::int64_t panel =
      filters_.stores_terms() ? 0 : filters_.terms.depth() * filters_.terms.width(0);

  return winograd_terms * (term_stride(padded_channels_) + term_stride(filters_.terms.width(0))) +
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
    const TaskMemory memory(launch, slot, slot_floats() * float_bytes);

    for (std::int64_t item = items.first; item < items.end(); ++item) {
      convolve_block(launch, blocks_[item % blocks_.count()], panel_groups_[item / blocks_.count()],
                     memory.floats());
    }
  });
}

void WinogradConvolution::convolve_block(const Launch& launch, Range squares, Range panels,
                                         float* slot) const {
  const auto* input = launch.input<float>(ConvolutionInput::data);
  const simd::Terms inputs{slot, term_stride(padded_channels_)};
  const simd::Terms products{slot + winograd_terms * inputs.stride,
                             term_stride(filters_.terms.width(0))};

  for_each_square(squares, [&](const simd::Square& square, std::int64_t index) {
    routines_->transform_inputs(window_, square, input, channels_,
                                {inputs.data + index * padded_channels_, inputs.stride});
  });

  Epilogue::PostOpStorage storage;
  const simd::SquareTarget target{launch.output<float>(), filters_.terms.columns().total(),
                                  epilogue_.post_ops(launch, storage)};
  float* scratch = products.data + winograd_terms * products.stride;

  for (std::int64_t panel = panels.first; panel < panels.end(); ++panel) {
    const float* weights = scratch;
    if (filters_.stores_terms()) {
      weights = reinterpret_cast<const float*>(launch.input(ConvolutionInput::filters) +
                                               filters_.taps.byte_count() +
                                               filters_.terms.byte_offset(panel));
    } else {
      filters_.transform(panel, launch.input(ConvolutionInput::filters), scratch);
    }

    if (std::isnan(weights[0])) {
      sum_directly(launch, squares, panel, target.post_ops, scratch);
      continue;
    }
    multiply_terms(squares.count, weights, panel, inputs, products);

    // Neighbours that need direct sums go together.
    Range inexact{squares.first, 0};
    for_each_square(squares, [&](const simd::Square& square, std::int64_t index) {
      const simd::Terms own{products.data + index * filters_.terms.width(panel), products.stride};
      if (routines_->transform_outputs(window_, square, own, filters_.terms.columns()[panel],
                                       target)) {
        sum_directly(launch, inexact, panel, target.post_ops, scratch);
        inexact = {squares.first + index + 1, 0};
      } else {
        ++inexact.count;
      }
    });
    sum_directly(launch, inexact, panel, target.post_ops, scratch);
  }

  if (epilogue_.has_rest()) {
    const Range filters = Range::between(filters_.terms.columns()[panels.first].first,
                                         filters_.terms.columns()[panels.end() - 1].end());
    for_each_line(squares, [&](Range line) { epilogue_.run_rest(launch, line, filters); });
  }
}

void WinogradConvolution::sum_directly(const Launch& launch, Range squares, std::int64_t panel,
                                       const simd::PostOps& post_ops, float* scratch) const {
  if (squares.count == 0) {
    return;
  }

  const std::byte* weights =
      matrix_around(direct_kernel_, panel,
                    filters_.taps.unpack(panel, launch.input(ConvolutionInput::filters), scratch));
  auto* copies = reinterpret_cast<std::byte*>(scratch + unpacked_floats());

  for_each_line(squares, [&](Range line) {
    for (std::int64_t first = line.first; first < line.end(); first += direct_pixels) {
      const Range some{first, std::min(direct_pixels, line.end() - first)};
      const auto find_rows = [&](Range depth) {
        return GemmRows{find_patches_(
            window_, {launch.input(ConvolutionInput::data), channels_, some, depth, copies})};
      };

      direct_kernel_.multiply({.rows = some.count,
                               .panels = {panel, 1},
                               .result = epilogue_.output_of(launch).from(first, 0),
                               .post_ops = post_ops.from(first, 0)},
                              weights, find_rows);
    }
  });
}

void WinogradConvolution::multiply_terms(std::int64_t squares, const float* weights,
                                         std::int64_t panel, const simd::Terms& inputs,
                                         const simd::Terms& products) const {
  const std::int64_t width = filters_.terms.width(panel);
  const std::int64_t first_column = filters_.terms.columns()[panel].first;

  for (std::int64_t term = 0; term < winograd_terms; ++term, weights += channels_ * width) {
    term_kernel_.multiply(
        {.rows = squares,
         .panels = {panel, 1},
         .result = float_tile(products.data + term * products.stride - first_column, width),
         .prefetching = GemmBlock::Prefetching::weights,
         .next_weights = {reinterpret_cast<const std::byte*>(weights + channels_ * width),
                          channels_ * width * float_bytes}},
        matrix_around(term_kernel_, panel, weights), inputs.data + term * inputs.stride,
        padded_channels_);
  }
}

}  // namespace headrace::cpu
