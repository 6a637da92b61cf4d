#include "base/elements.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

void expand_identity(Expansion& node) {
  node.set_output(node.exact_input(0));
}

bool is_constant_false(const Value& value) {
  return value.is_constant() && read_integers(value.facts.elements) == Integers{0};
}

void expand_dropout(Expansion& node) {
  const Value* is_training = node.optional_input(2);
  if (is_training != nullptr && !is_constant_false(*is_training)) {
    fail<UnsupportedError>("training mode is not supported");
  }
  node.set_output(node.input(0));

  if (node.has_output(1)) {
    const DataType dtype =
        node.definition().opset < 10 ? node.input(0)->facts.dtype : DataType::boolean;
    Value* shape = node.apply("Shape", {node.input(0)});
    node.set_output(node.apply("Expand", {node.constant(make_scalar(dtype, 1)), shape}), 1);
  }
}

}  // namespace

void register_identity(Registrar& registrar) {
  registrar.add_expansion("Identity", 1, &expand_identity);
  registrar.add_expansion("Dropout", 7, &expand_dropout);
}

}  // namespace headrace
