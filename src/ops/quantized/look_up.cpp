#include "ops/quantized/look_up.h"

#include "lowering/emit/channels_last.h"
#include "primitives/quantize.h"

namespace headrace {

void LookUp::infer(Inference& rule) const {
  rule.set_type(rule.dtype(1));
  if (rule.has_ranks()) {
    rule.set_shape(rule.shape(0));
    rule.link_broadcast_axes(0);
    rule.prove();
  }
}

void LookUp::convert(Conversion& node, Emitter& emit) const {
  const Handle<Layout> shape = node.output_shape();
  node.set_outputs(emit.launch(emit.kernel_for(look_up_primitive), emit.constant(NoParameters()).id,
                               node.inputs(),
                               {{shape, layout_like(emit, shape, {&node.input(0), 1})}}));
}

}  // namespace headrace
