#pragma once

#include "headrace/model.h"
#include "runtime/plans/shape_plan.h"

namespace headrace {

/// Null where nothing is to be sliced.
std::shared_ptr<const SliceSettings> slice_settings(const LoadOptions& options,
                                                    const Device& device);

/// The regions that a call with this plan passes through, each batch before those within it.
std::vector<Plan::Region> describe_regions(const ShapePlan& plan);

}  // namespace headrace
