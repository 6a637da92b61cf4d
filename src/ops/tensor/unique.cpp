#include "base/checkpoint.h"
#include "base/data_types.h"
#include "base/elements.h"
#include "base/hash.h"
#include "base/memory_budget.h"
#include "ops/math/total_order.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/sequence/value_operation.h"

namespace headrace {
namespace {

/// The slices along an axis, as rows of keys that are equal and ordered as their elements are.
template <class Key>
class Slices {
 public:
  Slices(const Tensor& input, std::size_t axis) : count_(input.shape()[axis]) {
    Shape shape = input.shape();
    Strides strides = input.strides();
    std::rotate(shape.begin(), shape.begin() + axis, shape.begin() + axis + 1);
    std::rotate(strides.begin(), strides.begin() + axis, strides.begin() + axis + 1);

    MemoryBudget::require_room(input.element_count(), sizeof(Key));
    keys_.resize(input.element_count());
    copy_elements({input.dtype(), shape, strides, input.data()},
                  reinterpret_cast<std::byte*>(keys_.data()));
    length_ = count_ == 0 ? 0 : std::ssize(keys_) / count_;

    if constexpr (std::integral<Key>) {
      const DataType dtype = input.dtype();
      for (Key& key : keys_) {
        key = dtype == DataType::float64  ? order_key(std::bit_cast<double>(key))
              : dtype == DataType::uint64 ? order_key(static_cast<std::uint64_t>(key))
                                          : key;
      }
    }
  }

  /// The number of each one's group. Groups count in the order that they come, or of their keys.
  Integers group(bool is_sorted) const {
    // At worst each slice has an entry of its own, in a table that is a quarter full.
    constexpr std::size_t entry_bytes = 128;
    MemoryBudget::require_room(count_, entry_bytes);

    Integers firsts;
    Integers groups = length_ == 1
                          ? find_groups(FlatMap<Key, std::int64_t>(), firsts,
                                        [&](std::int64_t index) { return scrambled(keys_[index]); })
                          : find_groups(tsl::robin_map<Row, std::int64_t, RowHash, RowEquality>(),
                                        firsts, [&](std::int64_t index) { return row(index); });
    if (!is_sorted) {
      return groups;
    }

    Pacer pacer;
    std::ranges::sort(firsts, [&](std::int64_t left, std::int64_t right) {
      pacer.advance(length_);
      return std::ranges::lexicographical_compare(row(left), row(right));
    });

    Integers ranks(firsts.size());
    for (std::int64_t rank = 0; rank < std::ssize(firsts); ++rank) {
      ranks[groups[firsts[rank]]] = rank;
    }
    std::ranges::transform(groups, groups.begin(),
                           [&](std::int64_t group) { return ranks[group]; });
    return groups;
  }

 private:
  using Row = std::span<const Key>;

  struct RowHash {
    std::size_t operator()(Row row) const {
      std::uint64_t hash = 0;
      for (const Key& key : row) {
        hash = mix_hash(hash, std::hash<Key>()(key));
      }
      return mix_hash(0, hash);
    }
  };

  struct RowEquality {
    bool operator()(Row left, Row right) const { return std::ranges::equal(left, right); }
  };

  /// One to one. A round float has only high bits, which one round of mixing leaves out of a slot.
  static Key scrambled(Key key) {
    if constexpr (std::integral<Key>) {
      return static_cast<Key>(mix_hash(0, key));
    } else {
      return key;
    }
  }

  Row row(std::int64_t index) const { return Row(keys_).subspan(index * length_, length_); }

  template <class Table, class KeyOf>
  Integers find_groups(Table table, Integers& firsts, const KeyOf& key_of) const {
    Integers groups(count_);
    Pacer pacer;

    for (std::int64_t index = 0; index < count_; ++index) {
      pacer.advance(8 + length_);
      const auto [entry, is_new] = table.try_emplace(key_of(index), std::ssize(firsts));
      if (is_new) {
        firsts.push_back(index);
      }
      groups[index] = entry->second;
    }
    return groups;
  }

  std::int64_t count_;
  std::int64_t length_;
  std::vector<Key> keys_;
};

/// Gives each slice along an axis the number of its group of equal ones.
class Grouping final : public ValueOperation {
 public:
  static constexpr std::string_view type_name = "Grouping";

  Grouping(std::int64_t axis, bool is_sorted) : axis_(axis), is_sorted_(is_sorted) {}

  auto identity() const { return std::tie(axis_, is_sorted_); }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float64, DataType::int64, DataType::uint64, DataType::string});
    rule.set_type(DataType::int64);
    rule.set_rank(1);
  }

 private:
  Tensor compute(Arguments arguments) const override {
    const Tensor& input = arguments[0];
    const std::size_t axis = resolve_axis(axis_, input.shape().size());
    const Integers groups = input.dtype() == DataType::string
                                ? Slices<std::string_view>(input, axis).group(is_sorted_)
                                : Slices<std::int64_t>(input, axis).group(is_sorted_);
    return Tensor::from(groups, {std::ssize(groups)});
  }

  std::int64_t axis_;
  bool is_sorted_;
};

/// From the result of `Grouping`, each group's first member or its size.
class GroupSummary final : public ValueOperation {
 public:
  static constexpr std::string_view type_name = "GroupSummary";

  enum class Part : std::uint8_t { first_members, sizes };

  explicit GroupSummary(Part part) : part_(part) {}

  auto identity() const { return std::tie(part_); }

  void infer(Inference& rule) const override {
    rule.set_type(DataType::int64);
    rule.set_rank(1);
  }

 private:
  Tensor compute(Arguments arguments) const override {
    const std::span groups = arguments[0].values<std::int64_t>();
    Integers result(groups.empty() ? 0 : std::ranges::max(groups) + 1);

    for (std::int64_t index = std::ssize(groups); index-- > 0;) {
      std::int64_t& entry = result[groups[index]];
      entry = part_ == Part::sizes ? entry + 1 : index;
    }
    return Tensor::from(result, {std::ssize(result)});
  }

  Part part_;
};

/// The one of four types in which elements of that type have the same order.
DataType ranking_type(DataType dtype) {
  if (dtype == DataType::string) {
    return dtype;
  }
  if (is_floating(dtype)) {
    return DataType::float64;
  }
  return is_signed_integer(dtype) ? DataType::int64 : DataType::uint64;
}

void expand_unique(Expansion& node) {
  const std::optional<std::int64_t> given_axis = node.definition().find<std::int64_t>("axis");
  const std::int64_t axis = given_axis.value_or(0);
  Value* input = node.exact_input(0);
  if (!given_axis) {
    input = node.apply("Reshape", {input, node.integers({-1})});
  }

  Value* keys = cast(node, input, ranking_type(input->facts.dtype));
  Value* groups = node.apply(Grouping(axis, node.definition().flag("sorted", true)), {keys});

  Value* first = node.apply(GroupSummary(GroupSummary::Part::first_members), {groups});
  node.set_outputs({node.apply("Gather", {input, first}, {{"axis", axis}}), first, groups,
                    node.apply(GroupSummary(GroupSummary::Part::sizes), {groups})});
}

}  // namespace

void register_unique(Registrar& registrar) {
  registrar.discontinuous().add_expansion("Unique", 11, &expand_unique);
}

}  // namespace headrace
