#pragma once

#include "lowering/emit/emitter.h"

namespace headrace {

/// The views that cut `whole` along an axis into consecutive pieces with the given shapes: Split's
/// outputs within its input, and Concat's inputs within its output.
std::vector<Handle<Layout>> emit_pieces(Emitter& emit, Handle<Layout> whole, std::int64_t axis,
                                        const std::vector<Handle<Layout>>& shapes);

}  // namespace headrace
