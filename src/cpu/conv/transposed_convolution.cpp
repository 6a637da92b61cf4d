#include "cpu/conv/transposed_convolution.h"

#include "cpu/threads/task_memory.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

enum Axis : std::uint8_t { group_axis, channel_axis, filter_axis, first_tap_axis };

/// A stretch's products should stay in the first-level cache, but its inputs must be enough to hide
/// the fetching of the weights. That is a multiple of every tile's height.
constexpr std::int64_t wanted_product_floats = 4096;
constexpr std::int64_t input_multiple = 24;

std::int64_t taps_of(const Shape& weights) {
  return element_count(axes_between(weights, first_tap_axis, weights.size()));
}

/// Groups of one channel and one filter are stored as one group, with one channel and all filters.
Shape with_depthwise_joined(Shape weights) {
  if (weights[channel_axis] == 1 && weights[filter_axis] == 1) {
    std::swap(weights[group_axis], weights[filter_axis]);
  }
  return weights;
}

/// The input whose tap falls on that output, if there is one.
std::optional<std::int64_t> input_under(const WindowAxis& axis, std::int64_t output,
                                        std::int64_t tap) {
  const std::int64_t distance = output - axis.locate(0, tap);
  const std::int64_t input = axis.stride == 1 ? distance : distance / axis.stride;
  return input >= 0 && input < axis.input && input * axis.stride == distance ? std::optional(input)
                                                                             : std::nullopt;
}

}  // namespace

Layout PackTransposedFiltersKernel::stored_layout(const Layout& dense) {
  // Room for each tap's filters in whole vectors, which is at least what the panels take.
  const Shape shape = with_depthwise_joined(dense.shape);
  return Layout::dense(DataType::float32,
                       {shape[group_axis], taps_of(shape) * shape[channel_axis],
                        next_multiple(shape[filter_axis], simd::micro_kernel().lanes)});
}

PackTransposedFiltersKernel::PackTransposedFiltersKernel(const PackParameters& parameters,
                                                         const Operands& operands)
    : holds_weights_(parameters.holds_weights),
      groups_(with_depthwise_joined(operands.input(0).shape)[group_axis]),
      filters_(with_depthwise_joined(operands.input(0).shape)[filter_axis]),
      row_taps_(operands.input(0).shape.back()),
      lines_(element_count(
          axes_between(operands.input(0).shape, first_tap_axis, operands.input(0).rank() - 1))),
      panels_(operands.input(0).shape[channel_axis], row_taps_ * filters_),
      stored_floats_(operands.output().element_count()) {}

void PackTransposedFiltersKernel::launch(const Launch& launch) const {
  std::fill_n(launch.output<float>(), stored_floats_, 0.0F);
  const std::int64_t taps = lines_ * row_taps_;

  for (std::int64_t matrix = 0; matrix < groups_ * lines_; ++matrix) {
    std::byte* packed = launch.output() + matrix * panels_.byte_count();

    for (std::int64_t channel = 0; channel < panels_.depth(); ++channel) {
      const float* source = launch.input<float>(0) + matrix % lines_ * row_taps_ +
                            (matrix / lines_ * panels_.depth() + channel) * filters_ * taps;
      std::int64_t filter = 0;

      for (std::int64_t panel = 0; panel < panels_.count(); ++panel) {
        auto* row = reinterpret_cast<float*>(packed + panels_.byte_offset(panel, channel));

        for (float& weight : std::span(row, panels_.columns()[panel].count)) {
          weight = source[filter * taps];
          if (++filter == filters_) {
            filter = 0;
            ++source;
          }
        }
      }
    }

    for (std::int64_t panel = 0; holds_weights_ && panel < panels_.count(); ++panel) {
      panels_.flush_negligible(panel, packed);
    }
  }
}

TransposedConvolutionKernel::TransposedConvolutionKernel(const ConvolutionParameters& parameters,
                                                         const Operands& operands)
    : window_(parameters.window, operands.input(ConvolutionInput::data),
              NhwcWindow::IdleAxes::kept),
      is_depthwise_(operands.input(ConvolutionInput::data).shape.back() == parameters.groups &&
                    operands.output().shape.back() == parameters.groups),
      groups_(is_depthwise_ ? 1 : parameters.groups),
      filters_(operands.output().shape.back() / groups_),
      panels_(operands.input(ConvolutionInput::data).shape.back() / parameters.groups,
              window_.width.taps * filters_),
      macro_kernel_({panels_, panels_.depth()}),
      add_(function_routine(Function::add, DataType::float32)),
      add_weighted_(simd::weighted_rows_routine()),
      finish_(simd::finish_routine()),
      epilogue_(parameters, operands) {
  if (operands.output().element_count() == 0) {
    return;
  }

  // Neighbouring stretches both multiply the inputs that reach across their border.
  const WindowAxis& width = window_.width;
  const std::int64_t columns = panels_.columns().total();
  const std::int64_t shared = width.reach() / width.stride;
  const std::int64_t inputs =
      next_multiple(std::max(wanted_product_floats / columns, 16 * shared + 1), input_multiple);

  stretch_shift_ = (width.padding_before % width.stride + width.stride) % width.stride;
  const std::int64_t length = width.output + stretch_shift_;
  stretches_ = Partition(length, std::min((inputs - shared) * width.stride, length));

  product_floats_ = is_depthwise_ ? 0 : whole_lines(std::min(inputs, width.input) * columns);
  sum_floats_ = whole_lines((stretches_.piece_size() + 2 * width.reach()) * filters_);

  const std::int64_t vectors = groups_ * divide_up(columns, panels_.micro_kernel().lanes);
  const std::int64_t depth =
      panels_.depth() * divide_up(window_.height.taps, window_.height.stride);
  work_ = SharedWork(window_.output_pixels() / width.output * stretches_.count(),
                     static_cast<double>(std::min(inputs, width.input) * vectors * (depth + 8)) / 2,
                     operands.threads);
}

void TransposedConvolutionKernel::launch(const Launch& launch) const {
  Epilogue::PostOpStorage storage;
  const simd::PostOps post_ops = epilogue_.post_ops(launch, storage);

  work_.run([&](Range tasks, int slot) {
    const TaskMemory memory(launch, slot, (product_floats_ + sum_floats_) * float_bytes);

    for (std::int64_t task = tasks.first; task < tasks.end(); ++task) {
      const Run run = run_at(task);
      for (std::int64_t group = 0; group < groups_; ++group) {
        finish_({filters_, nullptr, post_ops.from(run.pixel, group * filters_),
                 epilogue_.output_of(launch).from(run.pixel, group * filters_)},
                run.columns.count, float_tile(sum(launch, run, group, memory.floats()), filters_));
      }
      epilogue_.run_rest(launch, {run.pixel, run.columns.count}, {0, groups_ * filters_});
    }
  });
}

NhwcWindow::Run TransposedConvolutionKernel::run_at(std::int64_t task) const {
  const Range stretch = stretches_[task % stretches_.count()];
  const Range columns = Range::between(std::max<std::int64_t>(stretch.first - stretch_shift_, 0),
                                       stretch.end() - stretch_shift_);

  Run run = window_.run_at(task / stretches_.count() * window_.width.output + columns.first);
  run.columns = columns;
  return run;
}

Range TransposedConvolutionKernel::inputs_of(Range columns) const {
  const WindowAxis& width = window_.width;
  const std::int64_t start = columns.first + width.padding_before;

  const std::int64_t first =
      divide_up(std::max<std::int64_t>(start - width.reach(), 0), width.stride);
  const std::int64_t end =
      divide_up(std::max<std::int64_t>(start + columns.count, 0), width.stride);
  return {first, std::min(end, width.input) - first};
}

float* TransposedConvolutionKernel::sum(const Launch& launch, const Run& run, std::int64_t group,
                                        float* slot) const {
  const WindowAxis& width = window_.width;
  const Range inputs = inputs_of(run.columns);
  const bool has_products =
      !is_depthwise_ && inputs.count > 0 && multiply(launch, run, inputs, group, slot);

  // Where the first input's first tap falls, counted from the run's start.
  const std::int64_t start = width.locate(inputs.first, 0) - run.columns.first;

  // If each output has just one product, they are in its order already.
  if (has_products && width.taps == width.stride && width.dilation == 1 && start <= 0 &&
      start + inputs.count * width.stride >= run.columns.count) {
    return slot - start * filters_;
  }

  // There is room on both sides for the products that fall outside the run.
  std::fill_n(slot + product_floats_, (run.columns.count + 2 * width.reach()) * filters_, 0.0F);
  float* sums = slot + product_floats_ + width.reach() * filters_;
  if (has_products) {
    add_products(slot, inputs.count, sums + start * filters_);
  } else if (is_depthwise_ && inputs.count > 0) {
    add_depthwise(launch, run, inputs, sums + start * filters_);
  }
  return sums;
}

template <class Visitor>
void TransposedConvolutionKernel::for_each_line(const Launch& launch, const Run& run, Range inputs,
                                                std::int64_t group, const Visitor& visit) const {
  const float* first_input = launch.input<float>(ConvolutionInput::data) +
                             run.sample * window_.sample_step + inputs.first * window_.width.step +
                             group * panels_.depth();
  const std::int64_t lines = window_.depth.taps * window_.height.taps;

  for (std::int64_t line = 0; line < lines; ++line) {
    const std::optional z = input_under(window_.depth, run.layer, line / window_.height.taps);
    const std::optional y = input_under(window_.height, run.row, line % window_.height.taps);
    if (z && y) {
      visit(
          first_input + *z * window_.depth.step + *y * window_.height.step,
          launch.input(ConvolutionInput::filters) + (group * lines + line) * panels_.byte_count());
    }
  }
}

void TransposedConvolutionKernel::add_depthwise(const Launch& launch, const Run& run, Range inputs,
                                                float* sums) const {
  const NhwcWindow::Axis& width = window_.width;
  Pacer pacer;

  for_each_line(launch, run, inputs, 0, [&](const float* line, const std::byte* taps) {
    const auto* weights = reinterpret_cast<const float*>(taps);
    const ConstTile rows{reinterpret_cast<const std::byte*>(line), width.step * float_bytes,
                         float_bytes};

    for (std::int64_t tap = 0; tap < width.taps; ++tap) {
      pacer.advance(inputs.count * filters_);
      add_weighted_({inputs.count, filters_}, rows, weights + tap * filters_,
                    float_tile(sums + tap * width.dilation * filters_, width.stride * filters_));
    }
  });
}

bool TransposedConvolutionKernel::multiply(const Launch& launch, const Run& run, Range inputs,
                                           std::int64_t group, float* products) const {
  GemmBlock block{.rows = inputs.count,
                  .panels = macro_kernel_.all_panels(),
                  .result = float_tile(products, panels_.columns().total()),
                  .prefetching = GemmBlock::Prefetching::weights};
  Pacer pacer;

  for_each_line(launch, run, inputs, group, [&](const float* line, const std::byte* weights) {
    pacer.advance(inputs.count * panels_.depth() * panels_.count());
    block.next_weights = {weights + panels_.byte_count(), panels_.byte_offset(0, panels_.depth())};

    macro_kernel_.multiply(block, weights, line, window_.width.step);
    block.accumulates = true;
  });
  return block.accumulates;
}

void TransposedConvolutionKernel::add_products(float* products, std::int64_t inputs,
                                               float* sums) const {
  const WindowAxis& width = window_.width;

  // Up to a stride of neighbouring taps fall side by side, and on none of the next input's.
  const std::int64_t most_taps = width.dilation == 1 ? width.stride : 1;
  Pacer pacer;

  for (std::int64_t tap = 0; tap < width.taps; tap += most_taps) {
    const std::int64_t floats = std::min(most_taps, width.taps - tap) * filters_;
    const Tile target = float_tile(sums + tap * width.dilation * filters_, width.stride * filters_);
    const std::array<ConstTile, 2> operands = {
        target, float_tile(products + tap * filters_, width.taps * filters_)};

    pacer.advance(inputs * floats);
    add_({inputs, floats}, operands.data(), target);
  }
}

}  // namespace headrace::cpu
