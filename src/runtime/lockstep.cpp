#include "runtime/lockstep.h"

#include <algorithm>

#include "base/scope_exit.h"

namespace headrace {
namespace {

/// The order of a program's steps is one that a single thread can run them in, so a call needs none
/// of those that map its lanes and signal between them.
bool only_serves_lanes(const StepDetails& step) {
  return step.origin == nullptr && step.kernel.has_effect;
}

}  // namespace

void Lockstep::run(std::span<Member> members) {
  while (!members.empty()) {
    const Program* program = &members.front().executor->program();
    const auto others = std::partition(members.begin(), members.end(), [&](const Member& member) {
      return &member.executor->program() == program;
    });

    run_one_program({members.begin(), others});
    members = {others, members.end()};
  }
}

void Lockstep::run_one_program(std::span<Member> members) {
  const ScopeExit ending([&] {
    for (const Member& member : members) {
      member.executor->leave();
    }
  });

  std::vector<Progress> progress(members.size());
  for_each(members.size(), [&](std::size_t index) {
    const Member& member = members[index];
    Executor& executor = *member.executor;

    as_part_of(member.call, [&] {
      executor.enclosure_ = member.enclosure;
      executor.prepare(member.inputs, member.outputs, member.call);
      executor.enter(member.inputs, member.outputs);
    });
    progress[index] = {&member, executor.plan_->steps()};
  });

  const StageProgram& stage = members.front().executor->program().stage(Stage::run);
  std::vector<KernelContext> contexts;

  for (const Step& step : stage.steps) {
    if (stage.details[step.index].kernel.run_together != nullptr) {
      advance(progress, step.index);
      meet(progress, step, contexts);
    }
  }
  advance(progress, stage.steps.size());

  for (const Member& member : members) {
    as_part_of(member.call, [&] { member.executor->collect_dynamic_outputs(member.outputs); });
  }
}

void Lockstep::advance(std::span<Progress> members, std::size_t end) const {
  const auto is_behind = [&](const Progress& progress) {
    return !progress.steps.empty() && progress.steps.front().index < end;
  };

  if (std::ranges::any_of(members, is_behind)) {
    for_each(members.size(), [&](std::size_t index) {
      as_part_of(members[index].member->call, [&] { advance(members[index], end); });
    });
  }
}

void Lockstep::advance(Progress& progress, std::size_t end) {
  auto& [member, steps] = progress;
  const std::vector<StepDetails>& details = member->executor->program().stage(Stage::run).details;

  while (!steps.empty() && steps.front().index < end) {
    const StepDetails& first = details[steps.front().index];
    const auto next = std::find_if(steps.begin() + 1, steps.end(), [&](const Step& step) {
      const StepDetails& other = details[step.index];
      return step.index >= end || other.lane != first.lane ||
             only_serves_lanes(other) != only_serves_lanes(first);
    });

    if (!only_serves_lanes(first)) {
      member->executor->frame_.run({steps.begin(), next}, member->call, first.lane);
    }
    steps = {next, steps.end()};
  }
}

void Lockstep::meet(std::span<Progress> members, const Step& step,
                    std::vector<KernelContext>& contexts) {
  const auto has_step = [&](const Progress& progress) {
    return !progress.steps.empty() && progress.steps.front().index == step.index;
  };

  contexts.clear();
  for (const Progress& progress : members) {
    if (has_step(progress)) {
      contexts.push_back(
          progress.member->executor->frame_.context_for(step, progress.member->call));
    }
  }

  // A lone call takes the step with its next ones.
  if (contexts.size() < 2) {
    return;
  }

  const Member& any = *members.front().member;
  const StepDetails& details = any.executor->program().stage(Stage::run).details[step.index];
  any.call.interruption->check();

  try {
    details.kernel.run_together(contexts, *this);
  } catch (const Error&) {
    // Each call now takes the step by itself, which shows whose fault it was. No step has an
    // effect.
    if (any.call.interruption->is_stopped()) {
      throw;
    }
    return;
  }

  for (Progress& progress : members) {
    if (has_step(progress)) {
      progress.member->executor->frame_.pass(step);
      progress.steps = progress.steps.subspan(1);
    }
  }
}

}  // namespace headrace
