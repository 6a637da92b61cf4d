#include "lowering/emit/emitter.h"

#include "base/elements.h"
#include "lowering/emit/ragged_scope.h"
#include "primitives/movement.h"
#include "runtime/streams/lanes.h"

namespace headrace {
namespace {

using MaybeView = std::optional<Layout>;

Layout shape_of(const Layout& layout) {
  return Layout::dense(layout.dtype, layout.shape);
}

MaybeView reshaped_to(const Layout& layout, const Layout& shape) {
  return reshaped(layout, shape.shape);
}

MaybeView if_dense(const Layout& layout) {
  return layout.is_dense() ? reshaped(layout, layout.shape) : std::nullopt;
}

MaybeView if_rows_are_dense(const Layout& layout) {
  const bool is_fit = layout.rank() == 0 || layout.shape.back() == 1 || layout.strides.back() == 1;
  return is_fit ? MaybeView(layout) : std::nullopt;
}

void choose_view_or_copy(const KernelContext& context) {
  const auto& view = context.input<MaybeView>(0);
  context.output<Layout>(0) = view ? *view : context.input<Layout>(1);
  context.output<bool>(1) = view.has_value();
}

TensorKernelSetup with_threads(TensorKernelSetup setup, const int& threads) {
  setup.threads = threads;
  return setup;
}

Integers integers_of(const Layout& layout, const Buffer& buffer) {
  return read_integers(tensor_at(layout, buffer.address));
}

Buffer buffer_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.data()), tensor.owner(),
          tensor.element_count() * size_of(tensor.dtype())};
}

Buffer buffer_of_integers(const Integers& integers, const Layout& shape) {
  return buffer_of(make_tensor(shape.dtype, shape.shape, integers));
}

/// Copies a dense tensor between the host and the device.
template <Place Destination>
class TransferKernel {
 public:
  TransferKernel(const Device* device, const Operands& operands)
      : device_(device), bytes_(operands.input(0).byte_count()) {}

  void launch(const Launch& launch) const {
    constexpr Place origin = Destination == Place::device ? Place::staging : Place::device;
    device_->copy({launch.output(), Destination}, {const_cast<std::byte*>(launch.input(0)), origin},
                  bytes_, launch.stream);
  }

 private:
  const Device* device_;
  std::size_t bytes_;
};

}  // namespace

std::vector<TensorHandle> dense_tensors(const std::vector<Handle<Layout>>& shapes) {
  std::vector<TensorHandle> tensors;
  tensors.reserve(shapes.size());
  for (const Handle<Layout> shape : shapes) {
    tensors.push_back({shape, shape});
  }
  return tensors;
}

void Emitter::set_placement(Place place, std::size_t stream) {
  const bool has_device = !target_.device.is_host();
  const std::size_t first_lane = first_stream_lane(target_.device);
  const auto lane = static_cast<std::uint8_t>(first_lane + stream % (max_lanes - first_lane));

  place_ = has_device ? place : Place::host;
  device_lane_ = lane;
  graph_.set_lane(has_device ? 0 : lane);
}

Handle<int> Emitter::threads_in(ScopeId scope) {
  return scope == 0 ? constant(target_.threads) : graph_.scope(scope).threads;
}

TensorHandle Emitter::bring_to(Place place, const TensorHandle& tensor) {
  const bool goes_to_device = place == Place::device && !target_.device.is_host();
  if (is_on_device(tensor) == goes_to_device) {
    return tensor;
  }

  TensorHandle result{tensor.shape, tensor.shape};
  TensorHandle source = dense(tensor);

  if (goes_to_device && graph_.stage_of(source.data.id) == Stage::run) {
    source = {tensor.shape, tensor.shape,
              copy(source, result, Place::staging, {.moves = {{source, tensor.shape}}})};
  }

  TensorKernel transfer =
      goes_to_device
          ? make_tensor_kernel<TransferKernel<Place::device>, const Device*>("upload")
          : make_tensor_kernel<TransferKernel<Place::staging>, const Device*>("download");
  transfer.place = Place::device;

  const Result buffer =
      Result::buffer(tensor.shape, goes_to_device ? Place::device : Place::staging);
  result.data = graph_.result<Buffer>(emit_launch(transfer, constant(&target_.device).id, {source},
                                                  {result}, {.results = {buffer}}));
  return result;
}

Handle<Buffer> Emitter::copy(const TensorHandle& tensor, const TensorHandle& result, Place place,
                             KernelCall call) {
  const TensorKernel kernel =
      kernel_at(is_on_device(tensor) ? Place::device : Place::host, copy_primitive);

  call.results = {Result::buffer(result.shape, place)};
  return graph_.result<Buffer>(
      emit_launch(kernel, constant(NoParameters()).id, {tensor}, {result}, std::move(call)));
}

TensorHandle Emitter::constant_tensor(const Tensor& tensor) {
  const Handle<Layout> shape = dense_constant(tensor.dtype(), tensor.shape());
  return {shape, shape, constant(buffer_of(tensor))};
}

TensorHandle Emitter::left_out() {
  const auto layout = graph_.once<Layout>("left out", [&] { return constant(Layout()); });
  return {layout, layout, graph_.once<Buffer>("left out", [&] { return constant(Buffer()); })};
}

Handle<Layout> Emitter::dense_constant(DataType dtype, const Shape& shape) {
  // Keyed by its text, since a layout's own bytes include padding.
  const Layout layout = Layout::dense(dtype, shape);
  return graph_.once<Layout>(to_string(layout), [&] { return constant(layout); });
}

std::vector<TensorHandle> Emitter::launch(const TensorKernel& kernel, ValueId parameters,
                                          const std::vector<TensorHandle>& inputs,
                                          std::vector<TensorHandle> outputs, KernelCall call) {
  if (kernel.store.run != nullptr) {
    outputs.front().layout =
        graph_.result<Layout>(graph_.emit({.kernel = kernel.store,
                                           .inputs = {outputs.front().layout.id, parameters},
                                           .results = {Result::of<Layout>()}}));
  }

  for (const TensorHandle& output : outputs) {
    call.results.push_back(Result::buffer(output.layout, kernel.place));
  }

  std::vector<TensorHandle> operands = inputs;
  for (TensorHandle& operand : operands) {
    operand = operand.is_left_out() ? left_out() : bring_to(kernel.place, operand);
  }
  for (KernelCall::Move& move : call.moves) {
    move.source = bring_to(kernel.place, move.source);
  }
  const KernelId launch = emit_launch(kernel, parameters, operands, outputs, std::move(call));

  for (std::size_t index = 0; index < outputs.size(); ++index) {
    outputs[index].data = graph_.result<Buffer>(launch, index);
  }
  return outputs;
}

KernelId Emitter::emit_launch(const TensorKernel& kernel, ValueId parameters,
                              const std::vector<TensorHandle>& inputs,
                              const std::vector<TensorHandle>& outputs, KernelCall call) {
  const TensorKernelSetup setup{target_.threads, static_cast<int>(inputs.size()), kernel.cost,
                                target_.allows_tf32 ? 1 : 0, &target_.device};
  KernelCall prepare{
      .kernel = kernel.prepare, .results = {Result::of<PreparedKernel>()}, .may_have_twins = true};
  prepare.inputs.reserve(2 + inputs.size() + outputs.size());
  prepare.inputs = {parameters, constant(setup).id};

  for (const auto* tensors : {&inputs, &outputs}) {
    for (const TensorHandle& tensor : *tensors) {
      prepare.inputs.push_back(tensor.layout.id);
    }
  }
  if (kernel.has_workspace) {
    prepare.results.push_back(Result::of<Layout>());
  }
  if (const ScopeId scope = graph_.infer_scope(prepare); scope != 0) {
    prepare.inputs[1] =
        apply<&with_threads>("share_threads", constant(setup), threads_in(scope)).id;
  }
  const KernelId prepared = graph_.emit(std::move(prepare));

  call.kernel = kernel.launch;
  call.inputs.reserve(1 + 2 * inputs.size() + outputs.size());
  call.inputs = {graph_.result<PreparedKernel>(prepared).id};
  for (const TensorHandle& input : inputs) {
    call.inputs.insert(call.inputs.end(), {input.layout.id, input.data.id});
  }
  for (const TensorHandle& output : outputs) {
    call.inputs.push_back(output.layout.id);
  }

  const bool is_ragged =
      ragged_scope_ != nullptr && std::ranges::any_of(inputs, [&](const TensorHandle& input) {
        return ragged_scope_->is_packed(input);
      });
  if (is_ragged) {
    call.inputs.push_back(ragged_scope_->share().id);
  }

  // Calls only gain by meeting at weights.
  if (call.kernel.run_together != nullptr &&
      (is_ragged || graph_.stage_of(inputs[1].data.id) != Stage::load)) {
    call.kernel.run_together = nullptr;
  }
  if (kernel.has_workspace) {
    call.results.push_back(Result::buffer(graph_.result<Layout>(prepared, 1), kernel.place));
  }
  if (kernel.place == Place::device) {
    call.lane = device_lane_;
  }

  // A large tensor that follows from shapes alone is cheaper to compute in each call than to keep
  // in each plan.
  const bool are_small = std::ranges::all_of(
      outputs, [&](const TensorHandle& output) { return is_small(output.shape); });
  if (graph_.infer_stage(call) == Stage::shape && !are_small) {
    call.earliest_stage = Stage::run;
  }

  const KernelId launch = graph_.emit(std::move(call));
  if (is_ragged) {
    ragged_scope_->mark_packed(graph_.result<Buffer>(launch));
  }
  return launch;
}

TensorHandle Emitter::reshape(const TensorHandle& tensor, Handle<Layout> shape) {
  if (tensor.layout == tensor.shape) {
    return {shape, shape, tensor.data};
  }
  return view_or_copy(tensor, shape, apply<&reshaped_to>("reshape", tensor.layout, shape));
}

TensorHandle Emitter::dense(const TensorHandle& tensor) {
  if (tensor.layout == tensor.shape) {
    return tensor;
  }
  return view_or_copy(tensor, tensor.shape, apply<&if_dense>("is_dense", tensor.layout));
}

TensorHandle Emitter::with_dense_rows(const TensorHandle& tensor) {
  if (tensor.layout == tensor.shape) {
    return tensor;
  }
  return view_or_copy(tensor, tensor.shape,
                      apply<&if_rows_are_dense>("has_dense_rows", tensor.layout));
}

TensorHandle Emitter::view_or_copy(const TensorHandle& tensor, Handle<Layout> shape,
                                   Handle<MaybeView> view) {
  TensorHandle result{shape, shape};
  KernelCall call;

  // Only the run stage has a memory plan to skip the copy. Earlier stages run rarely, and just
  // copy. Nor can a closure's plan put its buffer inside one that is not its own.
  const bool is_own = graph_.scope_of(tensor.data.id) >= graph_.scope_of(view.id);
  if (graph_.stage_of(tensor.data.id) == Stage::run && is_own) {
    const KernelId choice = graph_.emit({.kernel = {"view_or_copy", &choose_view_or_copy},
                                         .inputs = {view.id, shape.id},
                                         .results = {Result::of<Layout>(), Result::of<bool>()}});
    result.layout = graph_.result<Layout>(choice, 0);
    call.view = {tensor.data, graph_.result<bool>(choice, 1)};
  }

  result.data =
      copy(tensor, result, is_on_device(tensor) ? Place::device : Place::host, std::move(call));
  return result;
}

TensorHandle Emitter::view(const TensorHandle& tensor, Handle<Layout> layout) {
  return {apply<&shape_of>("shape_of", layout), layout, tensor.data};
}

Handle<Buffer> Emitter::deliver(const TensorHandle& tensor, Place place) {
  const TensorHandle source = bring_to(place, tensor);
  return copy(
      source, {tensor.shape, tensor.shape}, place,
      {.earliest_stage = Stage::run, .is_distinct = true, .moves = {{source, source.shape}}});
}

Handle<Integers> Emitter::integers(const TensorHandle& tensor) {
  const TensorHandle source = bring_to(Place::host, tensor);
  return apply<&integers_of>("read_integers", source.layout, source.data);
}

TensorHandle Emitter::from_integers(Handle<Integers> integers, Handle<Layout> shape) {
  return {shape, shape, apply<&buffer_of_integers>("write_integers", integers, shape)};
}

}  // namespace headrace
