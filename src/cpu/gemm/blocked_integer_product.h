#pragma once

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/microkernels/integer_multiply.h"
#include "cpu/gemm/pack_integers.h"
#include "cpu/gemm/product_tasks.h"

namespace headrace::cpu {

/// Rows of bytes times packed matrices, into a kernel's output: the loops of integer matmul and
/// convolution. A task prepares its block of rows, and then takes a panel at a time through all of
/// the depth.
class BlockedIntegerProduct {
 public:
  /// Both primitives' inputs begin with these.
  enum Operand : std::uint8_t { left, right, left_zero_points, right_zero_points };

  struct Task : ProductTasks::Task {
    const Launch& launch;
    std::int32_t* prepared;

    /// Room for the bytes of one row.
    std::uint8_t* scratch;
  };

  struct Weights {
    const std::int32_t* packed;

    /// One row.
    ConstTile zero_points;

    /// May be null.
    const std::int32_t* bias = nullptr;
  };

  BlockedIntegerProduct(const ProductSizes& sizes, const PointwiseProgram& epilogue,
                        const Operands& operands, const simd::IntegerMultiplier& multiplier);

  const IntegerPanels& panels() const { return panels_; }

  std::size_t workspace_bytes() const { return tasks_.threads() * slot_bytes(); }

  /// Calls `work(task)` for each task.
  template <class Work>
  void run(const Launch& launch, const Work& work) const {
    tasks_.run([&](const ProductTasks::Task& task, int slot) {
      std::byte* start = launch.workspace + slot * slot_bytes();
      work(Task{task, launch, reinterpret_cast<std::int32_t*>(start),
                reinterpret_cast<std::uint8_t*>(start + prepared_bytes())});
    });
  }

  /// Copies a row, which counts from the task's first.
  void set_row(const Task& task, std::int64_t row, const std::uint8_t* bytes,
               std::uint8_t zero_point) const {
    multiplier_->prepare_row({bytes, panels_.depth, zero_point, left_is_signed_},
                             task.prepared + row * row_words_);
  }

  /// Follows `set_row` for each of the task's rows.
  void multiply(const Task& task, std::int64_t group, const Weights& weights) const;

 private:
  std::int64_t prepared_bytes() const;
  std::int64_t slot_bytes() const;

  const simd::IntegerMultiplier* multiplier_;
  bool left_is_signed_;
  bool right_is_signed_;
  bool gives_floats_;
  IntegerPanels panels_;
  std::int64_t row_words_;
  std::int64_t result_stride_;
  Epilogue epilogue_;
  ProductTasks tasks_;
};

}  // namespace headrace::cpu
