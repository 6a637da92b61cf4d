#include "api/inspection/summarizer.h"

#include "graph/import.h"
#include "lowering/origins.h"

namespace headrace {
namespace {

void count_kernels(const Program& program, Summary& summary, bool is_closure = false) {
  for (std::size_t index = 0; index < stage_count; ++index) {
    Summary::Stage& stage = summary.stages[index];
    Summary::Counts& counts = is_closure ? stage.kernels_in_slices : stage.kernels;

    for (const StepDetails& step : program.stages[index].details) {
      ++counts[std::string(step.kernel.name)];
    }
  }

  for (const ClosureCall& call : program.closure_calls) {
    count_kernels(*call.program, summary, /*is_closure=*/true);
  }
}

}  // namespace

Summarizer::Summarizer(Summary& summary) : summary_(summary) {
  summary.stages = {{"load"}, {"shape"}, {"run"}};
}

void Summarizer::end_program(const GraphPart& /*part*/, const Program& program) {
  count_kernels(program, summary_);

  // A region within a batch is among these too, for calls whose batch is not cut.
  for (const ClosureCall& sliced : program.closure_calls) {
    Summary::Region& added =
        summary_.regions.emplace_back(Summary::Region{std::string(sliced.kind)});
    std::ranges::transform(sliced.members, std::back_inserter(added.nodes),
                           &NodeLayouts<Slot>::name);
  }

  // The outermost program is the last to end.
  summary_.lane_kernels.assign(program.stage(Stage::run).lane_count, 0);
  for (const StepDetails& step : program.stage(Stage::run).details) {
    ++summary_.lane_kernels[step.lane];
  }
}

void Summarizer::leave_on_host(const Node& node) {
  if (!node.is_shadow() && !counted_.contains(&node)) {
    ++summary_.host_operators[origin_of_steps(node)->operator_type];
  }
}

void Summarizer::end_node(const Node& node, Stage stage) {
  if (!node.is_shadow() && counted_.insert(&node).second) {
    const Operator& op = *node.op;
    const std::string domain = op.domain == internal_domain ? "" : op.domain;
    ++summary_.rewritten_operators[qualified_type({.domain = domain, .type = op.type})];

    // Before the run stage, several origins only say that duplicates were merged.
    if (stage == Stage::run && node.origins.size() > 1) {
      const std::shared_ptr<const StepOrigin> origin = origin_of_steps(node);
      Summary::Fusion fusion{node.op->type};
      std::ranges::transform(origin->nodes, std::back_inserter(fusion.source_types),
                             &NodeName::type);

      if (fusion.source_types.size() > 1) {
        ++summary_.fusions[fusion];
      }
    }
  }
}

}  // namespace headrace
