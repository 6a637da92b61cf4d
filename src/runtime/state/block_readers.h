#pragma once

#include <span>
#include <utility>
#include <vector>

#include "runtime/plans/shape_plan.h"
#include "runtime/state/variable_memory.h"

namespace headrace {

/// The variables of one call that keep some positions in blocks, and who may read them there.
class BlockReaders {
 public:
  void clear() { variables_.clear(); }

  /// `input` is the program's input that the variable is. It has made room to grow.
  void add(std::size_t input, VariableMemory& memory) { variables_.push_back({input, &memory}); }

  /// Unshares each one that a step of the plan would read without looking for its blocks.
  void unshare_for(const ShapePlan& plan);

  /// The variable that has its first position at that address, if it has blocks. Else null.
  VariableMemory* find(const std::byte* address) const;

 private:
  struct Variable {
    std::size_t input;
    VariableMemory* memory;
  };

  void find_buffers(const ShapePlan& plan);

  std::vector<Variable> variables_;

  /// The buffers of the plan that are those variables, by their offsets in the frame.
  std::vector<std::pair<std::uint32_t, const Variable*>> buffers_;
};

}  // namespace headrace
