#include "lowering/flatten.h"

#include "base/memory.h"
#include "lowering/liveness.h"
#include "lowering/schedule.h"

namespace headrace {
namespace {

using Home = ProgramBuffer::Home;

template <Place Where>
void allocate_buffer(const KernelContext& context) {
  const std::size_t bytes = context.input<Layout>(1).byte_count();
  const Device& device = *context.input<const Device*>(0);
  context.output<Buffer>(0) = Buffer::owning(device.allocate(bytes, Where), bytes);
}

void discard_buffer(const KernelContext& context) {
  context.output<Buffer>(0) = {};
}

class Flattener {
 public:
  Flattener(ExecGraph& graph, const Device& device, int threads)
      : graph_(graph),
        device_(graph.constant(&device).id),
        schedule_(schedule_run_stage(graph, device, threads)),
        is_live_(find_live_kernels(graph)),
        slots_(graph.values().size()),
        buffer_indices_(graph.values().size()),
        step_indices_(graph.nodes().size()),
        readers_left_(graph.values().size()) {}

  Program flatten() {
    count_readers();
    add_inputs();

    for (KernelId id = 0; id < graph_.nodes().size(); ++id) {
      if (is_live_[id] && graph_.nodes()[id].stage != Stage::run) {
        add_kernel(id);
      }
    }
    for (const KernelId id : schedule_.order) {
      add_kernel(id);
    }

    if (schedule_.lanes) {
      program_.lanes = slot_of(*schedule_.lanes);
      program_.stream_count = schedule_.stream_count;
      stage_program(Stage::run).lane_count = schedule_.lane_count;
    }

    add_releases();
    add_outputs();
    return std::move(program_);
  }

 private:
  StageProgram& stage_program(Stage stage) { return program_.stages[index_of(stage)]; }

  /// A value gets its slot when it is first mentioned, so a constant that nothing reads gets none.
  Slot slot_of(ValueId id) {
    if (!slots_[id]) {
      ExecGraph::Value& value = graph_.values()[id];
      StageProgram& stage = stage_program(value.stage);

      slots_[id] = Slot{static_cast<std::uint32_t>(stage.frame_bytes), value.stage};
      stage.values.push_back({slots_[id]->offset, value.type});
      stage.frame_bytes += round_up(value.type->size, value_alignment);

      if (value.stage == Stage::run && value.type == &value_type_of<Tensor>) {
        program_.dynamic_values.push_back(*slots_[id]);
      }
      if (value.hand_over) {
        program_.constants.push_back({*slots_[id], std::move(value.hand_over)});
      }
    }
    return *slots_[id];
  }

  Step make_step(Stage stage, const Kernel& kernel, const std::vector<ValueId>& inputs,
                 const std::vector<ValueId>& outputs) {
    StageProgram& program = stage_program(stage);
    const Step step{.run = kernel.run,
                    .first_slot = static_cast<std::uint32_t>(program.slots.size()),
                    .input_count = static_cast<std::uint32_t>(inputs.size()),
                    .output_count = static_cast<std::uint32_t>(outputs.size()),
                    .index = static_cast<std::uint32_t>(program.steps.size())};

    for (const auto* values : {&inputs, &outputs}) {
      for (const ValueId value : *values) {
        program.slots.push_back(slot_of(value));
      }
    }
    program.most_slots_per_step =
        std::max(program.most_slots_per_step, inputs.size() + outputs.size());
    return step;
  }

  std::uint32_t add_step(Stage stage, StepDetails details, const std::vector<ValueId>& inputs,
                         const std::vector<ValueId>& outputs) {
    const Step step = make_step(stage, details.kernel, inputs, outputs);
    stage_program(stage).steps.push_back(step);
    stage_program(stage).details.push_back(std::move(details));
    return step.index;
  }

  void add_inputs() {
    for (const ExecGraph::Input& input : graph_.inputs()) {
      if (input.whole) {
        program_.inputs.push_back({.whole = slot_of(input.whole->id)});
        continue;
      }

      const bool is_key = graph_.stage_of(input.data.id) == Stage::shape;
      const auto position = static_cast<std::uint32_t>(program_.inputs.size());

      program_.inputs.push_back(
          {slot_of(input.layout.id), slot_of(input.data.id), is_key, input.is_scalar});
      if (!is_key) {
        add_buffer(input.data.id, {.home = Home::input, .position = position});
      }
    }
  }

  void add_buffer(ValueId value, ProgramBuffer buffer) {
    buffer.slot = slot_of(value);
    buffer.place = graph_.values()[value].place;
    buffer.lifetime = schedule_.lifetimes[value];
    buffer_indices_[value] = static_cast<std::uint32_t>(program_.buffers.size());
    program_.buffers.push_back(buffer);
  }

  void add_kernel(KernelId id) {
    const ExecGraph::Node& node = graph_.nodes()[id];
    provide_buffers(node);

    StepDetails details{.kernel = node.call.kernel,
                        .origin = node.origin,
                        .is_required = node.call.kernel.has_effect,
                        .lane = node.lane};
    for (const KernelId predecessor : predecessors_of(graph_, node)) {
      if (graph_.nodes()[predecessor].stage == node.stage) {
        details.predecessors.push_back(step_indices_[predecessor]);
      }
    }
    step_indices_[id] = add_step(node.stage, std::move(details), node.call.inputs, node.outputs);

    if (node.stage == Stage::run) {
      add_skippable_copies(node);
    }
    if (node.stage == Stage::load) {
      discard_spent_buffers(node);
    }
  }

  /// The memory plan provides the buffers of the run stage. Earlier stages allocate their own.
  void provide_buffers(const ExecGraph::Node& node) {
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const std::optional<Handle<Layout>>& size = node.call.results[index].size;

      if (size && node.stage == Stage::run) {
        const auto next_step = static_cast<std::uint32_t>(stage_program(Stage::run).steps.size());
        add_buffer(node.outputs[index], {.layout = slot_of(size->id), .writing_step = next_step});
      } else if (size) {
        const KernelFunction allocate = node.call.results[index].place == Place::device
                                            ? &allocate_buffer<Place::device>
                                            : &allocate_buffer<Place::host>;
        add_step(node.stage, {.kernel = {"allocate", allocate}, .origin = node.origin},
                 {device_, size->id}, {node.outputs[index]});
      }
    }
  }

  void add_skippable_copies(const ExecGraph::Node& node) {
    if (const auto& view = node.call.view) {
      program_.views.push_back({buffer_indices_[node.outputs.front()].value(),
                                buffer_indices_[view->source.id].value(),
                                slot_of(view->is_view.id)});
    }

    for (const KernelCall::Move& move : node.call.moves) {
      if (const std::optional<std::uint32_t> source = buffer_indices_[move.source.data.id]) {
        program_.moves.push_back({*source, slot_of(move.source.layout.id),
                                  buffer_indices_[node.outputs.front()].value(),
                                  slot_of(move.place.id)});
      }
    }
  }

  void count_readers() {
    for (KernelId id = 0; id < graph_.nodes().size(); ++id) {
      for (const ValueId input : graph_.nodes()[id].call.inputs) {
        readers_left_[input] += is_live_[id] ? 1 : 0;
      }
    }
    for (const ExecGraph::Release& release : graph_.releases()) {
      ++readers_left_[release.value];
    }
  }

  /// Frees a weight as soon as it is packed, so that loading never holds two copies of the model.
  /// Readers of later stages are never counted down, so what they read stays.
  void discard_spent_buffers(const ExecGraph::Node& node) {
    for (const ValueId input : node.call.inputs) {
      if (--readers_left_[input] == 0 && graph_.values()[input].type == &value_type_of<Buffer>) {
        add_step(Stage::load, {.kernel = {"discard", &discard_buffer}}, {}, {input});
      }
    }
  }

  void add_releases() {
    for (const ExecGraph::Release& release : graph_.releases()) {
      const KernelId producer = graph_.values()[release.value].producer.value();
      if (!is_live_[producer]) {
        continue;
      }

      // A release runs once its step has been passed, so no plan may leave that step out.
      const Stage stage = graph_.stage_of(release.value);
      const Step step = make_step(stage, release.kernel, {release.value}, {});
      stage_program(stage).releases.push_back({step, step_indices_[producer]});
      stage_program(stage).details[step_indices_[producer]].is_required = true;
    }
  }

  void add_outputs() {
    for (const auto& [name, value, extended_input] : graph_.outputs()) {
      ProgramOutput output{
          .name = name, .is_dynamic = !buffer_indices_[value], .slot = slot_of(value)};
      if (const std::optional<KernelId> producer = graph_.values()[value].producer) {
        output.final_step = step_indices_[*producer];
      }

      if (extended_input) {
        program_.inputs[*extended_input].is_extended = true;
        output.extends_input = true;
        output.slot = program_.buffers[*buffer_indices_[value]].layout;
      } else if (!output.is_dynamic) {
        ProgramBuffer& buffer = program_.buffers[*buffer_indices_[value]];
        buffer.home = Home::output;
        buffer.position = static_cast<std::uint32_t>(program_.outputs.size());
        output.slot = buffer.layout;
      }
      program_.outputs.push_back(std::move(output));
    }
  }

  ExecGraph& graph_;
  const ValueId device_;
  const Schedule schedule_;
  const std::vector<bool> is_live_;

  std::vector<std::optional<Slot>> slots_;
  std::vector<std::optional<std::uint32_t>> buffer_indices_;
  std::vector<std::uint32_t> step_indices_;
  std::vector<std::size_t> readers_left_;
  Program program_;
};

}  // namespace

Program flatten(ExecGraph graph, const Device& device, int threads) {
  return Flattener(graph, device, threads).flatten();
}

}  // namespace headrace
