#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

Expander expand_mirrored(Function function) {
  return [function](Expansion& node) {
    node.set_output(apply(node, function, {node.input(1), node.input(0)}));
  };
}

}  // namespace

void register_logic(Registrar& registrar) {
  registrar.add_expansion("Equal", 7, expand_to(Function::equal));
  registrar.add_expansion("Less", 7, expand_to(Function::less));
  registrar.add_expansion("LessOrEqual", 12, expand_to(Function::less_or_equal));
  registrar.add_expansion("Greater", 7, expand_mirrored(Function::less));
  registrar.add_expansion("GreaterOrEqual", 12, expand_mirrored(Function::less_or_equal));
  registrar.add_expansion("IsNaN", 9, expand_to(Function::is_nan));
  registrar.add_expansion("Not", 1, expand_to(Function::logical_not));
  registrar.add_expansion("And", 7, expand_to(Function::logical_and));
  registrar.add_expansion("Or", 7, expand_to(Function::logical_or));
  registrar.add_expansion("Xor", 7, expand_to(Function::logical_xor));
  registrar.add_expansion("Where", 9, expand_to(Function::select));
}

}  // namespace headrace
