#pragma once

#include "lowering/emit/conversion.h"
#include "lowering/emit/nested_call.h"

namespace headrace {

/// A plain function from whole values to one. It is for sequences, maps and optional values, and
/// for a result whose shape is as much work to find as its elements.
class ValueOperation : public Operation {
 public:
  /// An input that is left out is no tensor.
  using Arguments = std::span<const Tensor>;

  bool is_dynamic() const final { return true; }

  void convert(Conversion& node, Emitter& emit) const override {
    const Setup setup{node.node().op->operation, node.input_count()};
    const KernelCall call{.kernel = {"compute_value", &run}, .inputs = {emit.constant(setup).id}};
    node.set_lowered_outputs(emit_dynamic(emit, call, node.lowered_inputs(), 1));
  }

 protected:
  /// Throws `ModelError` unless the input is a sequence.
  static DataType item_type(const Inference& rule, std::size_t input = 0) {
    if (!rule.input(input).is_sequence || rule.input(input).is_map()) {
      fail<ModelError>("input {} must be a sequence of tensors", input);
    }
    return rule.dtype(input);
  }

  static void require_array(const Inference& rule, std::size_t input) {
    if (!rule.input(input).is_array()) {
      fail<ModelError>("input {} must be a plain tensor", input);
    }
  }

 private:
  struct Setup {
    std::shared_ptr<const Operation> operation;
    std::size_t input_count = 0;
  };

  /// What it keeps of an argument must be `owned`.
  virtual Tensor compute(Arguments arguments) const = 0;

  static void run(const KernelContext& context) {
    const auto& setup = context.input<Setup>(0);

    std::vector<Tensor> arguments(setup.input_count);
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      arguments[index] = context.input<Tensor>(1 + index);
    }
    context.output<Tensor>(0) =
        static_cast<const ValueOperation&>(*setup.operation).compute(arguments);
  }
};

}  // namespace headrace
