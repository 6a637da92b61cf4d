#include <map>

#include "base/checkpoint.h"
#include "base/data_types.h"
#include "base/elements.h"
#include "base/memory_budget.h"
#include "ops/math/total_order.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "ops/sequence/join.h"
#include "ops/sequence/value_operation.h"

namespace headrace {
namespace {

/// Groups the equal slices along an axis, and gives one of Unique's three vectors of integers.
class Grouping final : public ValueOperation {
 public:
  static constexpr std::string_view type_name = "Grouping";

  enum class Part : std::uint8_t { first_members, group_of_each, sizes };

  Grouping(std::int64_t axis, bool is_sorted, Part part)
      : axis_(axis), is_sorted_(is_sorted), part_(part) {}

  auto identity() const { return std::tie(axis_, is_sorted_, part_); }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float64, DataType::int64, DataType::uint64, DataType::string});
    rule.set_type(DataType::int64);
    rule.set_rank(1);
  }

 private:
  template <class T>
  std::vector<Integers> find_groups(const Tensor& input, std::size_t axis) const {
    const auto precedes = [](const std::vector<T>& left, const std::vector<T>& right) {
      return std::ranges::lexicographical_compare(left, right, ranks_below<T>);
    };
    std::map<std::vector<T>, Integers, decltype(precedes)> members(precedes);

    // At worst each slice has an entry of its own, which takes about this much beside its elements.
    constexpr std::size_t entry_bytes = 160;
    MemoryBudget::require_room(input.shape()[axis], entry_bytes);
    MemoryBudget::require_room(input.element_count(), sizeof(T));

    for (std::int64_t index = 0; index < input.shape()[axis]; ++index) {
      checkpoint();
      const Tensor slice = part_of(input, axis, index, 1);
      std::vector<T> elements(slice.element_count());
      copy_elements(slice, reinterpret_cast<std::byte*>(elements.data()));
      members[std::move(elements)].push_back(index);
    }

    std::vector<Integers> groups;
    groups.reserve(members.size());
    for (auto& entry : members) {
      groups.push_back(std::move(entry.second));
    }
    if (!is_sorted_) {
      std::ranges::sort(groups);
    }
    return groups;
  }

  Tensor compute(Arguments arguments) const override {
    const Tensor& input = arguments[0];
    const std::size_t axis = resolve_axis(axis_, input.shape().size());
    const auto find_as = [&]<class T>(T /*type*/) { return find_groups<T>(input, axis); };
    const std::vector<Integers> groups =
        input.dtype() == DataType::string    ? find_as(std::string_view())
        : input.dtype() == DataType::float64 ? find_as(double())
        : input.dtype() == DataType::int64   ? find_as(std::int64_t())
                                             : find_as(std::uint64_t());

    Integers result(part_ == Part::group_of_each ? input.shape()[axis] : groups.size());
    for (std::size_t group = 0; group < groups.size(); ++group) {
      if (part_ == Part::group_of_each) {
        for (const std::int64_t member : groups[group]) {
          result[member] = static_cast<std::int64_t>(group);
        }
      } else {
        result[group] = part_ == Part::sizes ? std::ssize(groups[group]) : groups[group].front();
      }
    }
    return Tensor::from(result, {std::ssize(result)});
  }

  std::int64_t axis_;
  bool is_sorted_;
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
  const auto part = [&](Grouping::Part which) {
    return node.apply(Grouping(axis, node.definition().flag("sorted", true), which), {keys});
  };

  Value* first = part(Grouping::Part::first_members);
  node.set_outputs({node.apply("Gather", {input, first}, {{"axis", axis}}), first,
                    part(Grouping::Part::group_of_each), part(Grouping::Part::sizes)});
}

}  // namespace

void register_unique(Registrar& registrar) {
  registrar.discontinuous().add_expansion("Unique", 11, &expand_unique);
}

}  // namespace headrace
