#include "ops/shape/pieces.h"

namespace headrace {
namespace {

void cut_into_pieces(const KernelContext& context) {
  Layout piece = context.input<Layout>(0);
  const std::size_t axis = resolve_axis(context.input<std::int64_t>(1), piece.rank());
  const auto step_bytes = piece.strides[axis] * static_cast<std::int64_t>(size_of(piece.dtype));

  for (std::size_t index = 0; index < context.output_count; ++index) {
    piece.shape[axis] = context.input<Layout>(2 + index).shape[axis];
    context.output<Layout>(index) = piece;
    piece.byte_offset += piece.shape[axis] * step_bytes;
  }
}

}  // namespace

std::vector<Handle<Layout>> emit_pieces(Emitter& emit, Handle<Layout> whole, std::int64_t axis,
                                        const std::vector<Handle<Layout>>& shapes) {
  KernelCall call{.kernel = {"pieces", &cut_into_pieces},
                  .inputs = {whole.id, emit.constant(axis).id},
                  .results = std::vector(shapes.size(), Result::of<Layout>())};
  for (const Handle<Layout> shape : shapes) {
    call.inputs.push_back(shape.id);
  }
  const KernelId kernel = emit.graph().emit(std::move(call));

  std::vector<Handle<Layout>> pieces;
  pieces.reserve(shapes.size());
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    pieces.push_back(emit.graph().result<Layout>(kernel, index));
  }
  return pieces;
}

}  // namespace headrace
