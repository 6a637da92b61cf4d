// cuDNN, for float32 with the channels last. NVIDIA chooses the names.

#include <cudnn.h>

#include <array>

#include "base/elements.h"
#include "machine.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

/// For filters, the count is that of the filters.
struct cudnnTensorStruct {
  std::int64_t count = 0;
  std::array<std::int64_t, 2> sizes{};
  std::int64_t channels = 0;

  std::int64_t offset(std::int64_t sample, std::int64_t row, std::int64_t column) const {
    return ((sample * sizes[0] + row) * sizes[1] + column) * channels;
  }
};

struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  std::array<std::int64_t, 2> padding{};
  std::array<std::int64_t, 2> strides{};
  std::array<std::int64_t, 2> dilations{};
  std::int64_t groups = 1;
};

namespace {

struct ConvolutionCall {
  cudnnTensorStruct input;
  cudnnFilterStruct filters;
  cudnnConvolutionStruct window;
  cudnnTensorStruct output;

  bool is_consistent() const {
    const auto fits = [&](int axis) {
      const std::int64_t travel = input.sizes[axis] + 2 * window.padding[axis] -
                                  (filters.sizes[axis] - 1) * window.dilations[axis] - 1;
      return travel >= 0 && output.sizes[axis] == travel / window.strides[axis] + 1;
    };
    return fits(0) && fits(1) && input.count == output.count && filters.count == output.channels &&
           input.channels == filters.channels * window.groups;
  }

  /// `place` is a sample, a row, a column and a filter.
  float sum_at(const headrace::Shape& place, const float* pixels, const float* weights) const {
    const std::int64_t group = place[3] / (filters.count / window.groups);
    double sum = 0;

    for (std::int64_t tap = 0; tap < filters.sizes[0] * filters.sizes[1]; ++tap) {
      const std::array taps = {tap / filters.sizes[1], tap % filters.sizes[1]};
      const auto locate = [&](int axis) {
        return place[1 + axis] * window.strides[axis] + taps[axis] * window.dilations[axis] -
               window.padding[axis];
      };
      const auto is_inside = [&](int axis) {
        return locate(axis) >= 0 && locate(axis) < input.sizes[axis];
      };
      if (!is_inside(0) || !is_inside(1)) {
        continue;
      }

      const float* pixel =
          pixels + input.offset(place[0], locate(0), locate(1)) + group * filters.channels;
      const float* weight = weights + filters.offset(place[3], taps[0], taps[1]);
      for (std::int64_t channel = 0; channel < filters.channels; ++channel) {
        sum += double{pixel[channel]} * weight[channel];
      }
    }
    return static_cast<float>(sum);
  }
};

template <class T>
cudnnStatus_t make_new(T** handle) {
  *handle = new T();
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t delete_old(T* handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t success_if(bool condition) {
  return condition ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "the simulation refused";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  headrace::simulation::use_context();
  return make_new(handle);
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  headrace::simulation::use_context();
  return delete_old(handle);
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* handle) {
  return make_new(handle);
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t handle) {
  return delete_old(handle);
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* handle) {
  return make_new(handle);
}

cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t handle) {
  return delete_old(handle);
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* handle) {
  return make_new(handle);
}

cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t handle) {
  return delete_old(handle);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int count, int channels, int rows,
                                         int columns) {
  *tensor = {count, {rows, columns}, channels};
  return success_if(format == CUDNN_TENSOR_NHWC && type == CUDNN_DATA_FLOAT &&
                    std::min({count, channels, rows, columns}) > 0);
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filters, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int count, int channels,
                                         int rows, int columns) {
  return cudnnSetTensor4dDescriptor(filters, format, type, count, channels, rows, columns);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int row_padding,
                                              int column_padding, int row_stride, int column_stride,
                                              int row_dilation, int column_dilation,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  *window = {
      {row_padding, column_padding}, {row_stride, column_stride}, {row_dilation, column_dilation}};
  return success_if(mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT &&
                    row_padding >= 0 && column_padding >= 0);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int count) {
  window->groups = count;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t /*window*/,
                                          cudnnMathType_t /*arithmetic*/) {
  return CUDNN_STATUS_SUCCESS;
}

/// The first three must be passed over, and the last is the only one that it runs.
cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filters,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t output, int /*most*/, int* count,
    cudnnConvolutionFwdAlgoPerf_t* choices) {
  if (simulated_refusal == headrace::simulation::Refusal::choose_convolution) {
    return CUDNN_STATUS_NOT_SUPPORTED;
  }

  choices[0] = {CUDNN_CONVOLUTION_FWD_ALGO_FFT, CUDNN_STATUS_SUCCESS};
  choices[1] = {CUDNN_CONVOLUTION_FWD_ALGO_DIRECT, CUDNN_STATUS_NOT_SUPPORTED};
  choices[2] = {CUDNN_CONVOLUTION_FWD_ALGO_GEMM, CUDNN_STATUS_SUCCESS};
  choices[3] = {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_STATUS_SUCCESS};
  *count = 4;
  return success_if(ConvolutionCall{*input, *filters, *window, *output}.is_consistent());
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t /*input*/,
    cudnnFilterDescriptor_t /*filters*/, cudnnConvolutionDescriptor_t /*window*/,
    cudnnTensorDescriptor_t /*output*/, cudnnConvolutionFwdAlgo_t method, std::size_t* bytes) {
  *bytes = method == CUDNN_CONVOLUTION_FWD_ALGO_GEMM ? std::size_t{1} << 40 : 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* scale,
                                      cudnnTensorDescriptor_t input, const void* pixels,
                                      cudnnFilterDescriptor_t filters, const void* weights,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t method, void* workspace,
                                      std::size_t workspace_bytes, const void* old_scale,
                                      cudnnTensorDescriptor_t output, void* results) {
  if (simulated_refusal == headrace::simulation::Refusal::convolve) {
    return CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
  }

  const ConvolutionCall call{*input, *filters, *window, *output};

  headrace::simulation::Machine::instance().push(handle->stream, [=] {
    ++simulated_counts.library_convolutions;
    static_cast<std::byte*>(workspace)[workspace_bytes - 1] = {};

    const auto& [count, sizes, channels] = call.output;
    auto* next = static_cast<float*>(results);
    headrace::for_each_index({count, sizes[0], sizes[1], channels}, [&](const auto& place) {
      *next++ =
          call.sum_at(place, static_cast<const float*>(pixels), static_cast<const float*>(weights));
    });
  });

  return success_if(method == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM &&
                    *static_cast<const float*>(scale) == 1 &&
                    *static_cast<const float*>(old_scale) == 0);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
