#pragma once

#include <cstdint>

#include "cpu/gemm/formats/floats.h"
#include "cpu/gemm/macro_kernel.h"
#include "cpu/unpacked/microkernels/gemv.h"
#include "runtime/state/variable_memory.h"

namespace headrace::cpu {

/// Where a head's keys or its values lie.
struct HeadMemory {
  const std::byte* start = nullptr;

  /// Unless null, a cache that has the first keys in blocks.
  const VariableMemory* cache = nullptr;

  /// What is read after it, for prefetching.
  const std::byte* next = start;

  /// As that of `VariableMemory`.
  template <class Visitor>
  void for_each_part(Range keys, const Visitor& visit) const {
    if (cache == nullptr) {
      visit(keys, start);
    } else {
      cache->for_each_part(start, keys, visit);
    }
  }
};

/// The keys or the values of a head, as the right operand of a product. For many rows they are
/// packed first. For a few, as in a decoder's step, they are read where they lie. Either way a row
/// of the product has the same bits. Those that are to be rounded are always packed.
class AttentionOperand {
 public:
  /// A sum is made in passes of this many terms, at fixed positions. So its rounding does not add
  /// up, threads can share it, and no pass reads from two blocks of a cache.
  static constexpr std::int64_t pass_depth = VariableMemory::block_multiple;

  /// A matrix with a row for each key.
  struct Storage {
    DataType dtype = DataType::float32;

    /// In bytes.
    std::int64_t key_stride = 0;
    std::int64_t column_stride = 0;

    /// Whether the keys are the product's columns, as for the scores, and not its depth.
    bool is_transposed = false;
  };

  /// Some of a product. Ranges begin at multiples of `simd::most_panel_columns`, and end at one or
  /// with the operand. Steps that are left out change no bit, if their terms are zero.
  struct Part {
    std::int64_t rows;
    Range depth;
    Range columns;

    /// Only for the whole depth of an operand that is packed.
    simd::PostOps post_ops{};
  };

  AttentionOperand() = default;

  /// `extent` is the stored matrix's. `rows` is how many it will multiply.
  AttentionOperand(Extent extent, const Storage& storage, std::int64_t rows, DataType operands);

  /// One that differs only in its number of keys.
  AttentionOperand resized(std::int64_t keys, std::int64_t rows) const {
    return {{keys, extent_.columns}, storage_, rows, operands_};
  }

  const Panels& panels() const { return kernel_.format().panels(); }

  std::int64_t depth() const { return panels().depth(); }

  std::int64_t columns() const { return panels().columns().total(); }

  bool is_read_in_place() const { return in_place_ != nullptr; }

  /// What `prepare` needs.
  std::int64_t packed_bytes() const { return is_read_in_place() ? 0 : panels().byte_count(); }

  /// What the next three need, for so many rows.
  std::int64_t scratch_bytes(std::int64_t rows) const;

  /// Readies the matrix, and returns what `multiply` takes for it.
  HeadMemory prepare(const HeadMemory& head, std::byte* packed, std::byte* scratch) const;

  /// Both tiles have dense rows, and begin where those of the whole product would.
  void multiply(const Part& part, const ConstTile& left, const HeadMemory& prepared,
                const Tile& result, std::byte* scratch) const;

  /// The largest Euclidean length of a key's row. It is not finite if any element is not.
  float longest_row(const HeadMemory& head, std::byte* scratch) const;

 private:
  ConstTile stored_at(const std::byte* start) const {
    return {start, storage_.key_stride, storage_.column_stride};
  }

  /// Calls `visit(keys, matrix)` for ranges that cover the keys, with a float32 matrix that has
  /// those rows.
  template <class Visitor>
  void for_each_part(const HeadMemory& head, std::byte* scratch, const Visitor& visit) const;

  void multiply_in_place(const Part& part, const ConstTile& left, const HeadMemory& head,
                         const Tile& result, bool accumulates) const;

  Range panels_of(Range columns) const;

  MacroKernel<FloatGemmFormat> kernel_{FloatGemmFormat(Panels(0, 0))};
  Extent extent_;
  Storage storage_;
  DataType operands_ = DataType::float32;

  /// Null for float32.
  TileRoutine widen_ = nullptr;

  /// Null if the operand is packed.
  void (*in_place_)(const simd::Gemv& product) = nullptr;
  std::int64_t line_stride_ = 0;
};

}  // namespace headrace::cpu
