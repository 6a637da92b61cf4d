#include "base/data_types.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

void expand_cast(Expansion& node) {
  const DataType dtype = data_type_from_onnx(node.definition().required<std::int64_t>("to"));
  node.set_output(cast(node, node.exact_input(0), dtype));
}

void expand_cast_like(Expansion& node) {
  node.set_output(cast(node, node.exact_input(0), node.exact_input(1)->facts.dtype));
}

}  // namespace

void register_cast(Registrar& registrar) {
  registrar.add_expansion("Cast", 6, &expand_cast);
  registrar.add_expansion("CastLike", 15, &expand_cast_like);
}

}  // namespace headrace
