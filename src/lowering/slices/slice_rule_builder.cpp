#include "lowering/slices/slice_rule_builder.h"

#include <algorithm>

#include "lowering/slices/slice_plan.h"

namespace headrace {

std::uint32_t SliceRuleBuilder::argument(ValueId value) {
  const auto [position, is_new] =
      argument_positions_.try_emplace(value, static_cast<std::uint32_t>(arguments_.size()));
  if (is_new) {
    arguments_.push_back(value);
  }
  return position->second;
}

std::uint32_t SliceRuleBuilder::add_stretch(const SliceRule::Stretch& stretch) {
  const auto position = static_cast<std::uint32_t>(rule_.stretches.size());
  rule_.stretches.push_back(stretch);
  if (stretch.is_shared_out) {
    shared_stretches_.try_emplace({stretch.shape, stretch.axis}, position);
  }
  return position;
}

std::uint32_t SliceRuleBuilder::shared_out(Handle<Layout> shape, std::size_t axis,
                                           bool may_broadcast) {
  const std::uint32_t position = argument(shape.id);
  const auto found = shared_stretches_.find({position, axis});
  if (found == shared_stretches_.end()) {
    return add_stretch({.shape = position, .axis = axis, .may_broadcast = may_broadcast});
  }

  SliceRule::Stretch& stretch = rule_.stretches[found->second];
  stretch.may_broadcast = stretch.may_broadcast && may_broadcast;
  return found->second;
}

std::uint32_t SliceRuleBuilder::held(Handle<Layout> shape, std::size_t axis) {
  return has_halos_
             ? add_stretch({.shape = argument(shape.id), .axis = axis, .is_shared_out = false})
             : shared_out(shape, axis);
}

std::uint32_t SliceRuleBuilder::add_read(std::uint32_t reader, std::uint32_t held,
                                         const std::optional<HaloParameters>& halo) {
  const SliceRule::Stretch stretch = rule_.stretches[held];
  SliceRule::Read read{.reader = reader, .wanted = add_stretch(stretch), .held = held};
  if (halo) {
    read.halo = halo->halo;
    read.parameters = argument(halo->parameters);
  }

  // A halo may widen its reader's span, so it stays ahead of the same node's other reads.
  const auto place = std::ranges::find_if(
      rule_.reads, [&](const SliceRule::Read& other) { return halo || other.reader != reader; });
  rule_.reads.insert(place, read);
  return read.wanted;
}

std::uint32_t SliceRuleBuilder::add_delivery(std::uint32_t held) {
  const SliceRule::Stretch stretch = rule_.stretches[held];
  const std::uint32_t share =
      shared_out({arguments_[stretch.shape]}, stretch.axis, /*may_broadcast=*/false);

  if (has_halos_) {
    rule_.reads.insert(rule_.reads.begin(), {.reader = share, .wanted = share, .held = held});
  }
  return share;
}

void SliceRuleBuilder::add_input(Handle<Layout> whole, std::size_t axis, std::uint32_t stretch) {
  rule_.inputs.push_back({argument(whole.id), axis, stretch});
}

void SliceRuleBuilder::add_output(Handle<Layout> whole, std::size_t axis, std::uint32_t stretch) {
  rule_.outputs.push_back({argument(whole.id), axis, stretch});
}

void SliceRuleBuilder::add_tensor(Handle<Layout> shape, std::size_t first, std::size_t last,
                                  bool is_written) {
  const std::uint32_t position = argument(shape.id);
  moments_.resize(std::max(moments_.size(), last + 1));

  for (std::size_t member = first; member <= last; ++member) {
    ++moments_[member][position];
  }
  if (is_written) {
    ++written_[position];
  }
}

void SliceRuleBuilder::add_shared(Handle<Layout> shape) {
  ++shared_[argument(shape.id)];
}

KernelId SliceRuleBuilder::emit_plan(ExecGraph& graph, Handle<int> threads) {
  // The layers of a network repeat their moments, and each new shape would pay for all of them.
  std::ranges::sort(moments_);
  moments_.erase(std::unique(moments_.begin(), moments_.end()), moments_.end());

  for (const Counts& moment : moments_) {
    rule_.moments.emplace_back(moment.begin(), moment.end());
  }
  rule_.written.assign(written_.begin(), written_.end());
  rule_.shared.assign(shared_.begin(), shared_.end());

  arguments_[0] = graph.constant(std::move(rule_)).id;
  arguments_[1] = threads.id;

  // The enclosing plan completes its results, so it belongs to the shape stage even at fixed sizes.
  return graph.emit({.kernel = choose_slices_kernel,
                     .inputs = arguments_,
                     .results = {Result::of<ClosurePlans>(), Result::of<SlicePlan>(),
                                 Result::of<bool>(), Result::of<Layout>()},
                     .earliest_stage = Stage::shape});
}

}  // namespace headrace
