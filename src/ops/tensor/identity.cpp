#include "ops/registrar.h"

namespace headrace {
namespace {

void expand_identity(Expansion& node) {
  node.set_output(node.exact_input(0));
}

}  // namespace

void register_identity(Registrar& registrar) {
  registrar.add_expansion("Identity", 1, &expand_identity);
}

}  // namespace headrace
