#pragma once

#include "lowering/lower.h"

namespace headrace {

/// Follows the lowering of a model, for summaries and drawings. The calls nest as the programs do:
/// a loop's body is lowered between the two calls for its node. A closure has no calls of its
/// own, and is found among the `closure_calls` of the program that ends.
class LoweringListener {
 public:
  virtual void begin_program(const GraphPart& /*part*/) {}

  virtual void end_program(const GraphPart& /*part*/, const Program& /*program*/) {}

  /// Work on weights may be lowered again, in each nested program that needs it.
  virtual void begin_node(const Node& /*node*/) {}

  /// Between the two, for a node that the host computes at each call in place of another device.
  virtual void leave_on_host(const Node& /*node*/) {}

  /// `stage` is the one that computes its results.
  virtual void end_node(const Node& /*node*/, Stage /*stage*/) {}

 protected:
  ~LoweringListener() = default;
};

}  // namespace headrace
