#pragma once

#include "lowering/emit/conversion.h"
#include "ops/pointwise/pointwise.h"
#include "primitives/matmul.h"

namespace headrace {

/// NumPy's matmul, then an epilogue.
class MatMul final : public Operation, public TakesEpilogue {
 public:
  static constexpr std::string_view type_name = "MatMul";

  explicit MatMul(const MatMulParameters& parameters = {}) : parameters_(parameters) {}

  /// Whether the node is a product of matrices, not of vectors, and has no epilogue yet.
  static bool is_plain_product(const Node& node);

  auto identity() const { return std::tie(parameters_.epilogue); }

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

  const Operator* with_epilogue(Graph& graph, const Node& node,
                                const PointwiseProgram& epilogue) const override;

 private:
  MatMulParameters parameters_;
};

/// The shape of the product of two stacks of matrices.
Dims matrix_product_shape(const Dims& left, const Dims& right);

/// The shape rule of ONNX's MatMul, in which a vector counts as a matrix.
void infer_matrix_product(Inference& rule);

/// How to pack that operand.
PackParameters packing_of(const TensorHandle& operand, Emitter& emit);

/// A stack of matrices, stored as the right operand of a product.
TensorHandle pack_matrices(Emitter& emit, const TensorHandle& matrices);

struct MatrixOperands {
  TensorHandle left;
  TensorHandle right;
  Handle<Layout> product;
};

/// The first two inputs of such a node, and its output's shape, each with two axes at least.
MatrixOperands as_matrices(const Conversion& node, Emitter& emit);

}  // namespace headrace
