#include "api/slicing.h"

#include <algorithm>

#include "api/devices/builtins.h"
#include "base/layout.h"
#include "lowering/slices/slice_plan.h"
#include "platform/machine.h"

namespace headrace {
namespace {

std::vector<Plan::Region::Operand> describe_operands(const std::vector<Slot>& slots,
                                                     const Frames& frames) {
  std::vector<Plan::Region::Operand> operands;
  for (const Slot slot : slots) {
    const auto& layout = frames.at<Layout>(slot);
    operands.push_back({layout.shape, layout.strides});
  }
  return operands;
}

Plan::Region describe_region(const ClosureCall& region, const ClosurePlans& closure,
                             const SlicePlan& plan) {
  Plan::Region result{.kind = std::string(plan.rule->kind),
                      .is_inner = plan.rule->is_inner,
                      .nodes = {},
                      .axis = plan.rule->axis,
                      .extent = plan.extent,
                      .bytes_per_index = plan.bytes_per_index,
                      .shared_bytes = plan.shared_bytes,
                      .slice_size = plan.size,
                      .slice_count = plan.count,
                      .window = plan.window};
  std::ranges::transform(region.members, std::back_inserter(result.nodes),
                         &NodeLayouts<Slot>::name);

  for (const NestedPlan& variant : std::span(closure.variants).first(plan.first_joined_variant)) {
    // No slice is run if no output is needed.
    if (variant.plan == nullptr) {
      return result;
    }

    const Frames& frames = variant.plan->frame().frames();
    Plan::Region::Slices& slices = result.slices.emplace_back();

    for (const NodeLayouts<Slot>& member : region.members) {
      slices.nodes.push_back({member.name, describe_operands(member.inputs, frames),
                              describe_operands(member.outputs, frames)});
    }
  }

  std::int64_t origin = 0;
  for (const std::uint32_t variant : plan.variants) {
    result.slices[variant].origins.push_back(std::exchange(origin, origin + plan.size));
  }
  return result;
}

}  // namespace

Slicing::Slicing(std::int64_t size, int window)
    : tuner([=](std::int64_t, std::int64_t, std::int64_t) { return std::pair(size, window); }) {
  require_slices(size, window);
}

Slicing Slicing::tuned_by(Tuner tuner) {
  Slicing slicing;
  slicing.tuner = std::move(tuner);
  return slicing;
}

std::shared_ptr<const SliceSettings> slice_settings(const LoadOptions& options,
                                                    const Device& device) {
  if (!options.optimize || !options.slicing.is_on || !device.is_host()) {
    return nullptr;
  }
  return std::make_shared<const SliceSettings>(
      SliceSettings{host_device(), second_level_cache_bytes(), options.slicing.tuner});
}

std::vector<Plan::Region> describe_regions(const ShapePlan& plan) {
  const Frames& frames = plan.frame().frames();
  std::map<std::size_t, std::vector<Plan::Region>> by_number;

  // An inner region comes before its batch, and runs only where that is not cut.
  for (const ClosureCall& region : plan.program().closure_calls) {
    const auto& closure = frames.at<ClosurePlans>(plan.program().input_of(region.step, 0));
    const auto& slices = frames.at<SlicePlan>(plan.program().input_of(region.step, 1));
    std::vector<Plan::Region>& family = by_number[slices.rule->number];
    if (slices.rule->is_inner) {
      family.push_back(describe_region(region, closure, slices));
      continue;
    }

    if (slices.count > 1 && closure.variants.front().plan != nullptr) {
      family = describe_regions(*closure.variants.front().plan);
    }
    family.insert(family.begin(), describe_region(region, closure, slices));
  }

  std::vector<Plan::Region> regions;
  for (auto& [number, family] : by_number) {
    std::ranges::move(family, std::back_inserter(regions));
  }
  return regions;
}

}  // namespace headrace
