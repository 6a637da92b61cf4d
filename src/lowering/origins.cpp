#include "lowering/origins.h"

#include <algorithm>

namespace headrace {

std::shared_ptr<const StepOrigin> origin_of_steps(const Node& node) {
  StepOrigin result{.description = node.describe(), .is_shadow = node.is_shadow()};

  std::vector<const Origin*> origins = node.origins;
  std::erase_if(origins,
                [&](const Origin* origin) { return origin->is_shadow != result.is_shadow; });
  std::ranges::sort(origins, {}, &Origin::position);

  const auto main = std::ranges::find(origins, node.main_origin);
  const bool has_main = main != origins.end();
  if (has_main) {
    std::rotate(origins.begin(), main, main + 1);
  }

  for (const Origin* origin : origins) {
    result.nodes.push_back({origin->name, origin->type});
  }
  result.operator_type = has_main || origins.size() == 1 ? origins.front()->type : node.op->type;
  return std::make_shared<const StepOrigin>(std::move(result));
}

}  // namespace headrace
