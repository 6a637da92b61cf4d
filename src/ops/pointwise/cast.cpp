#include "ops/pointwise/cast.h"

#include "base/data_types.h"
#include "ops/pointwise/strings.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

Term clamped(const Term& x, DataType dtype) {
  return x.at_least(range_of(dtype).lowest).at_most(range_of(dtype).highest);
}

Term saturated(const Term& x, DataType dtype) {
  const bool lacks_infinity_rule =
      x.node().definition().opset < 24 &&
      (dtype == DataType::float8_e4m3fnuz || dtype == DataType::float8_e5m2fnuz);

  // These types turned an infinity into NaN until opset 24.
  return lacks_infinity_rule ? clamped(x, dtype) + x * 0 : clamped(x, dtype);
}

/// The cast itself rounds down, so a number that is to go up is doubled first.
Term round_to_power_of_two(const Term& x, const Definition& definition) {
  enum Mode : std::uint8_t { up, down, nearest };

  const std::size_t mode = definition.choice("round_mode", {"up", "down", "nearest"});
  if (mode == down) {
    return x;
  }

  const Term below = x.to(DataType::float8_e8m0fnu).to(x.dtype());
  return select(mode == up ? below < x : below * 1.5 <= x, x * 2, x);
}

Layout retyped(const Layout& layout, const DataType& dtype) {
  Layout view = layout;
  view.dtype = dtype;
  return view;
}

class Reinterpret final : public Operation {
 public:
  static constexpr std::string_view type_name = "Reinterpret";

  explicit Reinterpret(DataType dtype) : dtype_(dtype) {}

  auto identity() const { return std::tie(dtype_); }

  void infer(Inference& rule) const override {
    if (dtype_ == DataType::string) {
      fail<ModelError>("strings have no bits to cast");
    }
    if (bits_of(rule.dtype(0)) != bits_of(dtype_)) {
      fail<ModelError>("{} and {} differ in width", rule.dtype(0), dtype_);
    }

    rule.set_type(dtype_);
    if (rule.has_ranks()) {
      rule.set_shape(rule.shape(0));
      rule.link_broadcast_axes(0);
      rule.prove();
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const TensorHandle& input = node.input(0);
    node.set_view(input, emit.apply<&retyped>("reinterpret", input.layout, emit.constant(dtype_)));
  }

 private:
  DataType dtype_;
};

DataType target_type(const Expansion& node) {
  return data_type_from_onnx(node.definition().required<std::int64_t>("to"));
}

/// Whether a chain of operators has kept this 16-bit value in float32, where it may have outgrown
/// its type. A softmax's results cannot, and rounding them would keep attention from being fused.
bool may_be_out_of_range(const Value& value) {
  if (value.widened == nullptr) {
    return false;
  }
  const Node* producer = value.widened->producer;
  return producer == nullptr || producer->op->type != "Softmax";
}

void cast_input(Expansion& node, DataType dtype) {
  // They apply to some types only.
  node.definition().ignore({"saturate", "round_mode"});

  // A cast to a value's own type still gives it the range of that type.
  if (const Value* input = node.exact_input(0);
      input->facts.dtype == dtype && may_be_out_of_range(*input)) {
    node.round_inputs();
    node.set_output(node.input(0));
    return;
  }

  Value* input = node.exact_input(0);
  if (input->facts.dtype == DataType::string && dtype != DataType::string) {
    input = parse_numbers(node, input, is_narrow_float(dtype) ? DataType::float64 : dtype);
  } else if (input->facts.dtype != DataType::string && dtype == DataType::string) {
    input = print_numbers(node, input);
  }
  node.set_output(cast_by_attributes({node, input}, dtype));
}

void expand_cast(Expansion& node) {
  cast_input(node, target_type(node));
}

void expand_cast_like(Expansion& node) {
  cast_input(node, node.exact_input(1)->facts.dtype);
}

void expand_bit_cast(Expansion& node) {
  // A boolean in memory must be 0 or 1.
  const DataType dtype = target_type(node);
  const Reinterpret reinterpret(dtype == DataType::boolean ? DataType::uint8 : dtype);
  node.set_output(cast(node, node.apply(reinterpret, {node.exact_input(0)}), dtype));
}

}  // namespace

Term cast_by_attributes(const Term& input, DataType dtype) {
  if (input.dtype() == dtype || !is_narrow_float(dtype) || bits_of(dtype) != 8) {
    return input.to(dtype);
  }

  const Definition& definition = input.node().definition();
  Term x = input.to(DataType::float64);
  if (definition.flag("saturate", /*fallback=*/true)) {
    x = saturated(x, dtype);
  }
  if (dtype == DataType::float8_e8m0fnu) {
    x = round_to_power_of_two(x, definition);
  }
  return x.to(dtype);
}

void register_cast(Registrar& registrar) {
  registrar.add_expansion("BitCast", 26, &expand_bit_cast);
  registrar.add_expansion("Cast", 6, &expand_cast);
  registrar.add_expansion("CastLike", 15, &expand_cast_like);
}

}  // namespace headrace
