#include <map>
#include <numeric>

#include "base/elements.h"
#include "base/strings.h"
#include "headrace/elements.h"
#include "ops/ml/predictions.h"
#include "ops/registrar.h"
#include "ops/sequence/value_operation.h"
#include "ops/text/key_table.h"

// The operators that take or give maps.

namespace headrace {
namespace {

void require_map(const Inference& rule, DataType key_type) {
  const Facts& input = rule.input(0);
  if (input.key_type != key_type || input.is_sequence || input.is_optional) {
    fail<ModelError>("input 0 must be a map whose keys are {}", key_type);
  }
}

/// One row with the values at those positions, and `filler` or zero for one past their end.
Tensor pick_values(const Tensor& map, const Integers& positions, const void* filler = nullptr) {
  const Tensor values = take_elements(map.map_values(), positions, filler);
  const Layout row = Layout::dense(values.dtype(), {1, std::ssize(positions)});
  return {row.dtype, row.shape, row.strides, values.data(), values.owner()};
}

class ZipMap final : public ValueOperation {
 public:
  explicit ZipMap(Tensor labels) : labels_(std::move(labels)) { require_utf8(labels_); }

  void infer(Inference& rule) const override {
    require_array(rule, 0);
    rule.require_type(0, {DataType::float32});
    rule.set_facts({.dtype = DataType::float32, .is_sequence = true, .key_type = labels_.dtype()});
  }

 private:
  Tensor compute(Arguments arguments) const override {
    // The keys are a copy, since a caller may write to what it gets.
    return Tensor::map(deep_copy(labels_), deep_copy(arguments[0]));
  }

  Tensor labels_;
};

/// ONNX Runtime's maps are in the order of their keys, and programs read a dict's values in that.
template <class Key>
void zip_in_order(Expansion& node, std::span<Key> labels) {
  std::map<Key, std::int64_t> columns;
  for (std::int64_t column = 0; column < std::ssize(labels); ++column) {
    columns[labels[column]] = column;
  }

  std::vector<Key> keys;
  Integers order;
  for (const auto& [key, column] : columns) {
    keys.push_back(key);
    order.push_back(column);
  }

  Term scores = expect_shape(rows_of_features(node), "the scores", {any_size, std::ssize(labels)});
  if (!std::ranges::equal(keys, labels)) {
    scores = take_along(scores, 1, node.integers(order));
  }
  node.set_outputs(node.add_unique(std::make_shared<ZipMap>(vector_of(keys)), {scores}, 1));
}

void expand_zip_map(Expansion& node) {
  const Tensor labels =
      read_integers_or_strings(node.definition(), "classlabels_int64s", "classlabels_strings");
  if (labels.dtype() == DataType::string) {
    zip_in_order(node, labels.values<std::string_view>());
  } else {
    zip_in_order(node, labels.values<std::int64_t>());
  }
}

class DictVectorizer final : public ValueOperation {
 public:
  explicit DictVectorizer(const Definition& definition)
      : vocabulary_(read_integers_or_strings(definition, "int64_vocabulary", "string_vocabulary")) {
  }

  void infer(Inference& rule) const override {
    require_map(rule, vocabulary_.dtype());
    rule.set_type(rule.dtype(0));
    rule.set_shape({1, vocabulary_.element_count()});
  }

 private:
  Tensor compute(Arguments arguments) const override {
    const Tensor& map = arguments[0];
    return pick_values(map, KeyTable(map.map_keys()).find_all(vocabulary_));
  }

  Tensor vocabulary_;
};

/// A map's values in the order of their keys, or each at the place that its key names.
class MapValues final : public ValueOperation {
 public:
  MapValues(std::optional<std::int64_t> width, std::string_view missing_string)
      : width_(width), missing_string_(missing_string) {}

  void infer(Inference& rule) const override {
    require_map(rule, DataType::int64);
    rule.set_type(rule.dtype(0));
    rule.set_shape({1, width_ ? Dim(*width_) : Dim::unknown()});
  }

 private:
  Tensor compute(Arguments arguments) const override {
    const Tensor& map = arguments[0];
    Integers keys = read_integers(map.map_keys());
    std::ranges::sort(keys);

    if (width_) {
      if (!keys.empty() && keys.front() < 0) {
        fail<InputError>("the key {} names no place", keys.front());
      }
      MemoryBudget::require_room(*width_, sizeof(std::int64_t));
      keys.resize(*width_);
      std::ranges::iota(keys, 0);
    }

    return pick_values(map, KeyTable(map.map_keys()).find_all(vector_of(keys)),
                       map.dtype() == DataType::string ? &missing_string_ : nullptr);
  }

  std::optional<std::int64_t> width_;

  /// A literal.
  std::string_view missing_string_;
};

void expand_cast_map(Expansion& node) {
  constexpr std::array types = {DataType::float32, DataType::string, DataType::int64};

  const Definition& definition = node.definition();
  const DataType dtype =
      types.at(definition.choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"}));
  const bool is_sparse = definition.choice("map_form", {"DENSE", "SPARSE"}) == 1;
  const std::int64_t width = definition.integer("max_map", 1);
  if (is_sparse && width < 1) {
    fail<ModelError>("max_map cannot be {}", width);
  }

  Value* map = node.exact_input(0);
  if (dtype == DataType::string && map->facts.dtype != dtype) {
    fail<UnsupportedError>("a cast of a map's numbers to strings is not supported");
  }

  // "0.f" is what ONNX Runtime fills strings up with.
  const auto operation = std::make_shared<MapValues>(
      is_sparse ? std::optional(width) : std::nullopt, dtype == DataType::string ? "0.f" : "0");
  node.set_output(node.apply("Cast", node.add_unique(operation, {map}, 1),
                             {{"to", static_cast<std::int64_t>(dtype)}}));
}

}  // namespace

void register_maps(Registrar& registrar) {
  Registrar ml = registrar.in_domain(ml_domain);
  ml.add_expansion("CastMap", 1, &expand_cast_map);
  ml.add_exact<DictVectorizer>("DictVectorizer", 1);
  ml.add_expansion("ZipMap", 1, &expand_zip_map);
}

}  // namespace headrace
