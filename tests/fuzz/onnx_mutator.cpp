// Edits models as graphs, since changed bytes seldom get past the reader.

#include <algorithm>
#include <bit>
#include <cstring>

#include "api/devices/builtins.h"
#include "base/data_types.h"
#include "extremes.h"
#include "message_tree.h"
#include "onnx/schema.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chooses the names
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace headrace::fuzzing {
namespace {

using namespace onnx;

constexpr std::size_t most_tensor_bytes = 16 << 10;

bool is_name(const Tree& parent, const Tree& field) {
  return (parent.kind == Kind::node &&
          (field.is(NodeField::input) || field.is(NodeField::output))) ||
         (parent.kind == Kind::value_info && field.is(ValueInfoField::name)) ||
         (parent.kind == Kind::tensor && field.is(TensorField::name));
}

bool is_size(const Tree& parent, const Tree& field) {
  return (parent.kind == Kind::dimension && field.is(DimensionField::value)) ||
         (parent.kind == Kind::tensor && field.is(TensorField::dims));
}

bool is_element_type(const Tree& parent, const Tree& field) {
  return (parent.kind == Kind::tensor_type && field.is(TensorTypeField::elem_type)) ||
         (parent.kind == Kind::tensor && field.is(TensorField::data_type));
}

DataType type_of(Tree& tensor) {
  const std::uint64_t number = tensor.child(TensorField::data_type, WireType::varint).bits;
  try {
    return data_type_from_onnx(static_cast<std::int64_t>(number));
  } catch (const Error&) {
    return DataType::uint8;
  }
}

/// Gives a tensor as many elements as its shape has, by repeating those that it had.
void fit_data_to_shape(Tree& tensor) {
  double bits = static_cast<double>(bits_of(type_of(tensor)));
  std::string old;

  for (const Tree& field : tensor.children) {
    if (field.is(TensorField::dims)) {
      bits *= static_cast<double>(field.bits);
    } else if (field.is(TensorField::int64_data)) {
      old.append(reinterpret_cast<const char*>(&field.bits), sizeof(field.bits));
    } else if (field.is(TensorField::raw_data) || field.is(TensorField::float_data)) {
      old += field.text;
    }
  }
  if (!(bits <= 8 * most_tensor_bytes)) {
    return;
  }

  std::string data((static_cast<std::size_t>(bits) + 7) / 8, '\0');
  for (std::size_t index = 0; index < data.size() && !old.empty(); ++index) {
    data[index] = old[index % old.size()];
  }
  tensor.child(TensorField::raw_data).text = data;
  tensor.remove(TensorField::int64_data);
  tensor.remove(TensorField::float_data);
}

class Mutator {
 public:
  Mutator(Tree& model, unsigned seed) : model_(model), random_(seed) {}

  void mutate() {
    constexpr std::array edits = {
        &Mutator::change_attribute, &Mutator::change_attribute, &Mutator::change_element,
        &Mutator::change_element,   &Mutator::change_size,      &Mutator::change_size,
        &Mutator::change_type,      &Mutator::change_operator,  &Mutator::change_input,
        &Mutator::change_fields,    &Mutator::change_fields,    &Mutator::change_number,
        &Mutator::change_options,   &Mutator::forget_size};

    for (std::size_t count = 1 + below(2); count > 0; --count) {
      (this->*edits[below(edits.size())])();
    }
    tidy();
  }

  void cross(Tree& donor) {
    below(2) == 0 ? append_graph(donor) : graft(donor);
    tidy();
  }

 private:
  struct Place {
    Tree* parent = nullptr;
    Tree* field = nullptr;
  };

  std::size_t below(std::size_t count) { return random_() % count; }

  template <class Condition>
  Place pick(Tree& tree, const Condition& condition) {
    Place chosen;
    std::size_t count = 0;
    tree.walk([&](Tree& parent, Tree& field) {
      if (condition(parent, field) && below(++count) == 0) {
        chosen = {&parent, &field};
      }
    });
    return chosen;
  }

  Tree* pick(Kind kind) {
    return pick(model_,
                [&](const Tree& /*parent*/, const Tree& field) { return field.kind == kind; })
        .field;
  }

  /// Mostly, so that the checks which this passes are tried too.
  void tidy() {
    if (below(16) == 0) {
      return;
    }

    model_.walk([](const Tree& parent, Tree& field) {
      if (field.kind == Kind::tensor) {
        fit_data_to_shape(field);
      } else if (parent.kind == Kind::graph && field.is(GraphField::output)) {
        field.remove(ValueInfoField::type);
      }
    });
  }

  void set_number(Tree* field) {
    if (field != nullptr) {
      field->bits = field->wire_type == WireType::fixed32
                        ? std::bit_cast<std::uint32_t>(telling_float(random_))
                        : telling_integer(random_);
    }
  }

  void change_number() {
    set_number(pick(model_, [](const Tree& /*parent*/, const Tree& field) {
                 return field.wire_type != WireType::length_delimited;
               }).field);
  }

  void change_attribute() {
    set_number(pick(model_, [](const Tree& parent, const Tree& field) {
                 return parent.kind == Kind::attribute && !field.is(AttributeField::type) &&
                        field.wire_type != WireType::length_delimited;
               }).field);
  }

  void change_element() {
    Tree* tensor = pick(Kind::tensor);
    if (tensor == nullptr) {
      return;
    }

    fit_data_to_shape(*tensor);
    const DataType dtype = type_of(*tensor);
    const float real = telling_float(random_);
    const std::int64_t bits = dtype == DataType::float32 ? std::bit_cast<std::int32_t>(real)
                              : dtype == DataType::float64
                                  ? std::bit_cast<std::int64_t>(double{real})
                                  : telling_integer(random_);

    std::string& data = tensor->child(TensorField::raw_data).text;
    const std::size_t size = std::min(size_of(dtype), sizeof(bits));
    if (const std::size_t count = data.size() / size; count > 0) {
      std::memcpy(&data[below(count) * size], &bits, size);
    }
  }

  /// One such number, or all that equal it, which keeps the model consistent.
  template <class Condition>
  void change_alike(const Condition& condition, std::uint64_t value) {
    Tree* chosen = pick(model_, condition).field;
    if (chosen == nullptr) {
      return;
    }

    const std::uint64_t old = std::exchange(chosen->bits, value);
    if (below(3) != 0) {
      model_.walk([&](const Tree& parent, Tree& field) {
        field.bits = condition(parent, field) && field.bits == old ? value : field.bits;
      });
    }
  }

  void change_size() { change_alike(is_size, below(2) == 0 ? below(4) : telling_integer(random_)); }

  void change_type() { change_alike(is_element_type, below(29)); }

  void forget_size() {
    if (Tree* type = pick(Kind::tensor_type); type != nullptr && below(4) == 0) {
      type->remove(TensorTypeField::shape);
    } else if (Tree* dimension = pick(Kind::dimension)) {
      dimension->children.clear();
      dimension->add(DimensionField::param).text = below(2) == 0 ? "a" : "b";
    }
  }

  void change_operator() {
    const auto& operators = builtin_registries().operators.entries();
    if (Tree* node = pick(Kind::node)) {
      const auto& [domain, type] =
          std::next(operators.begin(), static_cast<int>(below(operators.size())))->first;
      node->child(NodeField::domain).text = domain;
      node->child(NodeField::op_type).text = type;
    }
    if (Tree* opset = pick(Kind::opset); opset != nullptr && below(2) == 0) {
      opset->child(OpsetField::version, WireType::varint).bits = 1 + below(29);
    }
  }

  void change_input() {
    const Tree* name = pick(model_, is_name).field;
    const std::string text = name == nullptr || below(6) == 0 ? "" : name->text;

    const Place input = pick(model_, [](const Tree& parent, const Tree& field) {
      return parent.kind == Kind::node && field.is(NodeField::input);
    });
    if (input.field != nullptr) {
      (below(4) == 0 ? input.parent->add(NodeField::input) : *input.field).text = text;
    }
  }

  /// Drops or repeats one of a list: an axis, an input, an attribute, an item of one.
  void change_fields() {
    const auto [parent, field] = pick(model_, [](const Tree& above, const Tree& each) {
      return each.kind == Kind::packed_integers || each.kind == Kind::dimension ||
             above.kind == Kind::node;
    });
    if (field == nullptr) {
      return;
    }

    const auto place = parent->children.begin() + (field - parent->children.data());
    if (below(2) == 0) {
      parent->children.erase(place);
      return;
    }

    Tree copy = *field;
    copy.text += parent->kind == Kind::node && field->is(NodeField::output) ? "'" : "";
    parent->children.insert(place, std::move(copy));
  }

  void change_options() {
    model_.child(ModelField::model_version, WireType::varint).bits = random_();
  }

  /// Puts a field of the donor beside or in place of one of ours, in a message of the same kind.
  void graft(Tree& donor) {
    const bool takes_attribute = below(2) == 0;
    const Place given = pick(donor, [&](const Tree& /*parent*/, const Tree& field) {
      return !takes_attribute || field.kind == Kind::attribute;
    });

    if (Tree* target = given.field == nullptr ? nullptr : pick(given.parent->kind)) {
      (below(2) == 0 ? target->child(given.field->number) : target->add(given.field->number)) =
          *given.field;
    }
  }

  /// Feeds our first output to the donor's first input, so that rewrites meet new neighbours.
  void append_graph(Tree& donor) {
    Tree& graph = model_.child(ModelField::graph);
    Tree& other = donor.child(ModelField::graph);
    const std::string joint = graph.child(GraphField::output).child(ValueInfoField::name).text;
    const std::string entrance = other.child(GraphField::input).child(ValueInfoField::name).text;
    const std::string suffix = std::to_string(below(100));

    other.walk([&](const Tree& parent, Tree& field) {
      if (is_name(parent, field) && !field.text.empty()) {
        field.text = field.text == entrance ? joint : field.text + suffix;
      }
    });

    graph.remove(GraphField::output);
    for (Tree& field : other.children) {
      if (!field.is(GraphField::input) || field.child(ValueInfoField::name).text != joint) {
        graph.children.push_back(field);
      }
    }
  }

  Tree& model_;
  std::minstd_rand random_;
};

Tree parse(const std::uint8_t* data, std::size_t size) {
  return Tree::parse_model({reinterpret_cast<const char*>(data), size});
}

/// Zero if it does not fit.
std::size_t write(const Tree& model, std::uint8_t* data, std::size_t room) {
  const std::string bytes = model.serialize_children();
  return bytes.size() > room ? 0 : std::ranges::copy(bytes, data).out - data;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses the names

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  try {
    if (seed % 10 != 0) {
      Tree model = parse(data, size);
      Mutator(model, seed).mutate();
      return write(model, data, room);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): its bytes are changed instead
  }
  return LLVMFuzzerMutate(data, size, room);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second,
                                                 std::size_t second_size, std::uint8_t* result,
                                                 std::size_t room, unsigned seed) {
  try {
    Tree model = parse(first, first_size);
    Tree donor = parse(second, second_size);
    Mutator(model, seed).cross(donor);
    return write(model, result, room);
  } catch (const Error&) {
    return 0;
  }
}

// NOLINTEND(readability-identifier-naming)

}  // namespace headrace::fuzzing
