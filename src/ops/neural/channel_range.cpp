#include "ops/neural/channel_range.h"

#include "lowering/emit/channels_last.h"

namespace headrace {
namespace {

Layout only_channels(const Layout& input, const Range& channels) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(input.dtype));

  Layout view = input;
  view.byte_offset += channels.first * input.strides[channel_axis] * element_bytes;
  view.shape[channel_axis] = channels.count;
  return view;
}

}  // namespace

void ChannelRange::infer(Inference& rule) const {
  Dims shape = rule.shape(0);
  shape[channel_axis] = channels_.count;

  rule.set_type(rule.dtype(0));
  rule.set_shape(shape);
  rule.mark_view();
  rule.link_axes_but(0, channel_axis);
  rule.prove();
}

void ChannelRange::convert(Conversion& node, Emitter& emit) const {
  const TensorHandle& input = node.input(0);
  node.set_view(
      input, emit.apply<&only_channels>("channel_range", input.layout, emit.constant(channels_)));
}

}  // namespace headrace
