#pragma once

#include <unordered_set>

#include "lowering/emit/registries.h"
#include "lowering/exec_graph/exec_graph.h"

namespace headrace {

class RaggedScope;

using Integers = std::vector<std::int64_t>;

namespace detail {

template <auto Function, class... Arguments>
void apply_function(const KernelContext& context) {
  [&]<std::size_t... Indices>(std::index_sequence<Indices...>) {
    using Return = std::invoke_result_t<decltype(Function), const Arguments&...>;
    if constexpr (std::is_void_v<Return>) {
      Function(context.input<Arguments>(Indices)...);
    } else {
      context.output<Return>(0) = Function(context.input<Arguments>(Indices)...);
    }
  }(std::index_sequence_for<Arguments...>());
}

}  // namespace detail

/// Dense tensors of these shapes with no data yet, as a launch takes its outputs.
std::vector<TensorHandle> dense_tensors(const std::vector<Handle<Layout>>& shapes);

/// What converters emit with. None of it takes a stage: each kernel's follows from its inputs.
class Emitter {
 public:
  Emitter(ExecGraph& graph, const Target& target) : graph_(graph), target_(target) {
    set_placement(Place::device, 0);
  }

  /// For kernels of any form, ordering edges, releases and values made once.
  ExecGraph& graph() { return graph_; }

  const Target& target() const { return target_; }

  /// Says where the next primitives run, and on which logical stream.
  void set_placement(Place place, std::size_t stream);

  /// Null unless the node that is being converted works on ragged rows.
  const RaggedScope* ragged_scope() const { return ragged_scope_; }

  void set_ragged_scope(RaggedScope* scope) { ragged_scope_ = scope; }

  /// How many threads a kernel of that scope may use.
  Handle<int> threads_in(ScopeId scope);

  /// The device whose kernels `kernel_for` gives.
  const Device& device() const { return device_at(place_); }

  /// The target's, unless that is one which the host's kernels lack and they are next.
  DataType precision() const {
    const bool is_lacking = device().is_host() && target_.precision == DataType::float16;
    return is_lacking ? DataType::float32 : target_.precision;
  }

  template <class T>
  Handle<T> constant(T value) {
    return graph_.constant(std::move(value));
  }

  /// `tensor` is contiguous and owns its memory.
  TensorHandle constant_tensor(const Tensor& tensor);

  Handle<Layout> dense_constant(DataType dtype, const Shape& shape);

  /// Emits a call of a plain function of the handles' values.
  template <auto Function, class... Arguments>
  auto apply(std::string_view name, Handle<Arguments>... arguments) {
    using Return = std::invoke_result_t<decltype(Function), const Arguments&...>;

    return graph_.result<Return>(graph_.emit({
        .kernel = {name, &detail::apply_function<Function, Arguments...>},
        .inputs = {arguments.id...},
        .results = {Result::of<Return>()},
    }));
  }

  /// The same for a function that returns nothing, and throws if its arguments are wrong.
  template <auto Function, class... Arguments>
  void check(std::string_view name, Handle<Arguments>... arguments) {
    graph_.emit({.kernel = {name, &detail::apply_function<Function, Arguments...>},
                 .inputs = {arguments.id...},
                 .is_check = true});
  }

  /// Emits the device's kernel for a primitive with one output.
  template <class Parameters>
  TensorHandle launch(const Primitive<Parameters>& primitive, const Parameters& parameters,
                      const std::vector<TensorHandle>& inputs, Handle<Layout> shape) {
    return launch(primitive, parameters, inputs, shape, shape);
  }

  /// The same, where the kernel is to see its output as another dense shape of the same size.
  template <class Parameters>
  TensorHandle launch(const Primitive<Parameters>& primitive, const Parameters& parameters,
                      const std::vector<TensorHandle>& inputs, Handle<Layout> shape,
                      Handle<Layout> seen_as) {
    const TensorHandle result =
        launch(kernel_for(primitive), constant(parameters).id, inputs, {{shape, seen_as}}).front();
    return result.layout == seen_as ? TensorHandle{shape, shape, result.data} : result;
  }

  /// Emits a kernel that an operator brings itself, and that runs on the host.
  template <class Class, class Parameters>
  std::vector<TensorHandle> launch_on_host(std::string_view name, Handle<Parameters> parameters,
                                           const std::vector<TensorHandle>& inputs,
                                           const std::vector<Handle<Layout>>& shapes) {
    return launch(make_tensor_kernel<Class, Parameters>(name), parameters.id, inputs,
                  dense_tensors(shapes));
  }

  /// The general form, which brings the inputs to where the kernel runs, and gives `outputs` their
  /// data there. `call` holds what else is to be said of the launch, such as its moves.
  std::vector<TensorHandle> launch(const TensorKernel& kernel, ValueId parameters,
                                   const std::vector<TensorHandle>& inputs,
                                   std::vector<TensorHandle> outputs, KernelCall call = {});

  template <class Parameters>
  TensorKernel kernel_for(const Primitive<Parameters>& primitive) const {
    return kernel_at(place_, primitive);
  }

  /// The tensor itself if it can be read at that place, and else a dense copy there.
  TensorHandle bring_to(Place place, const TensorHandle& tensor);

  // Each of the next three gives a view of the tensor if the strides of a call allow, and else a
  // dense copy.

  /// The same elements in another shape.
  TensorHandle reshape(const TensorHandle& tensor, Handle<Layout> shape);

  /// Row-major with no gaps.
  TensorHandle dense(const TensorHandle& tensor);

  /// With stride 1 along the last axis.
  TensorHandle with_dense_rows(const TensorHandle& tensor);

  /// A view with that layout.
  TensorHandle view(const TensorHandle& tensor, Handle<Layout> layout);

  /// Puts the tensor in a buffer that the caller provides; where it can, its producer writes there.
  Handle<Buffer> deliver(const TensorHandle& tensor, Place place = Place::host);

  Handle<Integers> integers(const TensorHandle& tensor);

  /// A tensor of that type and shape.
  TensorHandle from_integers(Handle<Integers> integers, Handle<Layout> shape);

  /// Lets tensors of this shape be computed in the shape stage, and so kept by each plan.
  void mark_small(Handle<Layout> shape) { small_shapes_.insert(shape.id); }

  bool is_small(Handle<Layout> shape) const { return small_shapes_.contains(shape.id); }

  bool is_on_device(const TensorHandle& tensor) const {
    return graph_.place_of(tensor.data) == Place::device;
  }

 private:
  const Device& device_at(Place place) const {
    return place == Place::device ? target_.device : target_.device.host();
  }

  template <class Parameters>
  TensorKernel kernel_at(Place place, const Primitive<Parameters>& primitive) const {
    TensorKernel kernel = target_.registries.kernels.find(device_at(place).name(), primitive);
    kernel.place = place;
    return kernel;
  }

  /// What a kernel gets for an optional input that is left out.
  TensorHandle left_out();

  /// A dense copy at `place`, which a kernel at the tensor's own place can write to.
  Handle<Buffer> copy(const TensorHandle& tensor, const TensorHandle& result, Place place,
                      KernelCall call);

  KernelId emit_launch(const TensorKernel& kernel, ValueId parameters,
                       const std::vector<TensorHandle>& inputs,
                       const std::vector<TensorHandle>& outputs, KernelCall call);

  TensorHandle view_or_copy(const TensorHandle& tensor, Handle<Layout> shape,
                            Handle<std::optional<Layout>> view);

  ExecGraph& graph_;
  const Target& target_;
  Place place_ = Place::host;
  std::uint8_t device_lane_ = 0;
  RaggedScope* ragged_scope_ = nullptr;
  std::unordered_set<ValueId> small_shapes_;
};

}  // namespace headrace
