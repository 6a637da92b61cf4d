#include "ops/microsoft.h"
#include "ops/registrar.h"

// A file that ONNX Runtime optimized for a GPU has its copies between devices as nodes. Headrace
// places its own. SampleOp is that project's example of an operator, and does nothing either.

namespace headrace {

void register_pass_through(Registrar& registrar) {
  const Expander pass = [](Expansion& node) { node.set_output(node.exact_input(0)); };
  registrar.add_expansion("MemcpyFromHost", 1, pass);
  registrar.add_expansion("MemcpyToHost", 1, pass);
  registrar.in_domain(microsoft_domain).add_expansion("SampleOp", 1, pass);
}

}  // namespace headrace
