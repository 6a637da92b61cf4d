#include "cpu/transposed_convolution.h"

#include <numeric>

#include "base/elements.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

/// Taps this far apart belong to the same phase.
std::int64_t tap_period(const WindowAxis& axis) {
  return axis.stride / std::gcd(axis.stride, axis.dilation);
}

/// Where the taps of the phase that begins with `first_tap` lie, when taps are sorted by phase.
Range sorted_taps(const WindowAxis& axis, std::int64_t first_tap) {
  const std::int64_t period = tap_period(axis);
  return {first_tap * (axis.taps / period) + std::min(first_tap, axis.taps % period),
          divide_up(axis.taps - first_tap, period)};
}

/// The same for all axes together.
Range sorted_taps(const Window& window, const Shape& first_taps) {
  Range all{0, 1};
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    const Range taps = sorted_taps(window[axis], first_taps[axis]);
    all = {all.first * window[axis].taps + all.count * taps.first, all.count * taps.count};
  }
  return all;
}

/// The first tap that reaches an output, or the number of taps if none does.
std::int64_t first_tap_of(const WindowAxis& axis, std::int64_t output) {
  std::int64_t tap = 0;
  while (tap < axis.taps && (output - axis.locate(0, tap)) % axis.stride != 0) {
    ++tap;
  }
  return tap;
}

}  // namespace

PackTransposedFiltersKernel::PackTransposedFiltersKernel(
    const TransposedFilterParameters& parameters, const Operands& operands)
    : window_(parameters.window),
      groups_(parameters.groups),
      channels_(operands.input(0).shape[0] / groups_),
      filters_(operands.input(0).shape[1]) {}

void PackTransposedFiltersKernel::launch(const Launch& launch) const {
  const Shape sizes = sizes_of(window_, &WindowAxis::taps);
  const std::int64_t taps = element_count(sizes);
  std::int64_t tap = 0;

  for_each_index(sizes, [&](const Shape& index) {
    Shape first_taps;
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < window_.size(); ++axis) {
      const std::int64_t period = tap_period(window_[axis]);
      first_taps.push_back(index[axis] % period);
      place = place * sorted_taps(window_[axis], first_taps.back()).count + index[axis] / period;
    }

    const Range phase = sorted_taps(window_, first_taps);
    const float* source = launch.input<float>(0) + tap++;
    float* target = launch.output<float>() + phase.first * channels_ + place;

    for (std::int64_t channel = 0; channel < groups_ * channels_; ++channel) {
      for (std::int64_t filter = 0; filter < filters_; ++filter) {
        const std::int64_t row = channel / channels_ * filters_ + filter;
        target[row * channels_ * taps + channel % channels_ * phase.count] =
            source[(channel * filters_ + filter) * taps];
      }
    }
  });
}

TransposedConvolutionKernel::TransposedConvolutionKernel(const ConvolutionParameters& parameters,
                                                         const Operands& operands)
    : groups_(parameters.groups),
      channels_(operands.input(0).shape[1] / groups_),
      filters_(operands.output().shape[1] / groups_),
      taps_(element_count(sizes_of(parameters.window, &WindowAxis::taps))),
      strides_(PlaneStrides::of(operands)),
      copy_(copy_routine(float_bytes)),
      has_pairs_(parameters.window.back().stride == 2 && parameters.window.back().output % 2 == 0 &&
                 parameters.window.back().output > 2),
      routines_(&simd::tap_routines()),
      epilogue_(parameters, operands),
      blocks_(groups_ * filters_, element_count(sizes_of(parameters.window, &WindowAxis::output))) {
  if (operands.output().element_count() == 0) {
    return;
  }

  Shape phases;
  for (const WindowAxis& axis : parameters.window) {
    phases.push_back(std::min(axis.stride, axis.output));
  }
  for_each_index(phases, [&](const Shape& first) { add_phase(parameters.window, first); });

  const EvenPanels& panels = phases_.front().product.panels();
  double cycles = 0;
  for (const Phase& phase : phases_) {
    cycles += phase.product.cycles(filters_);
    result_floats_ = std::max(result_floats_, filters_ * phase.product.panels().width());
    slot_floats_ = std::max(slot_floats_, phase.product.scratch_floats());
  }
  slot_floats_ += 2 * result_floats_;

  const std::int64_t batch = operands.output().shape[0];
  products_ = SharedWork(batch * groups_ * panels.count(), cycles, operands.threads);
  finishing_ = SharedWork(has_pairs_ ? 0 : batch * blocks_.count(),
                          static_cast<double>(blocks_.size()) * epilogue_.cycles_per_element(),
                          operands.threads);
}

void TransposedConvolutionKernel::add_phase(const Window& window, const Shape& first_output) {
  const Strides plane_strides = dense_strides(sizes_of(window, &WindowAxis::output));
  Window ordinary;
  Shape first_taps;
  std::array<Strides, 1> steps;

  for (std::size_t index = 0; index < window.size(); ++index) {
    const WindowAxis& axis = window[index];
    const std::int64_t first = first_output[index];
    const std::int64_t first_tap = first_tap_of(axis, first);

    // Later taps take their products from earlier inputs.
    ordinary.push_back({.input = axis.input,
                        .output = divide_up(axis.output - first, axis.stride),
                        .taps = sorted_taps(axis, first_tap).count,
                        .dilation = -axis.dilation / std::gcd(axis.stride, axis.dilation),
                        .padding_before = (axis.locate(0, first_tap) - first) / axis.stride});
    first_taps.push_back(first_tap);
    steps[0].push_back(axis.stride * plane_strides[index] * float_bytes);
  }

  const Range taps = sorted_taps(window, first_taps);
  phases_.push_back({.product = WindowProduct(ordinary, channels_),
                     .weights_offset = taps.count == 0 ? 0 : taps.first * channels_,
                     .output_offset = offset_of(first_output, plane_strides) * float_bytes,
                     .outputs = LoopNest(sizes_of(ordinary, &WindowAxis::output), steps)});
}

void TransposedConvolutionKernel::launch(const Launch& launch) const {
  // One thread takes a panel through all phases, whose outputs share cache lines.
  products_.run([&](Range items, int slot) {
    const std::int64_t panels = phases_.front().product.panels().count();
    float* memory = reinterpret_cast<float*>(launch.workspace) + slot * slot_floats_;

    for (std::int64_t item = items.first; item < items.end(); ++item) {
      const std::int64_t panel = item % panels;

      for (std::size_t phase = 0; phase < phases_.size(); phase += has_pairs_ ? 2 : 1) {
        if (panel >= phases_[phase].product.panels().count()) {
          continue;
        }
        if (has_pairs_) {
          write_pair(launch, phase, item / panels, panel, memory);
        } else {
          write_phase(launch, phases_[phase], item / panels, panel, memory);
        }
      }
    }
  });

  finishing_.run([&](Range items, int /*slot*/) {
    for (std::int64_t item = items.first; item < items.end(); ++item) {
      const std::int64_t block = item % blocks_.count();
      epilogue_.run(launch, item / blocks_.count(), blocks_.planes(block),
                    blocks_.positions(block));
    }
  });
}

Tile TransposedConvolutionKernel::multiply_panel(const Launch& launch, const Phase& phase,
                                                 std::int64_t matrix, std::int64_t panel,
                                                 float* results, float* scratch) const {
  const WindowProduct& product = phase.product;
  const std::int64_t width = product.panels().width();
  const std::int64_t depth = channels_ * taps_;

  const float* weights = launch.input<float>(1) + matrix % groups_ * filters_ * depth;
  const float* input = launch.input<float>(0) + matrix * channels_ * strides_.input;
  product.multiply({input, strides_.input}, {weights + phase.weights_offset, filters_, depth},
                   product.panels()[panel], {results, width, 0}, scratch);
  return float_tile(results, width);
}

void TransposedConvolutionKernel::write_pair(const Launch& launch, std::size_t even_phase,
                                             std::int64_t matrix, std::int64_t panel,
                                             float* slot) const {
  const Phase& phase = phases_[even_phase];
  float* scratch = slot + 2 * result_floats_;
  const Tile even = multiply_panel(launch, phase, matrix, panel, slot, scratch);
  const Tile odd = multiply_panel(launch, phases_[even_phase + 1], matrix, panel,
                                  slot + result_floats_, scratch);

  const Range positions = phase.product.panels()[panel];
  const Tile planes =
      float_tile(launch.output<float>(), strides_.output).from(matrix * filters_, 0);

  phase.outputs.for_each_run(positions, [&](Range run, const LoopNest::Offsets& offsets) {
    const std::int64_t column = run.first - positions.first;
    const Range outputs{(phase.output_offset + offsets[0]) / float_bytes, 2 * run.count};

    routines_->interleave({filters_, run.count}, even.from(0, column), odd.from(0, column),
                          planes.from(0, outputs.first));
    epilogue_.run(launch, matrix / groups_, {matrix % groups_ * filters_, filters_}, outputs);
  });
}

void TransposedConvolutionKernel::write_phase(const Launch& launch, const Phase& phase,
                                              std::int64_t matrix, std::int64_t panel,
                                              float* slot) const {
  const Tile results =
      multiply_panel(launch, phase, matrix, panel, slot, slot + 2 * result_floats_);
  const Range positions = phase.product.panels()[panel];
  const std::int64_t plane_bytes = strides_.output * float_bytes;
  std::byte* output = launch.output() + matrix * filters_ * plane_bytes + phase.output_offset;

  phase.outputs.for_each_run(positions, [&](Range run, const LoopNest::Offsets& offsets) {
    copy_({filters_, run.count}, results.from(0, run.first - positions.first),
          {output + offsets[0], plane_bytes, phase.outputs.innermost().strides[0]});
  });
}

}  // namespace headrace::cpu
