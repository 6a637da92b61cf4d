#include "lowering/slices/slicing.h"

#include <ranges>

#include "lowering/slices/slice_body.h"

namespace headrace {
namespace {

Layout choose_layout(const bool& is_sliced, const Layout& sliced, const Layout& plain) {
  return is_sliced ? sliced : plain;
}

TensorHandle emit_choice(Emitter& emit, const TensorHandle& plain, const TensorHandle& sliced,
                         Handle<bool> is_sliced) {
  const KernelId choice =
      emit.graph().emit({.kernel = {"choose", [](const KernelContext&) {}},
                         .inputs = {plain.data.id, sliced.data.id, is_sliced.id},
                         .results = {Result::buffer(plain.shape)},
                         .is_choice = true});

  const Handle<Layout> layout =
      plain.layout == plain.shape
          ? plain.shape
          : emit.apply<&choose_layout>("choose_layout", is_sliced, sliced.layout, plain.layout);
  return {plain.shape, layout, emit.graph().result<Buffer>(choice)};
}

}  // namespace

RegionSlicer::RegionSlicer(Emitter& emit, ScopeId scope, LoweredValues& values,
                           std::span<const SliceRegion> regions, std::span<const Node* const> nodes)
    : emit_(emit), scope_(scope), values_(values) {
  if (regions.empty()) {
    return;
  }

  const FlatSet<const Node*> present(nodes.begin(), nodes.end());

  const auto add_ending = [&](const SliceRegion& region) {
    const auto last = std::find_if(region.members.rbegin(), region.members.rend(),
                                   [&](const CutNode& cut) { return present.contains(cut.node); });
    if (last != region.members.rend()) {
      endings_[last->node].push_back(&region);
      for (const CutNode& member : region.members) {
        members_.insert(member.node);
      }
    }
  };

  for (const SliceRegion& region : regions) {
    std::ranges::for_each(region.inner, add_ending);
    add_ending(region);
  }
}

void RegionSlicer::add(const Node& node, ConvertedNode converted) {
  if (members_.contains(&node)) {
    converted_[&node] = std::move(converted);
  }
}

void RegionSlicer::pass(const Node& node) {
  if (endings_.contains(&node)) {
    for (const SliceRegion* region : endings_.at(&node)) {
      add_slices(*region);
    }
  }
}

std::optional<RegionSlicer::Members> RegionSlicer::choose_members(const SliceRegion& region) const {
  Members members;
  FlatSet<const Node*> sliced;

  for (const auto& cut : std::views::reverse(region.members)) {
    const Node& node = *cut.node;
    const ConvertedNode* converted = converted_.contains(&node) ? &converted_.at(&node) : nullptr;

    // What is ready before the run stage is cut like an input.
    if (converted == nullptr ||
        emit_.graph().stage_of(std::get<TensorHandle>(values_.at(node.output())).data.id) !=
            Stage::run) {
      continue;
    }
    if (!converted->can_repeat || (cut.has_link(AxisLink::Kind::halo) && !converted->halo)) {
      return std::nullopt;
    }

    // A view that leaves the region is free outside it, where a slice would have to copy it.
    const bool stays_inside = std::ranges::any_of(node.outputs, [&](const Value* output) {
      return output->is_output ||
             std::ranges::any_of(output->users, [&](Node* user) { return sliced.contains(user); });
    });

    if (node.findings.is_view && !stays_inside) {
      members.views.push_back(&node);
    } else {
      members.sliced.push_back(cut);
      sliced.insert(&node);
    }
  }

  std::ranges::reverse(members.sliced);
  std::ranges::reverse(members.views);
  const bool is_fit = !members.sliced.empty() && keep_ragged_rows_whole(members.sliced);
  return is_fit ? std::optional(members) : std::nullopt;
}

void RegionSlicer::add_slices(const SliceRegion& region) {
  const std::optional<Members> members = choose_members(region);
  if (!members) {
    return;
  }

  const Slices slices = emit_slices(emit_, scope_, {region, members->sliced, converted_, values_});
  for (const auto& [value, sliced] : slices.outputs) {
    auto& tensor = std::get<TensorHandle>(values_[value]);
    tensor = emit_choice(emit_, tensor, sliced, slices.is_sliced);
  }
  view_choices(members->views);
}

/// Converts the views once more, so that they look at the choices.
void RegionSlicer::view_choices(const std::vector<const Node*>& views) {
  for (const Node* node : views) {
    ConvertedNode& converted = converted_[node];
    if (converted_.contains(node->inputs[0]->producer)) {
      converted.inputs[0] = values_.at(node->inputs[0]);
    }

    Conversion::Repeat repeat;
    for (const Value* output : node->outputs) {
      repeat.output_shapes.push_back(std::get<TensorHandle>(values_.at(output)).shape);
    }

    emit_.graph().set_origin(converted.origin);
    Conversion conversion(*node, converted.inputs, emit_, std::move(repeat));
    conversion.convert(Place::host);

    for (std::size_t index = 0; index < node->outputs.size(); ++index) {
      values_[node->outputs[index]] = conversion.output(index);
    }
  }
}

}  // namespace headrace
