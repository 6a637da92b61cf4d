#include <algorithm>
#include <bit>

#include "base/errors.h"
#include "headrace/tensor.h"

namespace headrace {
namespace {

/// Up to here, comparing all names is as quick as hashing one, and needs no allocation.
constexpr std::size_t most_unindexed_entries = 16;

/// The slot that has the name, or else the free one where it belongs.
std::size_t slot_for_name(std::span<const std::uint32_t> slots,
                          std::span<const TensorMap::Entry> entries, std::string_view name) {
  for (std::size_t probe = std::hash<std::string_view>()(name);; ++probe) {
    const std::size_t slot = probe & (slots.size() - 1);
    if (slots[slot] == 0 || entries[slots[slot] - 1].first == name) {
      return slot;
    }
  }
}

}  // namespace

TensorMap::TensorMap(std::initializer_list<Entry> entries) {
  entries_.reserve(entries.size());
  for (const auto& [name, tensor] : entries) {
    set(name, tensor);
  }
}

void TensorMap::set(std::string name, Tensor tensor) {
  if (const Entry* found = find(name)) {
    entries_[found - entries_.data()].second = std::move(tensor);
  } else {
    append(std::move(name), std::move(tensor));
  }
}

const Tensor& TensorMap::at(std::string_view name) const {
  const Entry* found = find(name);
  if (found == nullptr) {
    fail<InputError>("there is no tensor named '{}'", name);
  }
  return found->second;
}

bool TensorMap::contains(std::string_view name) const {
  return find(name) != nullptr;
}

const TensorMap::Entry* TensorMap::find(std::string_view name) const {
  if (slots_.empty()) {
    const auto found = std::ranges::find(entries_, name, &Entry::first);
    return found == entries_.end() ? nullptr : &*found;
  }

  const std::uint32_t position = slots_[slot_for_name(slots_, entries_, name)];
  return position == 0 ? nullptr : &entries_[position - 1];
}

void TensorMap::append(std::string name, Tensor tensor) {
  const auto enter = [&](std::size_t index) {
    slots_[slot_for_name(slots_, entries_, entries_[index].first)] = index + 1;
  };

  if (entries_.size() >= most_unindexed_entries && 2 * entries_.size() >= slots_.size()) {
    slots_ = std::vector<std::uint32_t>(std::bit_ceil(4 * entries_.capacity()));
    for (std::size_t index = 0; index < entries_.size(); ++index) {
      enter(index);
    }
  }

  entries_.emplace_back(std::move(name), std::move(tensor));
  if (!slots_.empty()) {
    enter(entries_.size() - 1);
  }
}

}  // namespace headrace
