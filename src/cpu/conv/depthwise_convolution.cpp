#include "cpu/conv/depthwise_convolution.h"

#include "cpu/conv/pack_filters.h"
#include "cpu/pointwise/microkernels/interval.h"
#include "cpu/threads/task_memory.h"
#include "primitives/integer_products.h"

namespace headrace::cpu {
namespace {

simd::Group group_of(const ConvolutionParameters& parameters, const Operands& operands) {
  return {operands.input(0).shape.back() / parameters.groups,
          operands.output().shape.back() / parameters.groups};
}

}  // namespace

bool DepthwiseConvolution::suits(const ConvolutionParameters& parameters,
                                 const Operands& operands) {
  return PackFiltersKernel::joins_groups(parameters.groups, group_of(parameters, operands),
                                         operands.input(1).dtype);
}

DepthwiseConvolution::DepthwiseConvolution(const ConvolutionParameters& parameters,
                                           const Operands& operands)
    : input_type_(operands.input(0).dtype),
      epilogue_(parameters, operands),
      sums_(simd::Combination::weighted_sum, parameters.window, operands,
            epilogue_.cycles_per_element(), group_of(parameters, operands)),
      finish_(simd::finish_routine()),
      weight_count_(operands.input(1).element_count()) {
  if (input_type_ != DataType::float32) {
    // Whole rows of the plane or whole tiles, in about half of the first-level cache.
    const std::int64_t fitting = std::max<std::int64_t>(4096 / (sums_.channels() + 1), 24);
    const std::int64_t width = std::max<std::int64_t>(sums_.window().width.output, 1);
    staged_pixels_ = fitting - fitting % (width <= fitting ? width : 8);
    sums_.leave_prefetching_to_caller();

    if (group_of(parameters, operands).filters == 1 && !epilogue_.needs_staging()) {
      dots_ = simd::depthwise_dots_routine(sums_.window());
    }
  }
}

void DepthwiseConvolution::launch(const Launch& launch) const {
  Epilogue::PostOpStorage storage;
  simd::ChannelwiseRun whole{.input = launch.input(0),
                             .is_signed = input_type_ == DataType::int8,
                             .weights = launch.input<float>(1),
                             .post_ops = epilogue_.post_ops(launch, storage)};

  if (input_type_ != DataType::float32) {
    constexpr std::size_t zero_point = IntegerConvolutionInput::data_zero_point;
    whole.zero_point = whole.is_signed ? *launch.input<std::int8_t>(zero_point)
                                       : *launch.input<std::uint8_t>(zero_point);
  }
  const bool by_dots = takes_dot_products(whole.weights);

  sums_.share([&](Range pixels, int slot) {
    simd::ChannelwiseRun job = whole;

    if (by_dots) {
      convolve_by_dots(launch, job, pixels);
    } else if (input_type_ != DataType::float32) {
      const TaskMemory memory(launch, slot, slot_floats() * float_bytes);
      job.output = memory.floats();
      convolve_as_floats(launch, job, pixels);
    } else {
      job.output = launch.output<float>() + pixels.first * sums_.channels();
      sums_.combine(job, pixels, [&](const NhwcWindow::Run& run) {
        epilogue_.run_rest(launch, {run.pixel, run.columns.count}, {0, sums_.channels()});
      });
    }
  });
}

bool DepthwiseConvolution::takes_dot_products(const float* weights) const {
  if (dots_ == nullptr) {
    return false;
  }

  const auto [lowest, highest] = simd::widen_routine()({}, std::span(weights, weight_count_));
  return lowest >= -128 && highest <= 127;
}

void DepthwiseConvolution::convolve_by_dots(const Launch& launch, const simd::ChannelwiseRun& job,
                                            Range pixels) const {
  // Each band of channels passes over these pixels, whose input stays in the cache meanwhile. With
  // fewer, preparing a band would show.
  constexpr std::int64_t block_pixels = 224;

  for (Range some{pixels.first, 0}; some.end() < pixels.end();) {
    some = {some.end(), std::min(block_pixels, pixels.end() - some.end())};
    dots_(sums_.window(), {some, sums_.channels(), job.input, job.is_signed, job.zero_point,
                           job.weights, job.post_ops, epilogue_.output_of(launch)});
    epilogue_.run_rest(launch, some, {0, sums_.channels()});
  }
}

void DepthwiseConvolution::convolve_as_floats(const Launch& launch, const simd::ChannelwiseRun& job,
                                              Range pixels) const {
  const simd::QuantizationTerms no_terms;
  const Range channels{0, sums_.channels()};
  const std::int64_t width = sums_.window().width.output;
  const Tile sums = float_tile(job.output, channels.count);

  for (Range some{pixels.first, 0}; some.end() < pixels.end();) {
    some.first = some.end();
    some.count = std::min({staged_pixels_, pixels.end() - some.first,
                           std::max(staged_pixels_, width) - some.first % width});
    sums_.combine(job, some, [](const NhwcWindow::Run&) {});

    // What is staged for the rest of the epilogue takes the place of its sums.
    const Tile result = epilogue_.needs_staging()
                            ? Tile{sums.data, sums.row_stride, epilogue_.finished_bytes()}
                            : epilogue_.output_of(launch).from(some.first, 0);
    finish_({channels.count, &no_terms, job.post_ops.from(some.first, 0), result}, some.count,
            sums);

    if (epilogue_.needs_staging()) {
      epilogue_.run_rest(launch, some, channels, result);
    } else {
      epilogue_.run_rest(launch, some, channels);
    }
  }
}

}  // namespace headrace::cpu
