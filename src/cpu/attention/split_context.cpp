#include "cpu/attention/attention_parts.h"

// A decoder's step has one block of rows for each head, and often too few heads to go round. Then
// the threads share each head's keys instead, a pass at a time. The passes' sums are added in the
// order that one thread would add them in, so the bits are the same.

namespace headrace::cpu {

bool AttentionKernel::should_split_context(int threads) const {
  // Each of the three rounds costs a meeting of the threads.
  constexpr std::int64_t least_passes = 3;

  const std::int64_t heads = heads_.count();
  return heads % threads != 0 && heads < 4 * std::int64_t{threads} && ragged_.samples == 0 &&
         full_head_.row_blocks.count() == 1 && !may_skip(full_head_) &&
         full_head_.keys.is_read_in_place() && full_head_.values.is_read_in_place() &&
         full_head_.keys.columns() >= least_passes * AttentionOperand::pass_depth;
}

void AttentionKernel::attend_to_split_context(const Arguments& arguments) const {
  const Launch& launch = arguments.launch;
  const Partition passes(full_head_.keys.columns(), AttentionOperand::pass_depth);
  const Range all_keys{0, passes.total()};
  const Extent sums{block_rows_, full_head_.values.columns()};

  const auto with_head = [&](std::int64_t index, const auto& action) {
    const Scratch scratch = scratch_in(launch.workspace + index * slot_bytes());
    const Head head = prepare_head(arguments, full_head_, nullptr, index, scratch);
    action(head, head.block(0), scratch);
  };

  // The work's items are the passes of all heads.
  const auto share_passes = [&](const auto& action) {
    work_.run([&](Range items, int /*slot*/) {
      for (std::int64_t first = items.first; first < items.end();) {
        const std::int64_t pass = first % passes.count();
        const Range some{pass, std::min(passes.count() - pass, items.end() - first)};
        with_head(first / passes.count(), [&](const auto&... parts) { action(some, parts...); });
        first += some.count;
      }
    });
  };

  for (std::int64_t index = 0; index < heads_.count(); ++index) {
    with_head(index, [&](const auto&... parts) { scale_queries(launch, parts...); });
  }

  share_passes([&](Range some, const Head& head, const QueryBlock& block, const Scratch& scratch) {
    score(launch, head, block,
          Range::between(passes[some.first].first, passes[some.end() - 1].end()), scratch);
  });

  parallel_for(heads_.count(), work_.threads(), [&](std::int64_t index, int /*slot*/) {
    with_head(index, [&](const Head& /*head*/, const QueryBlock& block, const Scratch& scratch) {
      weigh(launch, block, all_keys, scratch);
      clear_empty_rows(block.rows.count, all_keys, scratch);
    });
  });

  share_passes(
      [&](Range some, const Head& head, const QueryBlock& /*block*/, const Scratch& scratch) {
        for (std::int64_t pass = some.first; pass < some.end(); ++pass) {
          full_head_.values.multiply({sums.rows, passes[pass], {0, sums.columns}}, scratch.scores,
                                     head.values, scratch.sums.from(pass * sums.rows, 0), nullptr);
        }
      });

  for (std::int64_t index = 0; index < heads_.count(); ++index) {
    with_head(index, [&](const Head& head, const QueryBlock& block, const Scratch& scratch) {
      for (std::int64_t pass = 0; pass < passes.count(); ++pass) {
        if (pass % group_passes > 0) {
          add_sums(sums.rows, pass, pass - pass % group_passes, scratch);
        }
      }
      for (std::int64_t pass = group_passes; pass < passes.count(); pass += group_passes) {
        add_sums(sums.rows, pass, 0, scratch);
      }
      finish(launch, head, block, all_keys, scratch);
    });
  }
}

}  // namespace headrace::cpu
