#include "lowering/exec_graph/flatten.h"

#include "base/memory.h"
#include "lowering/exec_graph/lifetimes.h"
#include "lowering/exec_graph/schedule.h"
#include "runtime/plans/slice_runner.h"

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
        readers_left_(graph.values().size()),
        region_indices_(graph.scope_count()) {
    for (ScopeId scope = 0; scope < graph.scope_count(); ++scope) {
      programs_.push_back(std::make_shared<Program>());
      programs_.back()->depth = graph.body(scope).depth;
    }
  }

  Program flatten() {
    reserve_run_stage();
    count_readers();
    add_inputs();
    add_body_inputs();

    for (KernelId id = 0; id < graph_.nodes().size(); ++id) {
      if (is_live_[id] && graph_.nodes()[id].stage != Stage::run) {
        add_kernel(id);
      }
    }
    for (const KernelId id : schedule_.order) {
      add_kernel(id);
    }

    if (schedule_.lanes) {
      program().lanes = slot_of(*schedule_.lanes);
      program().stream_count = schedule_.stream_count;
      stage_program(0, Stage::run).lane_count = schedule_.lane_count;
    }

    add_releases();
    for (const ExecGraph::Output& output : graph_.outputs()) {
      add_output(program(), output);
    }
    return std::move(program());
  }

 private:
  Program& program() { return *programs_.front(); }

  StageProgram& stage_program(ScopeId scope, Stage stage) {
    return programs_[scope]->stages[index_of(stage)];
  }

  void reserve_run_stage() {
    const std::size_t count = std::ranges::count(
        schedule_.order, ScopeId{0}, [&](KernelId id) { return graph_.nodes()[id].scope; });

    stage_program(0, Stage::run).steps.reserve(count);
    stage_program(0, Stage::run).details.reserve(count);
    program().buffers.reserve(count + graph_.inputs().size());
  }

  /// A value gets its slot when it is first mentioned, so a constant that nothing reads gets none.
  Slot slot_of(ValueId id) {
    if (!slots_[id]) {
      ExecGraph::Value& value = graph_.values()[id];
      StageProgram& stage = stage_program(value.scope, value.stage);

      slots_[id] = Slot{static_cast<std::uint32_t>(stage.frame_bytes),
                        frame_index(value.stage, programs_[value.scope]->depth)};
      stage.values.push_back({slots_[id]->offset, value.type});
      stage.frame_bytes += round_up(value.type->size, value_alignment);

      if (value.stage == Stage::run && value.type == &value_type_of<Tensor>) {
        program().dynamic_values.push_back(*slots_[id]);
      }
      if (value.hand_over) {
        program().constants.push_back({*slots_[id], std::move(value.hand_over)});
      }
    }
    return *slots_[id];
  }

  Step make_step(StageProgram& program, const Kernel& kernel, const std::vector<ValueId>& inputs,
                 const std::vector<ValueId>& outputs) {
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

  std::uint32_t add_step(StageProgram& program, StepDetails details,
                         const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs) {
    // Its buffers, its origin and the spare room of these lists take about as much again.
    programs_.front()->reservation.add(2 * (sizeof(Step) + sizeof(StepDetails)) +
                                       (inputs.size() + outputs.size()) * sizeof(Slot));

    const Step step = make_step(program, details.kernel, inputs, outputs);
    program.steps.push_back(step);
    program.details.push_back(std::move(details));
    return step.index;
  }

  void add_inputs() {
    for (const ExecGraph::Input& input : graph_.inputs()) {
      if (input.whole) {
        program().inputs.push_back({.whole = slot_of(input.whole->id)});
        continue;
      }

      const bool is_key = graph_.stage_of(input.data.id) == Stage::shape;
      const auto position = static_cast<std::uint32_t>(program().inputs.size());

      program().inputs.push_back({slot_of(input.layout.id), slot_of(input.data.id), is_key,
                                  input.is_scalar, graph_.place_of(input.data)});
      if (!is_key) {
        add_buffer(input.data.id, {.home = Home::input, .position = position});
      }
    }
  }

  void add_body_inputs() {
    for (ScopeId scope = 1; scope < graph_.scope_count(); ++scope) {
      std::uint32_t position = 0;
      for (const Handle<Buffer> input : graph_.body(scope).inputs) {
        add_buffer(input.id, {.home = Home::input, .position = position++});
      }
    }
  }

  void add_buffer(ValueId value, ProgramBuffer buffer) {
    buffer.slot = slot_of(value);
    buffer.place = graph_.values()[value].place;
    buffer.lifetime = schedule_.lifetimes[value];

    std::vector<ProgramBuffer>& buffers = programs_[graph_.scope_of(value)]->buffers;
    buffer_indices_[value] = static_cast<std::uint32_t>(buffers.size());
    buffers.push_back(buffer);
  }

  /// Among the buffers of the node's own program, if it is one of those.
  std::optional<std::uint32_t> buffer_index(const ExecGraph::Node& node, ValueId value) const {
    return graph_.scope_of(value) == node.scope ? buffer_indices_[value] : std::nullopt;
  }

  void add_kernel(KernelId id) {
    const ExecGraph::Node& node = graph_.nodes()[id];
    provide_buffers(node);

    StepDetails details{.kernel = node.call.kernel,
                        .origin = node.origin,
                        .is_required = node.call.kernel.has_effect,
                        .lane = node.lane};
    for_each_predecessor(graph_, node, [&](KernelId predecessor) {
      const ExecGraph::Node& earlier = graph_.nodes()[predecessor];
      if (earlier.stage == node.stage && earlier.scope == node.scope) {
        details.predecessors.push_back(step_indices_[predecessor]);
      }
    });
    step_indices_[id] = add_step(stage_program(node.scope, node.stage), std::move(details),
                                 node.call.inputs, node.outputs);

    if (node.call.body) {
      add_region(node, step_indices_[id]);
    }
    if (node.call.is_choice) {
      add_choice(node, step_indices_[id]);
    }
    if (node.stage == Stage::run) {
      add_skippable_copies(node);
    }
    if (node.stage == Stage::load) {
      discard_spent_buffers(node);
    }
  }

  /// The memory plan provides the buffers of the run stage. Earlier stages allocate their own.
  void provide_buffers(const ExecGraph::Node& node) {
    StageProgram& stage = stage_program(node.scope, node.stage);

    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const std::optional<Handle<Layout>>& size = node.call.results[index].size;

      if (size && node.stage == Stage::run) {
        const auto next_step = static_cast<std::uint32_t>(stage.steps.size());
        add_buffer(node.outputs[index], {.layout = slot_of(size->id), .writing_step = next_step});
      } else if (size) {
        const KernelFunction allocate = node.call.results[index].place == Place::device
                                            ? &allocate_buffer<Place::device>
                                            : &allocate_buffer<Place::host>;
        add_step(stage, {.kernel = {"allocate", allocate}, .origin = node.origin},
                 {device_, size->id}, {node.outputs[index]});
      }
    }
  }

  void add_skippable_copies(const ExecGraph::Node& node) {
    Program& program = *programs_[node.scope];

    if (const auto& view = node.call.view) {
      program.views.push_back({.buffer = buffer_indices_[node.outputs.front()].value(),
                               .source_buffer = buffer_index(node, view->source.id).value(),
                               .condition = slot_of(view->is_view.id),
                               .is_extended = view->is_extended});
    }

    for (const KernelCall::Move& move : node.call.moves) {
      if (const std::optional<std::uint32_t> source = buffer_index(node, move.source.data.id)) {
        program.moves.push_back({*source, slot_of(move.source.layout.id),
                                 buffer_indices_[node.outputs.front()].value(),
                                 slot_of(move.place.id)});
      }
    }
  }

  void add_region(const ExecGraph::Node& node, std::uint32_t step) {
    const ScopeId scope = *node.call.body;
    const ExecGraph::Body& body = graph_.body(scope);
    ProgramRegion region{.body = programs_[scope],
                         .slice = slot_of(body.slice),
                         .plan = slot_of(node.call.inputs.front()),
                         .step = step,
                         .workspace = buffer_indices_[node.outputs[slices_workspace]].value(),
                         .kind = body.kind};

    for (const ValueId input : node.call.inputs) {
      if (const std::optional<std::uint32_t> buffer = buffer_index(node, input)) {
        region.read_buffers.push_back(*buffer);
      }
    }

    for (std::size_t index = 0; index < body.outputs.size(); ++index) {
      add_output(*programs_[scope], {.value = body.outputs[index].id});
      region.outputs.push_back(
          {buffer_indices_[node.outputs[slices_first_output + index]].value()});
    }

    for (const ExecGraph::Body::Member& member : body.members) {
      region.members.push_back({member.name, slots_of(member.inputs), slots_of(member.outputs)});
    }

    std::vector<ProgramRegion>& regions = programs_[node.scope]->regions;
    region_indices_[scope] = regions.size();
    regions.push_back(std::move(region));
  }

  std::vector<Slot> slots_of(const std::vector<Handle<Layout>>& layouts) {
    std::vector<Slot> slots;
    slots.reserve(layouts.size());
    for (const Handle<Layout> layout : layouts) {
      slots.push_back(slot_of(layout.id));
    }
    return slots;
  }

  void add_choice(const ExecGraph::Node& node, std::uint32_t step) {
    const std::uint32_t plain = buffer_index(node, node.call.inputs[0]).value();
    const std::uint32_t sliced = buffer_index(node, node.call.inputs[1]).value();
    const Slot is_sliced = slot_of(node.call.inputs[2]);

    Program& program = *programs_[node.scope];
    const std::uint32_t result = buffer_indices_[node.outputs.front()].value();
    program.views.push_back({result, plain, is_sliced, false});
    program.views.push_back({result, sliced, is_sliced, true});

    const KernelId slices = graph_.values()[node.call.inputs[1]].producer.value();
    ProgramRegion& region = program.regions[region_indices_[*graph_.nodes()[slices].call.body]];
    std::ranges::find(region.outputs, sliced, &ProgramRegion::Output::buffer)->choice_step = step;

    StepDetails& details = stage_program(node.scope, Stage::run).details[step];
    details.choice = {is_sliced, region.step};
    std::erase(details.predecessors, region.step);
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
        add_step(stage_program(0, Stage::load), {.kernel = {"discard", &discard_buffer}}, {},
                 {input});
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
      StageProgram& stage =
          stage_program(graph_.scope_of(release.value), graph_.stage_of(release.value));
      const Step step = make_step(stage, release.kernel, {release.value}, {});
      stage.releases.push_back({step, step_indices_[producer]});
      stage.details[step_indices_[producer]].is_required = true;
    }
  }

  void add_output(Program& program, const ExecGraph::Output& source) {
    const auto& [name, value, extended_input] = source;

    ProgramOutput output{
        .name = name, .is_dynamic = !buffer_indices_[value], .slot = slot_of(value)};
    if (const std::optional<KernelId> producer = graph_.values()[value].producer) {
      output.final_step = step_indices_[*producer];
    }

    if (extended_input) {
      program.inputs[*extended_input].is_extended = true;
      output.extends_input = true;
      output.slot = program.buffers[*buffer_indices_[value]].layout;
    } else if (!output.is_dynamic) {
      ProgramBuffer& buffer = program.buffers[*buffer_indices_[value]];
      buffer.home = Home::output;
      buffer.position = static_cast<std::uint32_t>(program.outputs.size());
      output.slot = buffer.layout;
    }
    program.outputs.push_back(std::move(output));
  }

  ExecGraph& graph_;
  const ValueId device_;
  const Schedule schedule_;
  const std::vector<bool> is_live_;

  std::vector<std::optional<Slot>> slots_;
  std::vector<std::optional<std::uint32_t>> buffer_indices_;
  std::vector<std::uint32_t> step_indices_;
  std::vector<std::size_t> readers_left_;

  /// Per scope, its program, and for a body its place among the regions of the one around it.
  std::vector<std::shared_ptr<Program>> programs_;
  std::vector<std::size_t> region_indices_;
};

}  // namespace

Program flatten(ExecGraph graph, const Device& device, int threads) {
  return Flattener(graph, device, threads).flatten();
}

}  // namespace headrace
