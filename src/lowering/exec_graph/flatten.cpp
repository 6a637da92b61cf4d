#include "lowering/exec_graph/flatten.h"

#include <map>

#include "base/memory.h"
#include "lowering/exec_graph/lifetimes.h"
#include "lowering/exec_graph/schedule.h"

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
        call_indices_(graph.scope_count()) {
    std::generate_n(std::back_inserter(programs_), graph.scope_count(),
                    [] { return std::make_shared<Program>(); });
  }

  Program flatten() {
    reserve_run_stage();
    count_readers();
    for (scope_ = 0; scope_ < graph_.scope_count(); ++scope_) {
      add_inputs();
    }

    for (const KernelId id : order_load_stage(graph_, is_live_)) {
      add_kernel(id);
    }
    for (KernelId id = 0; id < graph_.nodes().size(); ++id) {
      if (is_live_[id] && graph_.nodes()[id].stage == Stage::shape) {
        add_kernel(id);
      }
    }
    for (const KernelId id : schedule_.order) {
      add_kernel(id);
    }

    add_releases();

    for (scope_ = 0; scope_ < graph_.scope_count(); ++scope_) {
      for (const ExecGraph::Output& output : graph_.scope(scope_).outputs) {
        add_output(output);
      }
    }

    scope_ = 0;
    if (schedule_.lanes) {
      program().lanes = slot_of(*schedule_.lanes);
      program().stream_count = schedule_.stream_count;
      stage_program(Stage::run).lane_count = schedule_.lane_count;
    }
    return std::move(program());
  }

 private:
  Program& program() { return *programs_[scope_]; }

  StageProgram& stage_program(Stage stage) { return program().stages[index_of(stage)]; }

  void reserve_run_stage() {
    const std::size_t count = std::ranges::count(
        schedule_.order, ScopeId{0}, [&](KernelId id) { return graph_.nodes()[id].scope; });

    stage_program(Stage::run).steps.reserve(count);
    stage_program(Stage::run).details.reserve(count);
    program().buffers.reserve(count + graph_.scope(scope_).inputs.size());
  }

  Slot slot_of(ValueId id) { return slot_in(scope_, id); }

  /// A value gets its slot when it is first mentioned, so a constant that nothing reads gets none.
  /// A closure that mentions an outer value captures it, unless it is of the load stage.
  Slot slot_in(ScopeId scope, ValueId id) {
    ExecGraph::Value& value = graph_.values()[id];
    const bool is_captured = scope != value.scope && value.stage != Stage::load;
    std::optional<Slot>& slot = is_captured ? captured_slots_[{scope, id}] : slots_[id];
    if (slot) {
      return *slot;
    }

    Program& owner = *programs_[is_captured ? scope : value.scope];
    StageProgram& stage = owner.stages[index_of(value.stage)];
    slot = {static_cast<std::uint32_t>(stage.frame_bytes), value.stage};
    stage.values.push_back({slot->offset, value.type});
    stage.frame_bytes += round_up(value.type->size, value_alignment);

    if (is_captured) {
      stage.captures.push_back({slot_in(graph_.scope(scope).outer, id), *slot, value.type});
    }
    if (value.stage == Stage::run && value.type == &value_type_of<Tensor>) {
      owner.dynamic_values.push_back(*slot);
    }
    if (value.hand_over) {
      owner.constants.push_back({*slot, std::move(value.hand_over)});
    }
    return *slot;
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
    for (const ExecGraph::Input& input : graph_.scope(scope_).inputs) {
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

  void add_buffer(ValueId value, ProgramBuffer buffer) {
    buffer.slot = slot_of(value);
    buffer.place = graph_.values()[value].place;
    buffer.lifetime = schedule_.lifetimes[value];

    buffer_indices_[value] = static_cast<std::uint32_t>(program().buffers.size());
    program().buffers.push_back(buffer);
  }

  /// Among the buffers of the current program, if it is one of those.
  std::optional<std::uint32_t> buffer_index(ValueId value) const {
    return graph_.scope_of(value) == scope_ ? buffer_indices_[value] : std::nullopt;
  }

  void add_kernel(KernelId id) {
    const ExecGraph::Node& node = graph_.nodes()[id];
    scope_ = node.scope;
    provide_buffers(node);

    StepDetails details{.kernel = node.call.kernel,
                        .origin = node.origin,
                        .is_required = node.call.kernel.has_effect,
                        .lane = node.lane};
    if (node.call.may_have_twins && node.stage == Stage::shape) {
      details.twinning = find_family(node);
    }
    for_each_predecessor(graph_, node, [&](KernelId predecessor) {
      const ExecGraph::Node& earlier = graph_.nodes()[predecessor];
      if (earlier.stage == node.stage && earlier.scope == node.scope) {
        details.predecessors.push_back(step_indices_[predecessor]);
      }
    });
    step_indices_[id] =
        add_step(stage_program(node.stage), std::move(details), node.call.inputs, node.outputs);

    if (node.call.closure) {
      add_closure_call(node, step_indices_[id]);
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

  /// The first of a family has none, so a step that is alone in its own costs nothing more.
  std::optional<StepDetails::Twinning> find_family(const ExecGraph::Node& node) {
    const std::vector<ValueId>& inputs = node.call.inputs;
    if (inputs.size() > std::numeric_limits<std::uint32_t>::digits || node.outputs.empty()) {
      return std::nullopt;
    }

    StepDetails::Twinning twinning{.first_result = node.call.results.front().type};
    std::string key = bytes_of(node.call.kernel.run) + bytes_of(node.outputs.size());

    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const bool is_layout = graph_.values()[inputs[index]].type == &value_type_of<Layout>;
      twinning.layout_inputs |= (is_layout ? 1U : 0U) << index;
      key += bytes_of(is_layout ? Handle<Layout>().id : inputs[index]);
    }

    const auto [family, is_new] = families_.try_emplace(key, families_.size());
    twinning.family = static_cast<std::uint32_t>(family->second);
    return is_new ? std::nullopt : std::optional(twinning);
  }

  /// The memory plan provides the buffers of the run stage. Earlier stages allocate their own.
  void provide_buffers(const ExecGraph::Node& node) {
    StageProgram& stage = stage_program(node.stage);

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
    if (const auto& view = node.call.view) {
      program().views.push_back({.buffer = buffer_indices_[node.outputs.front()].value(),
                                 .source_buffer = buffer_index(view->source.id).value(),
                                 .condition = slot_of(view->is_view.id)});
    }

    for (const KernelCall::Move& move : node.call.moves) {
      if (const std::optional<std::uint32_t> source = buffer_index(move.source.data.id)) {
        program().moves.push_back({*source, slot_of(move.source.layout.id),
                                   buffer_indices_[node.outputs.front()].value(),
                                   slot_of(move.place.id)});
      }
    }
  }

  void add_closure_call(const ExecGraph::Node& node, std::uint32_t step) {
    const ScopeId scope = *node.call.closure;
    call_indices_[scope] = program().closure_calls.size();
    ClosureCall& call = program().closure_calls.emplace_back(ClosureCall{
        .program = programs_[scope],
        .step = step,
        .workspace = buffer_indices_[node.outputs[ClosureCall::workspace_result]].value(),
        .kind = graph_.scope(scope).kind});

    for (const ValueId input : node.call.inputs) {
      if (const std::optional<std::uint32_t> buffer = buffer_index(input)) {
        call.read_buffers.push_back(*buffer);
      }
    }
    for (const ValueId output : std::span(node.outputs).subspan(ClosureCall::first_output_result)) {
      call.outputs.push_back({buffer_indices_[output].value()});
    }

    const auto slots_of = [&](const std::vector<ValueId>& layouts) {
      std::vector<Slot> slots(layouts.size());
      std::ranges::transform(layouts, slots.begin(),
                             [&](ValueId id) { return slot_in(scope, id); });
      return slots;
    };
    for (const auto& [name, inputs, outputs] : graph_.scope(scope).members) {
      call.members.push_back({name, slots_of(inputs), slots_of(outputs)});
    }
  }

  void add_choice(const ExecGraph::Node& node, std::uint32_t step) {
    const std::uint32_t plain = buffer_index(node.call.inputs[0]).value();
    const std::uint32_t filled = buffer_index(node.call.inputs[1]).value();
    const Slot takes_closure = slot_of(node.call.inputs[2]);

    const std::uint32_t result = buffer_indices_[node.outputs.front()].value();
    program().views.push_back({result, plain, takes_closure, false});
    program().views.push_back({result, filled, takes_closure, true});

    const KernelId caller = graph_.values()[node.call.inputs[1]].producer.value();
    ClosureCall& call =
        program().closure_calls[call_indices_[*graph_.nodes()[caller].call.closure]];
    std::ranges::find(call.outputs, filled, &ClosureCall::Output::buffer)->choice_step = step;

    StepDetails& details = stage_program(Stage::run).details[step];
    details.choice = {takes_closure, call.step};
    std::erase(details.predecessors, call.step);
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
        add_step(stage_program(Stage::load), {.kernel = {"discard", &discard_buffer}}, {}, {input});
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
      scope_ = graph_.scope_of(release.value);
      StageProgram& stage = stage_program(graph_.stage_of(release.value));
      const Step step = make_step(stage, release.kernel, {release.value}, {});
      stage.releases.push_back({step, step_indices_[producer]});
      stage.details[step_indices_[producer]].is_required = true;
    }
  }

  void add_output(const ExecGraph::Output& source) {
    const auto& [name, value, growth] = source;

    ProgramOutput output{.name = name,
                         .is_dynamic = !buffer_indices_[value],
                         .slot = slot_of(value),
                         .growth = growth};
    if (const std::optional<KernelId> producer = graph_.values()[value].producer) {
      output.final_step = step_indices_[*producer];
    }

    if (!output.is_dynamic) {
      ProgramBuffer& buffer = program().buffers[*buffer_indices_[value]];
      buffer.home = growth ? Home::input : Home::output;
      buffer.position =
          static_cast<std::uint32_t>(growth ? growth->input : program().outputs.size());
      output.slot = buffer.layout;
    }
    if (growth) {
      program().inputs[growth->input].is_extended = true;
    }
    program().outputs.push_back(std::move(output));
  }

  ExecGraph& graph_;
  const ValueId device_;
  const Schedule schedule_;
  const std::vector<bool> is_live_;

  /// The scope whose program is being written.
  ScopeId scope_ = 0;

  std::vector<std::optional<Slot>> slots_;
  std::map<std::pair<ScopeId, ValueId>, std::optional<Slot>> captured_slots_;
  std::vector<std::optional<std::uint32_t>> buffer_indices_;
  std::vector<std::uint32_t> step_indices_;
  std::vector<std::size_t> readers_left_;
  FlatMap<std::string, std::size_t> families_;

  /// Per scope, its program, and for a closure its place among the calls of the enclosing one.
  std::vector<std::shared_ptr<Program>> programs_;
  std::vector<std::size_t> call_indices_;
};

}  // namespace

Program flatten(ExecGraph graph, const Device& device, int threads) {
  return Flattener(graph, device, threads).flatten();
}

}  // namespace headrace
