#pragma once

#include "lowering/emitter.h"
#include "runtime/program.h"

namespace headrace {

/// Emits a call of another program, which has a plan cache and an arena of its own and is planned
/// only when the call is reached. So its shapes may depend on what the caller has computed.
std::vector<Handle<Tensor>> emit_nested_call(Emitter& emit, Program program,
                                             const std::vector<TensorHandle>& inputs);

}  // namespace headrace
