#include <cctype>

#include "ops/math/matmul.h"
#include "ops/registrar.h"
#include "primitives/matmul.h"
#include "primitives/recurrence.h"

namespace headrace {
namespace {

enum Input : std::uint8_t {
  sequence,
  input_weights,
  recurrent_weights,
  biases,
  lengths,
  initial_hidden,
  initial_cell,
  peepholes,
};

constexpr std::array<std::string_view, peepholes + 1> input_names = {
    "X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"};

struct NamedActivation {
  std::string_view name;
  Activation defaults;

  /// How many of alpha and beta it takes.
  int parameter_count = 0;
};

constexpr auto named_activations = std::to_array<NamedActivation>({
    {"sigmoid", {Activation::Kind::sigmoid}},
    {"tanh", {Activation::Kind::tanh}},
    {"relu", {Activation::Kind::relu}},
    {"affine", {Activation::Kind::affine, 1, 0}, 2},
    {"leakyrelu", {Activation::Kind::leaky_relu, 0.01F}, 1},
    {"thresholdedrelu", {Activation::Kind::thresholded_relu, 1}, 1},
    {"scaledtanh", {Activation::Kind::scaled_tanh, 1, 1}, 2},
    {"hardsigmoid", {Activation::Kind::hard_sigmoid, 0.2F, 0.5F}, 2},
    {"elu", {Activation::Kind::elu, 1}, 1},
    {"softsign", {Activation::Kind::softsign}},
    {"softplus", {Activation::Kind::softplus}},
});

const NamedActivation& find_activation(std::string_view name) {
  for (const NamedActivation& activation : named_activations) {
    if (std::ranges::equal(name, activation.name, {},
                           [](unsigned char letter) { return std::tolower(letter); })) {
      return activation;
    }
  }
  fail<ModelError>("'{}' is not an activation", name);
}

std::span<const std::string_view> default_activations(Cell cell) {
  static constexpr std::array<std::string_view, 3> names = {"Sigmoid", "Tanh", "Tanh"};
  return cell == Cell::simple ? std::span(names).last(1)
                              : std::span(names).first(cell == Cell::gru ? 2 : 3);
}

/// Each activation that takes an alpha or a beta takes the next one from its list.
void parse_activations(const Definition& definition, std::size_t directions,
                       RecurrenceParameters& parameters) {
  const std::span defaults = default_activations(parameters.cell);
  const auto names = definition.find<std::vector<std::string>>("activations");
  if (names && names->size() < directions * defaults.size()) {
    fail<ModelError>("the attribute 'activations' must have {} entries, but has {}",
                     directions * defaults.size(), names->size());
  }

  using Numbers = std::vector<float>;
  Numbers alphas = definition.find<Numbers>("activation_alpha").value_or(Numbers());
  Numbers betas = definition.find<Numbers>("activation_beta").value_or(Numbers());
  const auto take = [](Numbers& numbers, float& parameter) {
    if (!numbers.empty()) {
      parameter = numbers.front();
      numbers.erase(numbers.begin());
    }
  };

  for (std::size_t index = 0; index < directions * defaults.size(); ++index) {
    const std::size_t role = index % defaults.size();
    const NamedActivation& named =
        find_activation(names ? std::string_view((*names)[index]) : defaults[role]);

    Activation& activation = parameters.activations[index / defaults.size()][role];
    activation = named.defaults;
    if (named.parameter_count > 0) {
      take(alphas, activation.alpha);
    }
    if (named.parameter_count > 1) {
      take(betas, activation.beta);
    }
  }
}

/// From dense [directions, gates * hidden, inputs] to one matrix with a row for each input.
Layout as_projection(const Layout& weights) {
  const Shape& shape = weights.shape;
  return permuted(reshaped(weights, {shape[0] * shape[1], shape[2]}).value(), {1, 0});
}

/// From [directions, gates * hidden, hidden] to a transposed matrix for each direction.
Layout as_gates(const Layout& weights) {
  return permuted(weights, {0, 2, 1});
}

Layout projected_shape(const Layout& input, const Layout& weights) {
  return Layout::dense(input.dtype, {input.shape[0], input.shape[1], weights.shape[1]});
}

/// RNN, GRU and LSTM. The input's share of the gates is one product for all steps, which leaves
/// only the hidden state's share to be done in sequence.
class Recurrent final : public Operation {
 public:
  explicit Recurrent(const Definition& definition)
      : hidden_size_(definition.find<std::int64_t>("hidden_size")) {
    const std::size_t direction =
        definition.choice("direction", {"forward", "reverse", "bidirectional"});
    const Cell cell = definition.type == "LSTM"  ? Cell::lstm
                      : definition.type == "GRU" ? Cell::gru
                                                 : Cell::simple;

    directions_ = direction == 2 ? 2 : 1;
    parameters_ = {.cell = cell,
                   .is_reversed = direction == 1,
                   .is_batch_first = definition.flag("layout"),
                   .resets_product = cell == Cell::gru && definition.flag("linear_before_reset"),
                   .couples_gates = definition.flag("input_forget")};

    parameters_.clip = definition.number("clip", parameters_.clip);
    if (!(parameters_.clip > 0)) {
      fail<ModelError>("the attribute 'clip' must be positive, but is {}", parameters_.clip);
    }
    parse_activations(definition, directions_, parameters_);
  }

  void infer(Inference& rule) const override {
    check_types(rule);

    const bool is_batch_first = parameters_.is_batch_first;
    const Dim steps = size_along(rule, sequence, is_batch_first ? 1 : 0);
    const Dim batch = size_along(rule, sequence, is_batch_first ? 0 : 1);
    const Dim hidden = hidden_size_ ? Dim(*hidden_size_) : size_along(rule, recurrent_weights, 2);
    const Dim gates = hidden * gate_count(parameters_.cell);
    const Dims state =
        is_batch_first ? Dims{batch, directions_, hidden} : Dims{directions_, batch, hidden};

    require_shape(rule, input_weights, {directions_, gates, size_along(rule, sequence, 2)});
    require_shape(rule, recurrent_weights, {directions_, gates, hidden});
    require_shape(rule, biases, {directions_, gates * 2});
    require_shape(rule, lengths, {batch});
    require_shape(rule, initial_hidden, state);
    require_shape(rule, initial_cell, state);
    require_shape(rule, peepholes, {directions_, hidden * 3});

    const Dims states = is_batch_first ? Dims{batch, steps, directions_, hidden}
                                       : Dims{steps, directions_, batch, hidden};
    const std::size_t most_outputs = parameters_.cell == Cell::lstm ? 3 : 2;
    for (std::size_t output = 0; output < std::min(rule.output_count(), most_outputs); ++output) {
      rule.set_type(DataType::float32, output);
      rule.set_shape(output == 0 ? states : state, output);
    }

    const std::size_t batch_axis = is_batch_first ? 0 : 2;
    for (const Input input : {sequence, lengths, initial_hidden, initial_cell}) {
      if (rule.has_input(input) && rule.has_ranks()) {
        rule.link_axis(input, is_batch_first || input == lengths ? 0 : 1, batch_axis);
      }
    }
    for (std::size_t output = 1; output < std::min(rule.output_count(), most_outputs); ++output) {
      rule.add_twin({batch_axis, output, is_batch_first ? 0U : 1U});
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const auto pack = [&](const TensorHandle& weights, Handle<Layout> layout) {
      const TensorHandle matrices = emit.view(weights, layout);
      return emit.launch(pack_matrix_primitive, packing_of(matrices, emit), {matrices},
                         matrices.shape);
    };

    TensorHandle projection = emit.dense(node.input(input_weights));
    projection = pack(projection, emit.apply<&as_projection>("as_projection", projection.layout));
    const TensorHandle projected =
        emit.launch(matmul_primitive, {}, {emit.with_dense_rows(node.input(sequence)), projection},
                    emit.apply<&projected_shape>("projected_shape", node.input(sequence).shape,
                                                 projection.shape));

    TensorHandle gates = node.input(recurrent_weights);
    gates = pack(gates, emit.apply<&as_gates>("as_gates", gates.layout));

    std::vector<TensorHandle> operands = node.dense_inputs(biases);
    operands.insert(operands.begin(), {projected, gates});
    node.launch(emit.kernel_for(recurrence_primitive), emit.constant(parameters_).id, operands);
  }

 private:
  void check_types(const Inference& rule) const {
    const std::size_t most_inputs =
        (parameters_.cell == Cell::lstm ? peepholes : initial_hidden) + 1;
    if (rule.input_count() > most_inputs) {
      fail<ModelError>("it has {} inputs, but takes {} at most", rule.input_count(), most_inputs);
    }

    rule.require_float32(sequence);
    for (std::size_t input = input_weights; input < most_inputs; ++input) {
      if (input <= recurrent_weights || rule.has_input(input)) {
        rule.require_type(input, {input == lengths ? DataType::int32 : DataType::float32});
      }
    }
  }

  /// For an input of rank 3.
  static Dim size_along(const Inference& rule, Input input, std::size_t axis) {
    if (!rule.input(input).shape) {
      return Dim::unknown();
    }
    require_rank(rule.shape(input), 3, input_names[input]);
    return rule.shape(input)[axis];
  }

  /// It waits for no other input's rank, since constant weights are packed at load.
  static void require_shape(const Inference& rule, Input input, const Dims& expected) {
    if (rule.has_input(input) && rule.input(input).shape &&
        !std::ranges::equal(rule.shape(input), expected, std::not_fn(&surely_differ))) {
      fail<InputError>("{} must have the shape {}, but has {}", input_names[input],
                       to_string(expected), to_string(rule.shape(input)));
    }
  }

  RecurrenceParameters parameters_;
  std::int64_t directions_;
  std::optional<std::int64_t> hidden_size_;
};

}  // namespace

void register_recurrent(Registrar& registrar) {
  for (const std::string_view type : {"RNN", "GRU", "LSTM"}) {
    registrar.add<Recurrent>(type, 7);
  }
}

}  // namespace headrace
