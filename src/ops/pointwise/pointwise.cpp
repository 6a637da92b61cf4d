#include "ops/pointwise/pointwise.h"

#include "base/data_types.h"
#include "lowering/emit/channels_last.h"
#include "lowering/emit/conversion.h"

namespace headrace {
namespace {

PointwiseProgram single_instruction(Function function, DataType dtype) {
  PointwiseProgram program{.input_count = static_cast<std::uint8_t>(arity_of(function))};
  Instruction instruction{function, dtype};
  for (std::uint8_t index = 0; index < program.input_count; ++index) {
    instruction.operands[index] = index;
  }
  program.append(instruction);
  return program;
}

Dim compare_equal(const Dim& left, const Dim& right) {
  const Dim difference = left - right;
  if (difference == 0) {
    return 1;
  }
  const bool differ = (difference - 1).is_non_negative() || (-1 - difference).is_non_negative();
  return differ ? 0 : Dim::unknown();
}

/// The functions that exporters use on sizes.
Dim apply_to_sizes(Function function, const Dims& operands) {
  switch (function) {
    case Function::cast:
      return operands[0];
    case Function::add:
      return operands[0] + operands[1];
    case Function::subtract:
      return operands[0] - operands[1];
    case Function::multiply:
      return operands[0] * operands[1];
    case Function::divide:
      // Truncating is rounding down only above zero.
      return operands[0].is_non_negative() && (operands[1] - 1).is_non_negative()
                 ? floor_divide(operands[0], operands[1])
                 : Dim::unknown();
    case Function::equal:
      return compare_equal(operands[0], operands[1]);
    case Function::select:
      return operands[0].is_number() ? operands[operands[0] == 0 ? 2 : 1] : Dim::unknown();
    default:
      return Dim::unknown();
  }
}

/// Numbers this large are limits such as a slice's "to the end". Arithmetic on them wraps, which
/// arithmetic on sizes does not.
bool is_huge(const Dim& dim) {
  constexpr std::int64_t limit = std::int64_t{1} << 31;
  return dim.is_number() && (dim.value() > limit || dim.value() < -limit);
}

}  // namespace

Pointwise Pointwise::of(Function function, const std::vector<Value*>& operands) {
  if (operands.size() != arity_of(function) || std::ranges::contains(operands, nullptr)) {
    fail<ModelError>("it needs {} inputs", arity_of(function));
  }

  const DataType dtype = operands.back()->facts.dtype;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const bool is_condition = function == Function::select && index == 0;
    const DataType expected = is_condition ? DataType::boolean : dtype;
    if (operands[index]->facts.dtype != expected) {
      fail<ModelError>("input {} must hold {}, but holds {}", index, expected,
                       operands[index]->facts.dtype);
    }
  }

  if (dtype == DataType::string || !is_defined_for(function, dtype)) {
    fail<UnsupportedError>("{} is not supported on {}", name_of(function), dtype);
  }
  return Pointwise(single_instruction(function, result_type(function, dtype)));
}

Pointwise Pointwise::cast_to(DataType dtype) {
  return Pointwise(single_instruction(Function::cast, dtype));
}

std::optional<Function> Pointwise::single_function() const {
  if (program_.instruction_count != 1) {
    return std::nullopt;
  }

  const Instruction& first = program_.storage.front();
  constexpr std::array<std::uint8_t, 3> in_order = {0, 1, 2};
  const std::size_t arity = arity_of(first.function);

  const bool is_plain =
      program_.input_count == arity &&
      std::equal(in_order.begin(), in_order.begin() + arity, first.operands.begin());
  return is_plain ? std::optional(first.function) : std::nullopt;
}

void Pointwise::infer(Inference& rule) const {
  rule.set_type(program_.instructions().back().dtype);
  if (!rule.has_ranks()) {
    return;
  }

  Dims shape;
  for (std::size_t index = 0; index < rule.input_count(); ++index) {
    shape = broadcast(shape, rule.shape(index));
  }
  rule.set_shape(shape);
  rule.prove(rule.surely_broadcast(0));

  for (std::size_t index = 0; index < rule.input_count(); ++index) {
    rule.link_broadcast_axes(index);
  }
}

std::optional<Contents> Pointwise::infer_contents(const Inference& rule) const {
  const std::optional<Function> function = single_function();
  const bool is_lossy = function == Function::cast && rule.output().dtype == DataType::boolean;
  if (!function || is_lossy || rule.output().shape->size() > 1) {
    return std::nullopt;
  }

  std::vector<Contents> inputs;
  for (std::size_t index = 0; index < rule.input_count(); ++index) {
    const bool is_tracked =
        rule.dtype(index) == DataType::int64 || rule.dtype(index) == DataType::boolean;
    std::optional<Contents> contents = is_tracked ? rule.contents(index) : std::nullopt;
    if (!contents || std::ranges::any_of(*contents, is_huge)) {
      return std::nullopt;
    }
    inputs.push_back(std::move(*contents));
  }

  Contents result(product(*rule.output().shape).value());
  for (std::size_t element = 0; element < result.size(); ++element) {
    Dims operands;
    for (const Contents& input : inputs) {
      operands.push_back(input[input.size() == 1 ? 0 : element]);
    }
    result[element] = apply_to_sizes(*function, operands);
  }
  return result;
}

void Pointwise::convert(Conversion& node, Emitter& emit) const {
  const std::vector<TensorHandle> inputs = node.inputs();
  const Handle<Layout> shape = node.output_shape();
  node.set_outputs(emit.launch(emit.kernel_for(pointwise_primitive), emit.constant(program_).id,
                               inputs, {{shape, layout_like(emit, shape, inputs)}}));
}

Value* apply(Expansion& node, Function function, const std::vector<Value*>& operands) {
  return node.apply(Pointwise::of(function, operands), operands);
}

Value* cast(Expansion& node, Value* value, DataType dtype) {
  if (value->facts.dtype == dtype) {
    return value;
  }

  if (value->facts.dtype == DataType::string || dtype == DataType::string) {
    fail<ModelError>("it needs {}, but has {}", dtype, value->facts.dtype);
  }

  // Devices cast a narrow type to one type and from one type. Neither step on the way rounds.
  if (is_narrow(value->facts.dtype) && dtype != DataType::float32) {
    value = cast(node, value, DataType::float32);
  }
  if (is_narrow_float(dtype)) {
    value = cast(node, value, DataType::float64);
  } else if (is_narrow(dtype)) {
    value = cast(node, cast(node, value, DataType::int64), DataType::int8);
  }
  return node.apply(Pointwise::cast_to(dtype), {value});
}

Expander expand_to(Function function) {
  return [function](Expansion& node) { node.set_output(apply(node, function, node.inputs())); };
}

void infer_epilogue(Inference& rule, std::size_t first) {
  for (std::size_t index = first; index < rule.input_count(); ++index) {
    require_broadcast_to(rule.shape(index), *rule.output().shape);
    rule.link_like_others(index);
  }
}

}  // namespace headrace
