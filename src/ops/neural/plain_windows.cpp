#include "ops/neural/plain_windows.h"

#include "base/checkpoint.h"

namespace headrace {
namespace {

/// Calls `visit(tap, place)` for each tap of an output that lies in the input. Both count through
/// their planes in row-major order. `position` begins with the sample and the channel.
template <bool is_transposed, class Visitor>
void for_each_tap(const Window& window, const Shape& position, const Visitor& visit) {
  std::int64_t count = 0;

  for_each_index(sizes_of(window, &WindowAxis::taps), [&](const Shape& tap) {
    const std::int64_t number = count++;
    std::int64_t offset = 0;

    for (std::size_t index = 0; index < window.size(); ++index) {
      const WindowAxis& axis = window[index];
      const std::int64_t distance = position[2 + index] - axis.locate(0, tap[index]);
      const std::int64_t place =
          is_transposed ? distance / axis.stride : axis.locate(position[2 + index], tap[index]);

      if (place < 0 || place >= axis.input || (is_transposed && distance % axis.stride != 0)) {
        return;
      }
      offset = offset * axis.input + place;
    }
    visit(number, offset);
  });
}

}  // namespace

template <bool is_transposed>
PlainConvolutionKernel<is_transposed>::PlainConvolutionKernel(
    const ConvolutionParameters& parameters, const Operands& operands)
    : window_(parameters.window),
      input_(Layout::dense(DataType::float64, operands.input(0).shape)),
      weights_(Layout::dense(DataType::float64, operands.input(1).shape)),
      shape_(operands.output().shape),
      channels_(input_.shape[1] / parameters.groups),
      filters_(shape_[1] / parameters.groups) {}

template <bool is_transposed>
void PlainConvolutionKernel<is_transposed>::launch(const Launch& launch) const {
  const auto* bias = launch.optional_input<double>(ConvolutionInput::bias);
  auto* output = launch.output<double>();

  for_each_index(shape_, [&](const Shape& position) {
    checkpoint();
    const std::int64_t filter = position[1];
    const std::int64_t first_channel = filter / filters_ * channels_;
    const Shape first_weight =
        is_transposed ? Shape{first_channel, filter % filters_} : Shape{filter, 0};

    const double* input =
        launch.input<double>(0) + offset_of({position[0], first_channel}, input_.strides);
    const double* weights = launch.input<double>(1) + offset_of(first_weight, weights_.strides);
    const std::int64_t weight_stride = weights_.strides[is_transposed ? 0 : 1];

    double sum = bias != nullptr ? bias[filter] : 0;
    for_each_tap<is_transposed>(window_, position, [&](std::int64_t tap, std::int64_t place) {
      for (std::int64_t channel = 0; channel < channels_; ++channel) {
        sum += weights[channel * weight_stride + tap] * input[channel * input_.strides[1] + place];
      }
    });
    *output++ = sum;
  });
}

template class PlainConvolutionKernel<false>;
template class PlainConvolutionKernel<true>;

PlainPoolKernel::PlainPoolKernel(const PoolParameters& parameters, const Operands& operands)
    : parameters_(parameters),
      strides_(dense_strides(operands.input(0).shape)),
      shape_(operands.output().shape) {}

void PlainPoolKernel::launch(const Launch& launch) const {
  auto* output = launch.output<double>();

  for_each_index(shape_, [&](const Shape& position) {
    double sum = 0;
    for_each_seen(parameters_.window, position, [&](const Shape& place) {
      sum += launch.input<double>(0)[offset_of(place, strides_)];
    });
    *output++ = parameters_.pooling == Pooling::sum ? sum : sum / divisor(position);
  });
}

double PlainPoolKernel::divisor(const Shape& position) const {
  const Window counted = parameters_.pooling == Pooling::padded_mean
                             ? with_padding_as_input(parameters_.window)
                             : parameters_.window;
  double count = 1;
  for (std::size_t axis = 0; axis < counted.size(); ++axis) {
    count *= static_cast<double>(taps_inside(counted[axis], position[2 + axis]).count);
  }
  return count;
}

}  // namespace headrace
