#include "runtime/memory/shared_weights.h"

#include <xxhash.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "base/load_threads.h"
#include "platform/fork.h"

namespace headrace {
namespace {

/// An entry takes about 200 bytes, which a smaller buffer would hardly repay.
constexpr std::size_t least_shared_bytes = 1024;

/// The size, and a hash.
using Key = std::pair<std::size_t, std::uint64_t>;

/// Reads only samples, so that a model with no twin does not pay for a pass over its weights.
Key key_of(const Buffer& buffer) {
  constexpr std::size_t samples = 16;
  constexpr std::size_t sample_bytes = least_shared_bytes / samples;
  const std::size_t step = (buffer.owned_bytes - sample_bytes) / (samples - 1);

  std::uint64_t hash = 0;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    hash = XXH3_64bits_withSeed(buffer.address + sample * step, sample_bytes, hash);
  }
  return {buffer.owned_bytes, hash};
}

struct Weight;

/// Among equal keys, the oldest comes first.
using Table = std::multimap<Key, std::weak_ptr<Weight>>;

// Never destroyed: a model in a static variable may outlive it otherwise.
Table& table() {
  static auto* const instance = new Table();
  return *instance;
}

/// Guards the table. No `Weight` may end while it is held, since the destructor takes it.
ForkSafeMutex& table_mutex() {
  static auto* const instance = new ForkSafeMutex();
  return *instance;
}

/// Owns a buffer on behalf of all that share it, and is in the table for as long as it lives.
struct Weight {
  explicit Weight(Buffer owned) : buffer(std::move(owned)) {}

  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;

  ~Weight() {
    if (entry) {
      const std::scoped_lock lock(table_mutex());
      table().erase(*entry);
    }
  }

  Buffer buffer;
  std::optional<Table::iterator> entry;
};

/// Lists the weight, and returns those that were there before it and may be equal. As that is one
/// step, of two threads that load the same file one always finds the other's.
std::vector<std::weak_ptr<Weight>> enter(const std::shared_ptr<Weight>& weight) {
  const Key key = key_of(weight->buffer);
  std::vector<std::weak_ptr<Weight>> candidates;

  const std::scoped_lock lock(table_mutex());
  weight->entry = table().emplace(key, weight);
  for (auto entry = table().lower_bound(key); entry != weight->entry; ++entry) {
    candidates.push_back(entry->second);
  }
  return candidates;
}

bool have_same_bytes(const Buffer& left, const Buffer& right) {
  return LoadThreads::all_pieces(left.owned_bytes, [&](std::size_t offset, std::size_t size) {
    return std::memcmp(left.address + offset, right.address + offset, size) == 0;
  });
}

Buffer borrow(const std::shared_ptr<Weight>& weight) {
  return {weight->buffer.address, weight, weight->buffer.owned_bytes};
}

}  // namespace

Buffer share_weights(Buffer buffer) {
  if (buffer.owned_bytes < least_shared_bytes) {
    return buffer;
  }

  const auto own = std::make_shared<Weight>(std::move(buffer));

  for (const std::weak_ptr<Weight>& candidate : enter(own)) {
    const std::shared_ptr<Weight> other = candidate.lock();
    if (other != nullptr && have_same_bytes(own->buffer, other->buffer)) {
      return borrow(other);
    }
  }
  return borrow(own);
}

std::size_t shared_weight_count() {
  const std::scoped_lock lock(table_mutex());
  return table().size();
}

}  // namespace headrace
