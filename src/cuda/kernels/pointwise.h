#pragma once

#include "cuda/stream.h"

namespace headrace::cuda {

/// All of a `BoundProgram` but its inputs' addresses. The inputs have the shape of the result.
BoundProgram prepare_program(const PointwiseProgram& program, std::span<const Layout> inputs);

/// A kernel's epilogue, whose operands are the last of that kernel's inputs.
class Epilogue {
 public:
  /// `shape` is that of the values that it works on.
  Epilogue(const PointwiseProgram& program, const Operands& operands, const Shape& shape);

  /// Each input of the program, broadcast to that shape.
  static std::vector<Layout> inputs_of(const PointwiseProgram& program, const Operands& operands,
                                       const Shape& shape);

  explicit Epilogue(const BoundProgram& prepared) : prepared_(prepared) {}

  bool is_empty() const { return prepared_.instruction_count == 0; }

  BoundProgram bind(const Launch& launch) const;

 private:
  BoundProgram prepared_;
};

/// Copies a tensor with any strides to a dense one of the same shape, and casts it.
class DenseCopy {
 public:
  DenseCopy(const Layout& source, DataType dtype);

  std::size_t byte_count() const { return count_ * function_.output.size; }

  void launch(const std::byte* source, std::byte* destination, GpuStream& stream) const;

 private:
  ApplyProgram function_;
  std::int64_t count_;
};

/// Copies a tensor to one of the same shape and type. Both have any strides.
class StridedCopy {
 public:
  StridedCopy(const Layout& source, const Strides& destination);

  void launch(const std::byte* source, std::byte* destination, GpuStream& stream) const;

 private:
  CopyElements function_;
  std::int64_t count_;
};

}  // namespace headrace::cuda
