#include "ops/contrib/forwarding.h"
#include "ops/microsoft.h"
#include "ops/neural/channels.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// A transposed convolution's pads only crop its result.
void expand_dynamic_pads(Expansion& node) {
  Term result = forward_to("ConvTranspose", 11, node, {node.input(0), node.input(1)});

  if (node.definition().find<std::string>("auto_pad").value_or("NOTSET") == "NOTSET") {
    const Term pads(node, node.input(2));
    result =
        result.apply("Pad", {pads.then(Function::negate), nullptr, spatial_axes(node, result)});
  }
  if (Value* bias = node.optional_input(3)) {
    result = result + along_channels(node, bias, result);
  }
  node.set_output(result);
}

}  // namespace

void register_dynamic_pads(Registrar& registrar) {
  registrar.in_domain(microsoft_domain)
      .add_expansion("ConvTransposeWithDynamicPads", 1, &expand_dynamic_pads);
}

}  // namespace headrace
