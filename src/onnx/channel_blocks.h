#pragma once

#include "graph/source.h"

namespace headrace::onnx {

/// Reads what ONNX Runtime's optimizer leaves unsaid when it puts pictures in blocks of channels,
/// the layout of the domain `com.microsoft.nchwc`.
///
/// Afterwards such a picture is a plain one whose channels are padded to whole blocks, and each
/// node of that domain has the attribute `headrace.block_size`. If that would change a result, or
/// if the size cannot be told, the reason is added to `unsupported`.
void resolve_channel_blocks(ModelSource& model);

}  // namespace headrace::onnx
