#include "ops/text/key_table.h"

#include <bit>
#include <cmath>

#include "base/data_types.h"
#include "base/strings.h"
#include "ops/pointwise/elementwise.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {
namespace {

DataType key_type_of(DataType dtype) {
  if (dtype == DataType::string) {
    return dtype;
  }
  return is_floating(dtype) ? DataType::float64 : DataType::int64;
}

/// Mixed, one to one, since round numbers have only high bits and would crowd into a few slots.
std::int64_t canonical_bits(double key) {
  const double canonical = std::isnan(key) ? std::numeric_limits<double>::quiet_NaN() : key + 0.0;
  return static_cast<std::int64_t>(mix_hash(0, std::bit_cast<std::uint64_t>(canonical)));
}

class FindKeys final : public ElementwiseOperation {
 public:
  FindKeys(KeyTable table, UnknownKeys unknown) : table_(std::move(table)), unknown_(unknown) {}

 private:
  DataType result_type(const Inference& /*rule*/) const override { return DataType::int64; }

  std::string_view kernel_name() const override { return "find_keys"; }

  void compute(const HostLaunch& launch) const override {
    if (table_.key_type() == DataType::string) {
      find_all<std::string_view>(launch);
    } else if (table_.key_type() == DataType::int64) {
      find_all<std::int64_t>(launch);
    } else {
      find_all<double>(launch);
    }
  }

  template <class Key>
  void find_all(const HostLaunch& launch) const {
    const std::int64_t refused = unknown_ == UnknownKeys::are_errors ? table_.size() : -1;
    auto* output = launch.output<std::int64_t>();
    Pacer pacer;

    for (const Key key : launch.input_elements<Key>(0)) {
      pacer.advance(16);
      *output = table_.find(key);
      if (*output++ == refused) {
        fail<InputError>("'{}' is not among its categories", key);
      }
    }
  }

  KeyTable table_;
  UnknownKeys unknown_;
};

}  // namespace

KeyTable::KeyTable(Tensor keys, Repeats repeats)
    : keys_(std::move(keys)), size_(keys_.element_count()), key_type_(key_type_of(keys_.dtype())) {
  std::int64_t position = 0;
  const auto add = [&](auto& positions, auto key) {
    if (repeats == Repeats::last || !positions.contains(key)) {
      positions[key] = position;
    }
    ++position;
  };

  if (key_type_ == DataType::string) {
    for (const std::string_view key : keys_.values<std::string_view>()) {
      add(strings_, key);
    }
  } else if (key_type_ == DataType::int64) {
    for (const std::int64_t key : read_integers(keys_)) {
      add(numbers_, key);
    }
  } else {
    for (const double key : read_numbers(keys_)) {
      add(numbers_, canonical_bits(key));
    }
  }
}

std::int64_t KeyTable::find(double key) const {
  return find(canonical_bits(key));
}

std::vector<std::int64_t> KeyTable::find_all(const Tensor& keys) const {
  std::vector<std::int64_t> positions(keys.element_count());
  const auto find_one = [&](auto key) { return find(key); };

  if (keys.dtype() == DataType::string) {
    std::ranges::transform(keys.values<std::string_view>(), positions.begin(), find_one);
  } else {
    std::ranges::transform(keys.values<std::int64_t>(), positions.begin(), find_one);
  }
  return positions;
}

Value* find_keys(Expansion& node, Value* elements, KeyTable table, UnknownKeys unknown) {
  const DataType key_type = table.key_type();
  if (key_type_of(elements->facts.dtype) != key_type) {
    fail<ModelError>("it cannot look for {} among keys of {}", elements->facts.dtype, key_type);
  }

  return node
      .add_unique(std::make_shared<FindKeys>(std::move(table), unknown),
                  {cast(node, elements, key_type)}, 1)
      .front();
}

}  // namespace headrace
