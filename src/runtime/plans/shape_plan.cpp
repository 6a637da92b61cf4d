#include "runtime/plans/shape_plan.h"

#include <algorithm>

#include "base/elements.h"
#include "base/errors.h"
#include "base/memory.h"

namespace headrace {
namespace {

/// Strides that make no difference must not make different plans.
bool strides_matter(const ProgramInput& input, const Tensor& tensor) {
  const bool is_copied = input.is_key || (input.place == Place::device && tensor.is_on_host());
  return input.is_extended || (!is_copied && !tensor.is_contiguous());
}

void set_input(const ProgramInput& input, const Tensor& tensor, const Frames& frames) {
  auto& layout = frames.at<Layout>(input.layout);
  layout = Layout::dense(tensor.dtype(), input.is_scalar ? Shape() : tensor.shape());

  if (strides_matter(input, tensor)) {
    layout.strides = tensor.strides();
  }

  if (input.is_key) {
    auto& buffer = frames.at<Buffer>(input.buffer);
    buffer = Buffer::owning(allocate_heap(layout.byte_count()), layout.byte_count());
    copy_elements(tensor, buffer.address);
  }
}

std::vector<bool> find_active_steps(const Program& program, const Frames& frames,
                                    std::span<const CallOutput> outputs) {
  const StageProgram& stage = program.stage(Stage::run);
  const bool needs_all =
      program.closure_calls.empty() && std::ranges::all_of(outputs, &CallOutput::requested);
  std::vector<bool> active(stage.steps.size(), needs_all);
  if (needs_all) {
    return active;
  }

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const std::optional<std::uint32_t>& step = program.outputs[position].final_step;
    if (outputs[position].requested && step) {
      active[*step] = true;
    }
  }

  for (std::size_t index = active.size(); index-- > 0;) {
    const StepDetails& step = stage.details[index];
    if (!active[index] && !step.is_required) {
      continue;
    }

    active[index] = true;
    if (step.choice && frames.at<bool>(step.choice->takes_closure)) {
      active[step.choice->calling_step] = true;
      continue;
    }
    for (const std::uint32_t predecessor : step.predecessors) {
      active[predecessor] = true;
    }
  }
  return active;
}

std::vector<Segment> find_segments(const StageProgram& stage, std::span<const Step> steps) {
  std::vector<Segment> segments;
  for (const Step& step : steps) {
    const std::size_t lane = stage.details[step.index].lane;
    if (segments.empty() || segments.back().lane != lane) {
      segments.push_back({lane, {&step, 1}});
    } else {
      segments.back().steps = {segments.back().steps.data(), &step + 1};
    }
  }
  return segments;
}

}  // namespace

void write_plan_key(const Program& program, std::span<const Tensor> inputs,
                    std::span<const CallOutput> outputs, PlanKey& key) {
  key.clear();

  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const Tensor& tensor = inputs[position];
    if (program.inputs[position].whole) {
      continue;
    }
    if (!tensor.is_array()) {
      fail<InputError>("a sequence or an absent value came where a tensor is needed");
    }

    const bool is_strided = strides_matter(program.inputs[position], tensor);

    key.push_back(std::ssize(tensor.shape()) * 2 + (is_strided ? 1 : 0));
    key.insert(key.end(), tensor.shape().begin(), tensor.shape().end());
    if (is_strided) {
      key.insert(key.end(), tensor.strides().begin(), tensor.strides().end());
    }

    if (program.inputs[position].is_key) {
      const std::size_t start = key.size();
      const std::size_t bytes = tensor.element_count() * size_of(tensor.dtype());
      key.resize(start + round_up(bytes, sizeof(std::int64_t)) / sizeof(std::int64_t));
      copy_elements(tensor, reinterpret_cast<std::byte*>(key.data() + start));
    }
  }

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (!outputs[position].requested) {
      key.push_back(static_cast<std::int64_t>(position));
    }
  }
}

ShapePlan::ShapePlan(const Program& program, const Frames& earlier, PlanKey key,
                     std::span<const Tensor> inputs, std::span<const CallOutput> outputs)
    : program_(program), key_(std::move(key)), frame_(program, Stage::shape, earlier) {
  frame_.capture(earlier);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (!program.inputs[position].whole) {
      set_input(program.inputs[position], inputs[position], frame_.frames());
    }
  }

  frame_.create_outputs();
  frame_.run();

  const StageProgram& stage = program_.stage(Stage::run);
  const std::vector<bool> active = find_active_steps(program_, frame_.frames(), outputs);

  for (const ClosureCall& call : program_.closure_calls) {
    if (active[call.step]) {
      plan_closure(call, active);
    }
  }
  memory_ = plan_memory(program_, frame_.frames(), active);

  const auto has_work = [&](const Step& step) {
    return active[step.index] && !memory_.is_idle[step.index];
  };
  steps_.reserve(std::ranges::count_if(stage.steps, has_work));
  std::ranges::copy_if(stage.steps, std::back_inserter(steps_), has_work);

  if (program_.lanes) {
    segments_ = find_segments(stage, steps().subspan(1));
  }

  held_bytes_ = sizeof(*this) + frame_.held_bytes() + std::span(key_).size_bytes() +
                std::span(steps_).size_bytes() + std::span(segments_).size_bytes() +
                std::span(memory_.placements).size_bytes();
}

void ShapePlan::plan_closure(const ClosureCall& call, const std::vector<bool>& active_steps) {
  const Frames& frames = frame_.frames();
  auto& plans = frames.at<ClosurePlans>(program_.input_of(call.step, 0));

  for (auto& [inputs, outputs, plan] : plans.variants) {
    // Any further outputs are for the kernel that runs the closure.
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      outputs[index].requested = call.outputs[index].is_needed(active_steps);
    }
    plan = std::make_shared<const ShapePlan>(*call.program, frames, PlanKey(), inputs, outputs);
    plans.arena_bytes =
        std::max(plans.arena_bytes, round_up(plan->memory().total_bytes(), buffer_alignment));
  }

  frames.at<Layout>(program_.buffers[call.workspace].layout) = Layout::dense(
      DataType::uint8, {plans.arena_count, static_cast<std::int64_t>(plans.arena_bytes)});
}

}  // namespace headrace
