#include "primitives/matmul.h"

#include "cuda/kernels/pointwise.h"
#include "cuda/kernels/product.h"
#include "cuda/kernels/registrar.h"
#include "cuda/kernels/workspace.h"
#include "primitives/precision.h"

namespace headrace::cuda {
namespace {

/// cuBLASLt reads dense matrices.
class PackMatrixKernel {
 public:
  PackMatrixKernel(PackParameters /*parameters*/, const Operands& operands)
      : copy_(operands.input(0), operands.output().dtype) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    copy_.launch(launch.input(0), launch.output(), stream);
  }

 private:
  DenseCopy copy_;
};

/// Whether the epilogue only adds a dense vector to each row, which cuBLASLt can do by itself.
bool adds_bias(const PointwiseProgram& epilogue, const Operands& operands) {
  if (epilogue.input_count != 2 || epilogue.instruction_count != 1) {
    return false;
  }

  const Instruction& sum = epilogue.instructions().front();
  const Layout& bias = *operands.inputs.back();
  const std::int64_t columns = operands.output().shape.back();

  return sum.function == Function::add && sum.operands[0] != sum.operands[1] && bias.rank() > 0 &&
         bias.shape.back() == columns && bias.element_count() == columns && bias.is_dense();
}

class MatMulKernel {
 public:
  MatMulKernel(const MatMulParameters& parameters, const Operands& operands)
      : epilogue_(parameters.epilogue, operands, operands.output().shape),
        result_count_(operands.output().element_count()) {
    const Layout& right = operands.input(1);
    const Shape& shape = operands.output().shape;
    const Shape batch(shape.begin(), shape.end() - 2);

    product_ = {.batch = element_count(batch),
                .rows = shape[batch.size()],
                .depth = operands.input(0).shape.back(),
                .columns = shape.back(),
                .dtype = right.dtype};
    product_.allows_tf32 = operands.allows_tf32 && product_.depth >= least_rounded_depth;
    if (result_count_ == 0 || product_.depth == 0) {
      return;
    }

    const Layout left = with_batch(operands.input(0), batch);
    if (right.element_count() == product_.depth * product_.columns) {
      product_.rows *= std::exchange(product_.batch, 1);
    } else if (const Layout repeated = with_batch(right, batch); !repeated.is_dense()) {
      right_copy_ = stage(repeated);
    }
    place_left(left);

    adds_bias_ = product_.batch == 1 && adds_bias(parameters.epilogue, operands);
    library_workspace_ = workspace_.add(Product::workspace_bytes);
  }

  std::size_t workspace_bytes() const { return workspace_.byte_count(); }

  void launch(const Launch& launch, GpuStream& stream) const {
    const bool passes_bias = adds_bias_ && alignment_of(launch.inputs.back()) >= vector_alignment;

    if (product_.depth == 0) {
      stream.fill_with_zeros(launch.output(), result_count_ * sizeof(float));
    } else {
      product_.launch({.left = bring(launch, 0, left_copy_, stream),
                       .right = bring(launch, 1, right_copy_, stream),
                       .bias = passes_bias ? launch.inputs.back() : nullptr,
                       .result = launch.output(),
                       .workspace = Workspace::find(launch, library_workspace_)},
                      stream);
    }

    if (!passes_bias && !epilogue_.is_empty()) {
      stream.launch(Finish{.output = launch.output<float>(), .epilogue = epilogue_.bind(launch)},
                    result_count_);
    }
  }

 private:
  /// An operand that cuBLASLt cannot read where it lies.
  struct Staged {
    DenseCopy copy;
    std::size_t part = 0;
  };

  static Layout with_batch(const Layout& matrices, Shape batch) {
    batch.push_back(matrices.shape[matrices.rank() - 2]);
    batch.push_back(matrices.shape.back());
    return broadcast_to(matrices, batch);
  }

  static const std::byte* bring(const Launch& launch, std::size_t input,
                                const std::optional<Staged>& staged, GpuStream& stream) {
    if (!staged) {
      return launch.input(input);
    }

    std::byte* place = Workspace::find(launch, staged->part);
    staged->copy.launch(launch.input(input), place, stream);
    return place;
  }

  Staged stage(const Layout& operand) {
    const DenseCopy copy(operand, product_.dtype);
    return {copy, workspace_.add(copy.byte_count())};
  }

  void place_left(const Layout& left) {
    const std::optional<Layout> view =
        reshaped(left, {product_.batch, product_.rows, product_.depth});

    if (view && left.dtype == product_.dtype) {
      product_.left_row_stride = product_.rows == 1 ? product_.depth : view->strides[1];
      product_.left_batch_stride = product_.batch == 1 ? 0 : view->strides[0];
      if (product_.left_row_stride >= product_.depth && product_.left_batch_stride >= 0) {
        return;
      }
    }

    left_copy_ = stage(left);
    product_.left_row_stride = product_.depth;
    product_.left_batch_stride = product_.rows * product_.depth;
  }

  Product product_;
  Epilogue epilogue_;
  std::int64_t result_count_;
  bool adds_bias_ = false;

  Workspace workspace_;
  std::optional<Staged> left_copy_;
  std::optional<Staged> right_copy_;
  std::size_t library_workspace_ = 0;
};

}  // namespace

void register_matmul(KernelRegistry& registry) {
  add_kernel<PackMatrixKernel>(registry, pack_matrix_primitive);
  add_kernel<MatMulKernel>(registry, matmul_primitive);
}

}  // namespace headrace::cuda
