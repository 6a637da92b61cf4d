#pragma once

#include <mutex>
#include <optional>

#include "cuda/kernels/pointwise.h"
#include "cuda/kernels/workspace.h"

namespace headrace::cuda {

/// The sums of a convolution, by cuDNN, with the method that its heuristics give.
class LibraryConvolution {
 public:
  /// Whether cuDNN has such a convolution, and has enough to multiply to be the faster.
  static bool suits(const ConvolutionParameters& parameters, const Operands& operands);

  LibraryConvolution(const ConvolutionParameters& parameters, const Operands& operands);

  std::size_t workspace_bytes() const { return workspace_.byte_count(); }

  /// Returns false, and does nothing, if cuDNN has no method for these addresses.
  bool launch(const Launch& launch, GpuStream& stream) const;

 private:
  using Pixels = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  /// cuDNN takes only dense NHWC tensors, with the same padding on both sides.
  struct PaddedCopy {
    StridedCopy copy;
    std::size_t part = 0;
    std::size_t bytes = 0;

    /// Of the input's first pixel.
    std::size_t byte_offset = 0;
  };

  static Pixels describe_pixels(const Shape& shape);

  /// Returns the shape of the copy, and takes the padding out of the window.
  Shape copy_with_padding(const Layout& input, Window& window);

  std::optional<cudnnConvolutionFwdAlgo_t> choose_method(cudnnHandle_t library) const;

  Pixels input_;
  Pixels output_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filters_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;

  Workspace workspace_;
  std::size_t library_workspace_ = 0;
  std::optional<PaddedCopy> padded_;

  /// It takes a handle, which only a launch has.
  mutable std::once_flag is_chosen_;
  mutable std::optional<cudnnConvolutionFwdAlgo_t> method_;
};

}  // namespace headrace::cuda
