#include "runtime/shape_plan.h"

#include <algorithm>

#include "base/elements.h"
#include "base/errors.h"
#include "base/memory.h"

namespace headrace {
namespace {

/// Strides that make no difference must not make different plans.
bool strides_matter(const ProgramInput& input, const Tensor& tensor) {
  return input.is_extended || (!input.is_key && !tensor.is_contiguous());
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

std::vector<bool> find_active_steps(const Program& program, std::span<const CallOutput> outputs) {
  const StageProgram& stage = program.stage(Stage::run);
  const bool wants_all = std::ranges::all_of(outputs, &CallOutput::requested);
  std::vector<bool> active(stage.steps.size(), wants_all);
  if (wants_all) {
    return active;
  }

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const std::optional<std::uint32_t>& step = program.outputs[position].final_step;
    if (outputs[position].requested && step) {
      active[*step] = true;
    }
  }

  for (std::size_t index = active.size(); index-- > 0;) {
    if (active[index] || stage.details[index].is_required) {
      active[index] = true;
      for (const std::uint32_t predecessor : stage.details[index].predecessors) {
        active[predecessor] = true;
      }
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

/// The size that the cut inputs share, apart from those that are broadcast.
std::optional<std::int64_t> find_extent(const SliceRule& rule, std::span<const Tensor> inputs) {
  std::int64_t extent = 1;
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const std::optional<std::size_t> axis = rule.input_axes[position];
    const std::int64_t size = axis ? inputs[position].shape()[*axis] : 1;
    if (size != 1 && extent != 1 && size != extent) {
      return std::nullopt;
    }
    extent = size == 1 ? extent : size;
  }
  return extent;
}

std::optional<SlicePlan> plan_slices(const Program& program, const Frames& frames,
                                     const MemoryPlan& memory, std::span<const Tensor> inputs,
                                     std::span<const CallOutput> outputs) {
  const SliceRule& rule = *program.slicing;
  const std::optional<std::int64_t> extent = find_extent(rule, inputs);
  if (!extent) {
    return std::nullopt;
  }

  // Each slice must be able to write its part of every output in place.
  std::size_t output_bytes = 0;
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program.outputs[position];
    if (!outputs[position].requested) {
      continue;
    }
    if (output.is_dynamic || output.extends_input) {
      return std::nullopt;
    }

    const auto& layout = frames.at<Layout>(output.slot);
    const auto* cut = layout.shape.begin() + rule.output_axes[position];
    if (*cut != *extent ||
        std::any_of(layout.shape.begin(), cut, [](auto size) { return size != 1; })) {
      return std::nullopt;
    }
    output_bytes += layout.byte_count();
  }

  // With no intermediate value, there is nothing to keep in the cache.
  const std::size_t held_bytes =
      memory.total_bytes() == 0 ? 0 : memory.total_bytes() + output_bytes;
  return choose_slices(rule, {*extent, static_cast<std::int64_t>(held_bytes),
                              static_cast<std::int64_t>(memory.written_bytes + output_bytes)});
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

ShapePlan::ShapePlan(const Program& program, const Frames& loaded, PlanKey key,
                     std::span<const Tensor> inputs, std::span<const CallOutput> outputs)
    : key_(std::move(key)), frame_(program, Stage::shape, loaded) {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (!program.inputs[position].whole) {
      set_input(program.inputs[position], inputs[position], frame_.frames());
    }
  }
  frame_.create_outputs();
  frame_.run();

  const std::vector<bool> active = find_active_steps(program, outputs);
  steps_ = program.stage(Stage::run).steps;
  if (std::find(active.begin(), active.end(), false) != active.end()) {
    std::ranges::copy_if(steps_, std::back_inserter(chosen_steps_),
                         [&](const Step& step) { return active[step.index]; });
    steps_ = chosen_steps_;
  }

  if (program.lanes) {
    segments_ = find_segments(program.stage(Stage::run), steps_.subspan(1));
  }
  memory_ = plan_memory(program, frame_.frames(), active);
  if (program.slicing) {
    slices_ = plan_slices(program, frame_.frames(), memory_, inputs, outputs);
  }

  held_bytes_ = sizeof(*this) + frame_.held_bytes() + std::span(key_).size_bytes() +
                std::span(chosen_steps_).size_bytes() + std::span(segments_).size_bytes() +
                std::span(memory_.placements).size_bytes();
}

}  // namespace headrace
