#include "lowering/emit/channels_last.h"

#include <algorithm>
#include <utility>

namespace headrace {
namespace {

/// Whether the channels lie side by side, and the other axes around them in their order.
bool has_nhwc(const Layout& layout) {
  if (layout.rank() <= 2 || layout.shape[channel_axis] == 1 || layout.strides[channel_axis] != 1 ||
      layout.is_dense()) {
    return false;
  }

  const Layout view = channels_last(layout);
  std::int64_t inner_stride = 0;
  for (std::size_t axis = view.rank(); axis-- > 0;) {
    if (view.shape[axis] > 1 &&
        std::exchange(inner_stride, view.strides[axis]) > view.strides[axis]) {
      return false;
    }
  }
  return true;
}

Layout dense_nhwc(const Layout& shape) {
  return Layout::dense(shape.dtype, channels_last(shape).shape);
}

/// Inputs: the shape, then the inputs' layouts.
void choose_like_largest(const KernelContext& context) {
  const auto& shape = context.input<Layout>(0);

  // NHWC wins a tie, since it comes from a convolution and tends to go on to another.
  std::pair<std::int64_t, bool> largest{0, false};
  for (std::size_t index = 1; index < context.input_count; ++index) {
    const auto& input = context.input<Layout>(index);
    largest =
        std::max(largest, {input.element_count(), input.rank() == shape.rank() && has_nhwc(input)});
  }

  // One pixel is stored in either order. A picture that is made of it alone, as a pooled one is
  // resized, tends to join others.
  const auto& first = context.input<Layout>(1);
  const bool spreads_pixel =
      context.input_count == 2 && first.rank() == 4 && first.shape[2] * first.shape[3] == 1 &&
      first.shape[channel_axis] > 1 && shape.element_count() > first.element_count();

  context.output<Layout>(0) = largest.second || spreads_pixel ? stored_as_nhwc(shape) : shape;
}

std::size_t rank_of(const Layout& layout) {
  return layout.rank();
}

Layout operand_as_nhwc(const Layout& operand, const std::size_t& rank) {
  // The rule refuses a higher rank, but perhaps only in a later stage.
  if (operand.rank() > rank) {
    return operand;
  }

  Shape shape;
  shape.resize(rank - operand.rank(), 1);
  for (const std::int64_t size : operand.shape) {
    shape.push_back(size);
  }
  return channels_last(broadcast_to(operand, shape));
}

}  // namespace

Handle<Layout> layout_like(Emitter& emit, Handle<Layout> shape,
                           std::span<const TensorHandle> inputs) {
  const auto is_dense = [](const TensorHandle& input) { return input.layout == input.shape; };

  // Live rows must come first in memory.
  if (std::ranges::all_of(inputs, is_dense) || emit.ragged_scope() != nullptr) {
    return shape;
  }

  KernelCall call{.kernel = {"layout_like", &choose_like_largest},
                  .inputs = {shape.id},
                  .results = {Result::of<Layout>()}};
  for (const TensorHandle& input : inputs) {
    call.inputs.push_back(input.layout.id);
  }
  return emit.graph().result<Layout>(emit.graph().emit(std::move(call)));
}

Layout stored_as_nhwc(const Layout& shape) {
  Layout layout = shape;
  layout.strides = dense_nhwc(shape).strides;
  std::rotate(layout.strides.begin() + channel_axis, layout.strides.end() - 1,
              layout.strides.end());
  return layout;
}

Layout channels_last(const Layout& layout) {
  Layout view = layout;
  if (layout.rank() > channel_axis) {
    std::rotate(view.shape.begin() + channel_axis, view.shape.begin() + channel_axis + 1,
                view.shape.end());
    std::rotate(view.strides.begin() + channel_axis, view.strides.begin() + channel_axis + 1,
                view.strides.end());
  }
  return view;
}

TensorHandle as_nhwc(Emitter& emit, const TensorHandle& tensor) {
  return emit.with_dense_rows({emit.apply<&dense_nhwc>("dense_nhwc", tensor.shape),
                               emit.apply<&channels_last>("channels_last", tensor.layout),
                               tensor.data});
}

TensorHandle as_nhwc_operand(Emitter& emit, const TensorHandle& operand, Handle<Layout> weights) {
  const Handle<std::size_t> rank = emit.apply<&rank_of>("rank", weights);
  return emit.view(operand, emit.apply<&operand_as_nhwc>("channels_last", operand.layout, rank));
}

TensorHandle launch_into_nhwc(Emitter& emit, const TensorKernel& kernel, ValueId parameters,
                              const std::vector<TensorHandle>& inputs, Handle<Layout> shape) {
  const Handle<Layout> stored = emit.apply<&dense_nhwc>("dense_nhwc", shape);
  return {shape, emit.apply<&stored_as_nhwc>("stored_as_nhwc", shape),
          emit.launch(kernel, parameters, inputs, {{shape, stored}}).front().data};
}

}  // namespace headrace
