#pragma once

#include <optional>

#include "cpu/attention/attention.h"

// What the files of `AttentionKernel` share.

namespace headrace::cpu {

/// Which mask a task has last found visible keys for. Most heads share theirs with the next.
struct AttentionKernel::Mask {
  const std::int64_t* positions = nullptr;
  std::optional<LoopNest::Offsets> operand_offsets{};

  bool operator==(const Mask&) const = default;
};

/// The memory of a task, or with a split context, of a head.
struct AttentionKernel::Scratch {
  /// For each row block of that mask, once it is known.
  std::optional<Range>* visible_keys;
  Mask* mask;

  std::byte* keys;
  std::byte* values;
  Tile queries;
  Tile scores;

  /// Of each row's sum of weights.
  float* reciprocals;

  /// Blocks that follow each other: the total, and then a group's or with a split context each
  /// pass's.
  Tile sums;

  std::byte* products;
};

struct AttentionKernel::Head {
  const HeadPlan& plan;

  /// With no rows chosen yet.
  QueryBlock queries;

  /// The bytes from where its rows are in the capacity to where they are packed.
  std::int64_t query_shift;
  std::int64_t result_shift;

  /// Where they lie in the inputs, and as they are prepared.
  HeadMemory given_keys;
  HeadMemory given_values;
  HeadMemory keys;
  HeadMemory values;

  bool may_skip;

  /// Once it is needed. It is not finite if a key or a value is not.
  std::optional<float> longest_key{};

  QueryBlock block(std::int64_t index) const {
    QueryBlock block = queries;
    block.rows = plan.row_blocks[index];
    return block;
  }
};

}  // namespace headrace::cpu
