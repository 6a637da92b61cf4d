#pragma once

#include "base/hash.h"
#include "headrace/summary.h"
#include "lowering/listener.h"

namespace headrace {

/// Fills in a summary's rewritten operators, fusions, kernels and regions.
class Summarizer final : public LoweringListener {
 public:
  /// Passes all that it is told on to `next`, unless that is null.
  Summarizer(Summary& summary, LoweringListener* next);

  void begin_program(const Region& region) override;
  void end_program(const Region& region, const Program& program) override;
  void begin_node(const Node& node) override;
  void leave_on_host(const Node& node) override;
  void end_node(const Node& node, Stage stage) override;

 private:
  Summary& summary_;
  LoweringListener* next_;
  FlatSet<const Node*> counted_;
};

}  // namespace headrace
