#include "lowering/exec_graph/exec_graph.h"

#include <algorithm>

namespace headrace {
namespace {

/// A kernel without an effect is a function of its inputs, so two such calls give the same results.
/// That is how the layers of a network come to share their shape kernels.
bool are_equal(const KernelCall& left, const KernelCall& right) {
  const auto are_alike = [](const Result& first, const Result& second) {
    return first.size == second.size && first.place == second.place;
  };

  return left.kernel.run == right.kernel.run && left.kernel.name == right.kernel.name &&
         left.inputs == right.inputs && left.after == right.after &&
         std::ranges::equal(left.results, right.results, are_alike);
}

std::uint64_t hash_of(const KernelCall& call, Stage stage, std::uint8_t lane) {
  std::uint64_t hash = std::hash<std::string_view>()(call.kernel.name);
  hash = mix_hash(hash, reinterpret_cast<std::uintptr_t>(call.kernel.run));
  hash = mix_hash(mix_hash(hash, index_of(stage)), lane);

  for (const Result& result : call.results) {
    hash = mix_hash(hash, result.size.value_or(Handle<Layout>()).id);
    hash = mix_hash(hash, index_of(result.place));
  }
  hash = std::ranges::fold_left(call.inputs, hash, mix_hash);
  return std::ranges::fold_left(call.after, hash, mix_hash);
}

/// The greatest `property` of the values that a kernel needs: its inputs, and its buffers' sizes.
template <class T>
T latest_of(const KernelCall& call, T latest, const auto& property) {
  for (const ValueId input : call.inputs) {
    latest = std::max(latest, property(input));
  }
  for (const Result& result : call.results) {
    latest = result.size ? std::max(latest, property(result.size->id)) : latest;
  }
  return latest;
}

}  // namespace

ValueId ExecGraph::add_value(Value value) {
  values_.push_back(std::move(value));
  return static_cast<ValueId>(values_.size() - 1);
}

Stage ExecGraph::infer_stage(const KernelCall& call) const {
  Stage stage = call.kernel.has_effect ? Stage::run : call.earliest_stage;
  for (const KernelId predecessor : call.after) {
    stage = std::max(stage, nodes_[predecessor].stage);
  }
  return latest_of(call, stage, [&](ValueId value) { return stage_of(value); });
}

ScopeId ExecGraph::infer_scope(const KernelCall& call) const {
  // The scopes that one kernel sees lie within each other, and an inner one is added later.
  return latest_of(call, ScopeId{0}, [&](ValueId value) { return scope_of(value); });
}

ScopeId ExecGraph::add_closure(ScopeId outer) {
  scopes_.push_back({.outer = outer});
  return static_cast<ScopeId>(scopes_.size() - 1);
}

KernelId ExecGraph::emit(KernelCall call) {
  if (call.kernel.has_effect && origin_ != nullptr && origin_->is_shadow) {
    call.kernel.has_effect = false;
    call.earliest_stage = Stage::run;
    call.is_distinct = true;
  }

  const Stage stage = infer_stage(call);
  const ScopeId scope = infer_scope(call);
  const std::uint8_t lane = stage == Stage::run && scope == 0 ? call.lane.value_or(lane_) : 0;
  const auto id = static_cast<KernelId>(nodes_.size());

  // A closure repeats work that the plain path has checked.
  call.is_check = call.is_check && scope == 0;

  if (!call.kernel.has_effect && !call.is_distinct) {
    const KernelId first = first_by_hash_.try_emplace(hash_of(call, stage, lane), id).first->second;

    if (first != id && nodes_[first].stage == stage && nodes_[first].lane == lane &&
        are_equal(nodes_[first].call, call)) {
      nodes_[first].call.is_check |= call.is_check;
      return first;
    }
  }

  // Its lists, its values, and what scheduling keeps for it take about as much again.
  reservation_.add(2 * sizeof(Node) + call.inputs.size() * sizeof(ValueId));

  std::vector<ValueId> outputs;
  outputs.reserve(call.results.size());
  for (const Result& result : call.results) {
    outputs.push_back(add_value({.type = result.type,
                                 .stage = stage,
                                 .scope = scope,
                                 .place = result.place,
                                 .producer = id}));
  }

  nodes_.push_back({std::move(call), stage, scope, lane, std::move(outputs), origin_});
  return id;
}

void ExecGraph::release(const Kernel& kernel, ValueId value) {
  // A kernel that was merged with an equal one is released once.
  const bool is_new = std::ranges::none_of(releases_, [&](const Release& release) {
    return release.value == value && release.kernel.run == kernel.run;
  });

  if (is_new) {
    releases_.push_back({kernel, value});
  }
}

const ExecGraph::Input& ExecGraph::add_input(bool is_key, bool is_scalar, Place place,
                                             ScopeId scope) {
  const Stage data_stage = is_key ? Stage::shape : Stage::run;

  return scopes_[scope].inputs.emplace_back(Input{
      .layout = {add_value({&value_type_of<Layout>, Stage::shape, scope})},
      .data = {add_value({&value_type_of<Buffer>, data_stage, scope, place})},
      .is_scalar = is_scalar,
  });
}

Handle<Tensor> ExecGraph::add_dynamic_input() {
  const Handle<Tensor> whole{add_value({.type = &value_type_of<Tensor>, .stage = Stage::run})};
  scopes_.front().inputs.push_back({.whole = whole});
  return whole;
}

void ExecGraph::add_output(std::string name, ValueId value, std::optional<Growth> growth) {
  scopes_.front().outputs.push_back({std::move(name), value, growth});
}

}  // namespace headrace
