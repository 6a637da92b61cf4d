#pragma once

#include "base/hash.h"
#include "headrace/summary.h"
#include "lowering/listener.h"

namespace headrace {

/// Fills in a summary's rewritten operators, fusions, kernels and regions.
class Summarizer final : public LoweringListener {
 public:
  explicit Summarizer(Summary& summary);

  void end_program(const GraphPart& part, const Program& program) override;
  void leave_on_host(const Node& node) override;
  void end_node(const Node& node, Stage stage) override;

 private:
  Summary& summary_;
  FlatSet<const Node*> counted_;
};

}  // namespace headrace
