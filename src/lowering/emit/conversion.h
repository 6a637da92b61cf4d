#pragma once

#include "graph/graph.h"
#include "lowering/emit/emitter.h"
#include "lowering/emit/halo.h"

namespace headrace {

/// A node's rule applied to the real shapes of a call, inside a kernel that `Conversion` emitted.
class ConcreteInference {
 public:
  explicit ConcreteInference(const KernelContext& context);

  const Operation& operation() const { return *operation_; }

  const Inference& rule() const { return rule_; }

 private:
  const Operation* operation_;
  std::vector<Facts> facts_;
  std::vector<const Facts*> inputs_;
  Inference rule_;
};

/// One node while it is lowered: the handles of its inputs and outputs.
class Conversion {
 public:
  /// Emits the node's rule as a kernel, which checks the inputs' shapes and gives the outputs'.
  /// A dynamic operation has no such kernel, and so no `output_shape` and no `evaluate`.
  Conversion(const Node& node, std::vector<LoweredValue> inputs, Emitter& emit);

  /// What a node is given when it is converted once more, for a slice.
  struct Repeat {
    /// The rule has been applied to the whole tensors, and these follow from what it gave.
    std::vector<Handle<Layout>> output_shapes;

    /// What `evaluate_with_halo` gave for the whole.
    std::optional<HaloParameters> halo{};

    /// The rows to compute, if the cut is along the axis that has the halo.
    std::optional<Handle<Range>> rows{};
  };

  Conversion(const Node& node, std::vector<LoweredValue> inputs, Emitter& emit, Repeat repeat);

  /// Calls the node's converter for the device at that place.
  void convert(Place place);

  /// What was known of the node at load.
  const Node& node() const { return node_; }

  std::size_t input_count() const { return inputs_.size(); }

  bool has_input(std::size_t index) const {
    return index < inputs_.size() && !std::holds_alternative<std::monostate>(inputs_[index]);
  }

  /// Throws `ModelError` if the node lacks that input.
  const TensorHandle& input(std::size_t index) const;

  TensorHandle optional_input(std::size_t index) const {
    return has_input(index) ? input(index) : TensorHandle();
  }

  /// For a dynamic operation, whose inputs may be dynamic too.
  const std::vector<LoweredValue>& lowered_inputs() const { return inputs_; }

  /// The inputs from `first` on, with those that are left out in their positions.
  std::vector<TensorHandle> inputs(std::size_t first = 0) const;

  /// The same, each row-major with no gaps.
  std::vector<TensorHandle> dense_inputs(std::size_t first = 0) const;

  std::size_t output_count() const { return outputs_.size(); }

  Handle<Layout> output_shape(std::size_t index = 0) const { return output_shapes_[index]; }

  const std::vector<Handle<Layout>>& output_shapes() const { return output_shapes_; }

  /// The tensor must have the shape that the rule gives.
  void set_output(const TensorHandle& tensor, std::size_t index = 0);

  void set_outputs(const std::vector<TensorHandle>& tensors);

  /// Gives all outputs, dense, by one launch.
  void launch(const TensorKernel& kernel, ValueId parameters,
              const std::vector<TensorHandle>& operands);

  /// The same with a kernel that the operator brings itself, which runs on the host. Its operands
  /// are the node's inputs with these indices, dense.
  template <class Class, class Parameters>
  void launch_on_host(std::string_view name, Handle<Parameters> parameters,
                      std::initializer_list<std::size_t> indices) {
    std::vector<TensorHandle> operands;
    for (const std::size_t index : indices) {
      operands.push_back(emit_.dense(input(index)));
    }
    launch(make_tensor_kernel<Class, Parameters>(name), parameters.id, operands);
  }

  /// The same with parameters that are known at load.
  template <class Class, class Parameters>
  void launch_on_host(std::string_view name, const Parameters& parameters,
                      std::initializer_list<std::size_t> indices) {
    launch_on_host<Class>(name, emit_.constant(parameters), indices);
  }

  /// Sets the output to a view of `tensor`.
  void set_view(const TensorHandle& tensor, Handle<Layout> layout, std::size_t index = 0) {
    set_output({output_shape(index), layout, tensor.data}, index);
  }

  /// For an output that the rule says extends an input, where the two are one variable: the layout
  /// that it has in the input's own memory. A converter accepts by launching into this layout, and
  /// its kernel must then write only the new elements, or keep the old ones in the call's
  /// `UndoLog`.
  std::optional<Handle<Layout>> extended_layout(std::size_t output = 0) const {
    return extended_layouts_.contains(output) ? std::optional(extended_layouts_.at(output))
                                              : std::nullopt;
  }

  void offer_extension(const Extension& extension);

  /// For a dynamic operation.
  void set_lowered_outputs(std::vector<LoweredValue> values) { outputs_ = std::move(values); }

  const LoweredValue& output(std::size_t index) const { return outputs_.at(index); }

  /// Emits a call of the operation's `Return method(const Inference&) const` on the real shapes. It
  /// is how a converter gets what follows from attributes and shapes, such as a slice's bounds.
  template <auto Method>
  auto evaluate(std::string_view name) {
    return evaluate<Method>(name, Method);
  }

  /// The same for the parameters of a node with a halo link, which `primitives/rows.h` knows. They
  /// always come from the whole tensors' shapes, and are then narrowed to a slice's rows.
  template <auto Method>
  auto evaluate_with_halo(std::string_view name, const Halo* of_kernel = nullptr) {
    using Parameters = typename decltype(evaluate<Method>(name))::Type;

    auto parameters = halo_ ? Handle<Parameters>{halo_->parameters} : evaluate<Method>(name);
    if (rows_) {
      parameters = emit_.apply<&narrow_to_rows<Parameters>>("narrow", parameters, *rows_);
    }
    halo_ = {of_kernel != nullptr ? of_kernel : &halo_of<Parameters>, parameters.id};
    return parameters;
  }

  const std::optional<HaloParameters>& halo() const { return halo_; }

 private:
  template <auto Method, class Class, class Return>
  Handle<Return> evaluate(std::string_view name,
                          Return (Class::* /*method*/)(const Inference&) const) {
    const KernelFunction run = [](const KernelContext& context) {
      const ConcreteInference concrete(context);
      context.output<Return>(0) =
          (static_cast<const Class&>(concrete.operation()).*Method)(concrete.rule());
    };

    return emit_.graph().result<Return>(emit_.graph().emit(
        {.kernel = {name, run}, .inputs = rule_inputs_, .results = {Result::of<Return>()}}));
  }

  void gather_rule_inputs();

  const Node& node_;
  Emitter& emit_;
  std::vector<LoweredValue> inputs_;
  std::vector<ValueId> rule_inputs_;
  std::vector<Handle<Layout>> output_shapes_;
  std::vector<LoweredValue> outputs_;
  std::optional<HaloParameters> halo_;
  std::optional<Handle<Range>> rows_;
  std::map<std::size_t, Handle<Layout>> extended_layouts_;
};

/// The one handle for all values that are known at load to have this type and shape. It is
/// `computed`, if that is the first and the shape is not fixed.
Handle<Layout> shared_shape(Emitter& emit, const Facts& facts, Handle<Layout> computed);

}  // namespace headrace
