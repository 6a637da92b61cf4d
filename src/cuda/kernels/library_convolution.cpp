#include "cuda/kernels/library_convolution.h"

#include "primitives/precision.h"

namespace headrace::cuda {
namespace {

/// Room for the implicit products' indices and for Winograd's transformed filters.
constexpr std::size_t library_workspace_bytes = std::size_t{64} << 20;

constexpr std::string_view describing = "describe a convolution";

/// cuDNN has no window of one axis, so that becomes one row.
Window with_two_axes(const Window& window) {
  return window.size() == 2 ? window : Window{WindowAxis(), window[0]};
}

Layout with_two_axes(const Layout& pixels) {
  if (pixels.rank() == 4) {
    return pixels;
  }

  const auto& [dtype, shape, strides, offset] = pixels;
  return {dtype, {shape[0], 1, shape[1], shape[2]}, {strides[0], 0, strides[1], strides[2]}};
}

std::int64_t padded_size(const WindowAxis& axis) {
  return std::max(axis.padding_before + axis.input, axis.inputs_under(axis.output));
}

/// Whether its output is the one that `padding_before` on both sides would give.
bool is_symmetric(const WindowAxis& axis) {
  const std::int64_t travel = axis.input + 2 * axis.padding_before - axis.reach() - 1;
  return travel >= 0 && travel / axis.stride + 1 == axis.output;
}

/// Those by Fourier transform spread one NaN over the whole image, and lose more digits.
bool is_local(cudnnConvolutionFwdAlgo_t method) {
  return method != CUDNN_CONVOLUTION_FWD_ALGO_FFT &&
         method != CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING;
}

/// False where cuDNN has a limit, such as on the batch, which our own kernel does not have.
bool is_supported(cudnnStatus_t status, std::string_view action) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    return false;
  }
  check(status, action);
  return true;
}

int narrowed(std::int64_t size) {
  return static_cast<int>(size);
}

}  // namespace

bool LibraryConvolution::suits(const ConvolutionParameters& parameters, const Operands& operands) {
  const Shape& input = operands.input(0).shape;
  const Shape& output = operands.output().shape;
  const std::int64_t groups = parameters.groups;

  if (parameters.is_transposed || parameters.window.size() > 2 || element_count(input) == 0 ||
      element_count(output) == 0 ||
      has_narrow_groups(groups, input.back() / groups, output.back() / groups)) {
    return false;
  }

  // Its sizes have 32 bits.
  constexpr double most = std::numeric_limits<int>::max();
  auto padded_count = static_cast<double>(input[0] * input.back());

  for (const WindowAxis& axis : parameters.window) {
    if (axis.padding_before < 0 ||
        static_cast<double>(std::max(axis.stride, axis.dilation)) > most) {
      return false;
    }
    padded_count *= static_cast<double>(padded_size(axis));
  }

  const std::int64_t largest = std::max(element_count(output), operands.input(1).element_count());
  return padded_count <= most && static_cast<double>(largest) <= most;
}

LibraryConvolution::LibraryConvolution(const ConvolutionParameters& parameters,
                                       const Operands& operands)
    : library_workspace_(workspace_.add(library_workspace_bytes)) {
  const Layout input = with_two_axes(operands.input(0));
  Window window = with_two_axes(parameters.window);

  const bool is_readable = input.is_dense() && std::ranges::all_of(window, is_symmetric);
  input_ = describe_pixels(is_readable ? input.shape : copy_with_padding(input, window));
  output_ = describe_pixels(with_two_axes(operands.output()).shape);

  const WindowAxis& rows = window[0];
  const WindowAxis& columns = window[1];

  filters_ = create<decltype(filters_)>(describing, cudnnCreateFilterDescriptor);
  check(cudnnSetFilter4dDescriptor(filters_.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC,
                                   narrowed(operands.output().shape.back()),
                                   narrowed(input.shape.back() / parameters.groups),
                                   narrowed(rows.taps), narrowed(columns.taps)),
        describing);

  convolution_ = create<decltype(convolution_)>(describing, cudnnCreateConvolutionDescriptor);
  check(cudnnSetConvolution2dDescriptor(
            convolution_.get(), narrowed(rows.padding_before), narrowed(columns.padding_before),
            narrowed(rows.stride), narrowed(columns.stride), narrowed(rows.dilation),
            narrowed(columns.dilation), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        describing);
  check(cudnnSetConvolutionGroupCount(convolution_.get(), narrowed(parameters.groups)), describing);

  // Its default allows TF32.
  const bool allows_tf32 =
      operands.allows_tf32 && operands.input(1).shape[1] >= least_rounded_depth;
  check(cudnnSetConvolutionMathType(convolution_.get(),
                                    allows_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH),
        describing);
}

bool LibraryConvolution::launch(const Launch& launch, GpuStream& stream) const {
  std::byte* copy = padded_ ? Workspace::find(launch, padded_->part) : nullptr;
  const std::byte* input = padded_ ? copy : launch.input(0);

  std::call_once(is_chosen_, [&] { method_ = choose_method(stream.convolutions()); });
  if (!method_ || std::min({alignment_of(input), alignment_of(launch.input(1)),
                            alignment_of(launch.output())}) < vector_alignment) {
    return false;
  }

  if (padded_) {
    stream.fill_with_zeros(copy, padded_->bytes);
    padded_->copy.launch(launch.input(0), copy + padded_->byte_offset, stream);
  }

  const float one = 1;
  const float zero = 0;
  return is_supported(
      cudnnConvolutionForward(stream.convolutions(), &one, input_.get(), input, filters_.get(),
                              launch.input(1), convolution_.get(), *method_,
                              Workspace::find(launch, library_workspace_), library_workspace_bytes,
                              &zero, output_.get(), launch.output()),
      "convolve");
}

LibraryConvolution::Pixels LibraryConvolution::describe_pixels(const Shape& shape) {
  auto pixels = create<Pixels>(describing, cudnnCreateTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(pixels.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT,
                                   narrowed(shape[0]), narrowed(shape[3]), narrowed(shape[1]),
                                   narrowed(shape[2])),
        describing);
  return pixels;
}

Shape LibraryConvolution::copy_with_padding(const Layout& input, Window& window) {
  // Pixels that no tap reaches stay out, or cuDNN would make more outputs of them.
  Layout reached = input;
  Shape shape = input.shape;
  for (std::size_t index = 0; index < window.size(); ++index) {
    const WindowAxis& axis = window[index];
    shape[1 + index] = axis.inputs_under(axis.output);
    reached.shape[1 + index] =
        std::clamp<std::int64_t>(shape[1 + index] - axis.padding_before, 0, axis.input);
  }

  const Layout padded = Layout::dense(DataType::float32, shape);
  const std::int64_t first = std::exchange(window[0].padding_before, 0) * padded.strides[1] +
                             std::exchange(window[1].padding_before, 0) * padded.strides[2];

  padded_ = {{reached, padded.strides},
             workspace_.add(padded.byte_count()),
             padded.byte_count(),
             first * sizeof(float)};
  return shape;
}

std::optional<cudnnConvolutionFwdAlgo_t> LibraryConvolution::choose_method(
    cudnnHandle_t library) const {
  // It may list each method twice, with and without the tensor cores.
  std::array<cudnnConvolutionFwdAlgoPerf_t, 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT> choices{};
  int count = 0;
  if (!is_supported(cudnnGetConvolutionForwardAlgorithm_v7(library, input_.get(), filters_.get(),
                                                           convolution_.get(), output_.get(),
                                                           choices.size(), &count, choices.data()),
                    "choose a method")) {
    return std::nullopt;
  }

  // The list's own sizes are for its own kinds of arithmetic, which need not be ours.
  for (const cudnnConvolutionFwdAlgoPerf_t& choice : std::span(choices).first(count)) {
    std::size_t bytes = 0;
    if (choice.status == CUDNN_STATUS_SUCCESS && is_local(choice.algo) &&
        cudnnGetConvolutionForwardWorkspaceSize(library, input_.get(), filters_.get(),
                                                convolution_.get(), output_.get(), choice.algo,
                                                &bytes) == CUDNN_STATUS_SUCCESS &&
        bytes <= library_workspace_bytes) {
      return choice.algo;
    }
  }
  return std::nullopt;
}

}  // namespace headrace::cuda
