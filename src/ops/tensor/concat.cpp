#include "lowering/emit/channels_last.h"
#include "ops/registrar.h"
#include "ops/shape/pieces.h"
#include "primitives/movement.h"

namespace headrace {
namespace {

class Concat final : public Operation {
 public:
  explicit Concat(const Definition& definition)
      : axis_(definition.required<std::int64_t>("axis")) {}

  void infer(Inference& rule) const override {
    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      rule.require_same_type(0, index);
      rule.mark_moved(index);
    }
    rule.set_type(rule.dtype(0));
    rule.add_extension({.input = 0, .output = 0, .axis = axis_});
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t joined = resolve_axis(axis_, shape.size());

    for (std::size_t index = 1; index < rule.input_count(); ++index) {
      const Dims& piece = rule.shape(index);
      require_rank(piece, shape.size(), "each piece");

      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        shape[axis] = axis == joined
                          ? shape[axis] + piece[axis]
                          : require_equal(shape[axis], piece[axis], "the pieces' other sizes");
      }
    }
    rule.set_shape(shape);

    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      rule.link_axes_but(index, joined);
    }
  }

  std::optional<Contents> infer_contents(const Inference& rule) const override {
    if (resolve_axis(axis_, rule.shape(0).size()) != 0) {
      return std::nullopt;
    }

    Contents result;
    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      const std::optional<Contents> piece = rule.contents(index);
      if (!piece) {
        return std::nullopt;
      }
      result.insert(result.end(), piece->begin(), piece->end());
    }
    return result;
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const std::vector<TensorHandle> pieces = node.inputs();
    const Handle<Layout> shape = node.output_shape();

    // The kernel skips a piece that lies in its place already.
    const std::optional<Handle<Layout>> extended = node.extended_layout();
    const Handle<Layout> layout = extended ? *extended : layout_like(emit, shape, pieces);
    KernelCall call;
    if (!extended) {
      call.moves = moves_into(layout, pieces, emit);
    }

    node.set_outputs(emit.launch(emit.kernel_for(concatenate_primitive),
                                 emit.constant(AxisParameters{axis_}).id, pieces, {{shape, layout}},
                                 std::move(call)));
  }

 private:
  std::vector<KernelCall::Move> moves_into(Handle<Layout> whole,
                                           const std::vector<TensorHandle>& pieces,
                                           Emitter& emit) const {
    std::vector<Handle<Layout>> piece_shapes;
    std::ranges::transform(pieces, std::back_inserter(piece_shapes), &TensorHandle::shape);
    const auto places = emit_pieces(emit, whole, axis_, piece_shapes);

    std::vector<KernelCall::Move> moves;
    moves.reserve(pieces.size());
    for (std::size_t index = 0; index < pieces.size(); ++index) {
      moves.push_back({pieces[index], places[index]});
    }
    return moves;
  }

  std::int64_t axis_;
};

}  // namespace

void register_concat(Registrar& registrar) {
  registrar.add_exact<Concat>("Concat", 4);
}

}  // namespace headrace
