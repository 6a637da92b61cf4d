#include "cuda/kernels/library_convolution.h"
#include "cuda/kernels/registrar.h"

namespace headrace::cuda {
namespace {

NhwcWindow make_window(const Window& window, const Operands& operands) {
  const Layout& input = operands.input(0);
  NhwcWindow result{.sample_stride = input.strides[0], .channels = operands.output().shape.back()};

  const std::size_t first = max_window_rank - window.size();
  std::ranges::copy(window, result.axes.begin() + first);
  std::copy_n(input.strides.begin() + 1, window.size(), result.strides.begin() + first);
  return result;
}

/// Both kinds of filters become float32 [filters, taps..., channels of a group], since cuDNN cannot
/// give float32 sums of narrower ones. `channel_axis` is where the input has those channels.
template <std::int64_t channel_axis>
class PackFiltersKernel {
 public:
  static Layout stored_layout(const Layout& dense) {
    const Shape shape = with_channels_last(dense).shape;
    return Layout::dense(DataType::float32,
                         {shape[0] * shape[1], element_count({shape.begin() + 2, shape.end()})});
  }

  PackFiltersKernel(PackParameters /*parameters*/, const Operands& operands)
      : copy_(with_channels_last(operands.input(0)), DataType::float32) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    copy_.launch(launch.input(0), launch.output(), stream);
  }

 private:
  static Layout with_channels_last(const Layout& filters) {
    PerAxis<std::int64_t> order;
    for (std::int64_t axis = 0; axis < std::ssize(filters.shape); ++axis) {
      if (axis != channel_axis) {
        order.push_back(axis);
      }
    }
    order.push_back(channel_axis);
    return permuted(filters, order);
  }

  DenseCopy copy_;
};

class ConvolutionKernel {
 public:
  ConvolutionKernel(const ConvolutionParameters& parameters, const Operands& operands)
      : epilogue_(parameters.epilogue, operands, operands.output().shape),
        count_(operands.output().element_count()),
        direct_{.window = make_window(parameters.window, operands),
                .is_transposed = parameters.is_transposed,
                .group_channels = operands.input(0).shape.back() / parameters.groups,
                .group_filters = operands.output().shape.back() / parameters.groups} {
    if (LibraryConvolution::suits(parameters, operands)) {
      library_.emplace(parameters, operands);
    }
  }

  std::size_t workspace_bytes() const { return library_ ? library_->workspace_bytes() : 0; }

  void launch(const Launch& launch, GpuStream& stream) const {
    const Finish finish{launch.output<float>(),
                        launch.optional_input<float>(ConvolutionInput::bias),
                        direct_.window.channels, epilogue_.bind(launch)};

    if (!library_ || !library_->launch(launch, stream)) {
      ConvolvePixels direct = direct_;
      direct.window.input = launch.input<float>(0);
      direct.filters = launch.input<float>(1);
      direct.finish = finish;
      stream.launch(direct, count_);
    } else if (finish.bias != nullptr || !epilogue_.is_empty()) {
      stream.launch(finish, count_);
    }
  }

 private:
  Epilogue epilogue_;
  std::int64_t count_;
  ConvolvePixels direct_;
  std::optional<LibraryConvolution> library_;
};

class PoolKernel {
 public:
  PoolKernel(const PoolParameters& parameters, const Operands& operands)
      : function_{make_window(parameters.window, operands), parameters.pooling},
        count_(operands.output().element_count()) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    PoolPixels function = function_;
    function.window.input = launch.input<float>(0);
    function.output = launch.output<float>();
    stream.launch(function, count_);
  }

 private:
  PoolPixels function_;
  std::int64_t count_;
};

}  // namespace

void register_convolutions(KernelRegistry& registry) {
  add_kernel<PackFiltersKernel<2>>(registry, pack_filters_primitive);
  add_kernel<PackFiltersKernel<1>>(registry, pack_transposed_filters_primitive);
  add_kernel<ConvolutionKernel>(registry, convolution_primitive);
  add_kernel<ConvolutionKernel>(registry, transposed_convolution_primitive);
  add_kernel<PoolKernel>(registry, pool_primitive);
}

}  // namespace headrace::cuda
