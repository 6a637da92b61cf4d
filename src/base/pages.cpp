#include "base/pages.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <new>
#include <utility>

#include "base/checkpoint.h"
#include "base/load_threads.h"
#include "base/memory.h"

namespace headrace {
namespace {

/// A stock maps this much at a time. What it never touches costs nothing.
constexpr std::size_t least_mapping_bytes = std::size_t{64} << 20;

/// Spares that fit no request are kept up to this total, for their neighbours to join. It is the
/// most that they add to a load's peak.
constexpr std::size_t most_idle_bytes = std::size_t{8} << 20;

/// In one virtual machine, 2 MiB took 0.8 ms in small pages, and as a huge page 0.2 ms if the host
/// still backed it and else 2.7.
constexpr double slow_factor = 1.5;

/// Each of a load's threads asks for a huge page's worth at a time, but not more than this many
/// beyond what is needed, since those add to the peak.
constexpr std::size_t most_stretches_ahead = 4;
constexpr std::size_t most_stretches_at_once = 16;

thread_local PageStock* current_stock = nullptr;

/// Zero where the system cannot populate.
double seconds_to_populate(Pages pages) {
  const auto start = std::chrono::steady_clock::now();
  if (!populate(pages)) {
    return 0;
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

Pages take_pages(std::size_t bytes) {
  bytes = round_up(bytes, page_bytes());
  return current_stock == nullptr ? map_pages(bytes) : current_stock->take(bytes);
}

bool has_page_stock() {
  return current_stock != nullptr;
}

void give_back(Pages pages) noexcept {
  try {
    if (current_stock != nullptr) {
      current_stock->keep(pages);
      return;
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the system takes them instead
  }
  unmap(pages);
}

PageStock::PageStock() {
  if (current_stock == nullptr) {
    current_stock = this;
  }
}

PageStock::~PageStock() {
  if (current_stock == this) {
    current_stock = nullptr;
  }
  release_spares();
  unmap(mapping_.subspan(taken_bytes_));
}

Pages PageStock::take(std::size_t bytes) {
  const auto spare =
      std::ranges::find_if(spares_, [&](const auto& entry) { return entry.second >= bytes; });

  if (spare == spares_.end()) {
    if (spare_bytes_ > most_idle_bytes) {
      release_spares();
    }
    return take_fresh(bytes);
  }

  // From its start, since weights are mostly given back in the order of their addresses, and the
  // next one can then join the rest.
  auto entry = spares_.extract(spare);
  const Pages pages(entry.key(), bytes);
  spare_bytes_ -= bytes;

  if (entry.mapped() > bytes) {
    entry.key() += bytes;
    entry.mapped() -= bytes;
    spares_.insert(std::move(entry));
  }
  return pages;
}

Pages PageStock::take_fresh(std::size_t bytes) {
  if (mapping_.size() - taken_bytes_ < bytes) {
    const Pages next = map_pages(round_up(std::max(bytes, least_mapping_bytes), huge_page_bytes));
    unmap(std::exchange(mapping_, next).subspan(taken_bytes_));
    taken_bytes_ = 0;
    populated_bytes_ = 0;
  }

  const Pages pages = mapping_.subspan(taken_bytes_, bytes);
  taken_bytes_ += bytes;

  while (populated_bytes_ < taken_bytes_) {
    if (is_small_start_) {
      populate_start();
    } else {
      populate_stretches();
    }
  }
  return pages;
}

/// A stock starts with small pages, since a small model would leave most of a huge one unused.
void PageStock::populate_start() {
  // In parts, of which one may be interrupted without spoiling the measurement.
  constexpr std::size_t most_bytes = huge_page_bytes / 4;

  const std::size_t end = std::min({taken_bytes_, huge_page_bytes, populated_bytes_ + most_bytes});
  const Pages pages = mapping_.subspan(populated_bytes_, end - populated_bytes_);
  populated_bytes_ = end;
  is_small_start_ = end < huge_page_bytes;

  prefer_huge_pages(pages, false);
  const double seconds =
      seconds_to_populate(pages) * huge_page_bytes / static_cast<double>(pages.size());
  small_pages_.add(std::min(seconds, small_pages_.seconds()));

  // The system may still join them later, at its leisure.
  prefer_huge_pages(pages, true);
}

void PageStock::populate_stretches() {
  const std::size_t needed = round_up(taken_bytes_ - populated_bytes_, huge_page_bytes);
  const std::size_t count =
      std::min({static_cast<std::size_t>(LoadThreads::count()), most_stretches_at_once,
                needed / huge_page_bytes + most_stretches_ahead,
                (mapping_.size() - populated_bytes_) / huge_page_bytes});
  const Pages pages = mapping_.subspan(populated_bytes_, count * huge_page_bytes);
  populated_bytes_ += pages.size();

  const bool takes_small = huge_pages_.seconds() > slow_factor * small_pages_.seconds();
  if (takes_small) {
    prefer_huge_pages(pages, false);
  }

  // An allocation is no place to stop at, nor to run a signal handler.
  const StopSource::Scope unstoppable(nullptr);
  std::array<double, most_stretches_at_once> seconds{};
  LoadThreads::for_each(count, [&](std::size_t index) {
    seconds[index] = seconds_to_populate(pages.subspan(index * huge_page_bytes, huge_page_bytes));
  });

  // Each processor has free pages of its own, and all wait for the slowest.
  (takes_small ? small_pages_ : huge_pages_).add(std::ranges::max(seconds));
  if (takes_small) {
    prefer_huge_pages(pages, true);
  }
}

void PageStock::keep(Pages pages) {
  const auto spare = spares_.emplace(pages.data(), pages.size()).first;
  spare_bytes_ += pages.size();

  const auto join_next = [&](auto entry) {
    const auto next = std::next(entry);
    if (next != spares_.end() && entry->first + entry->second == next->first) {
      entry->second += next->second;
      spares_.erase(next);
    }
  };

  join_next(spare);
  if (spare != spares_.begin()) {
    join_next(std::prev(spare));
  }
}

void PageStock::release_spares() noexcept {
  for (const auto& [start, bytes] : spares_) {
    unmap({start, bytes});
  }
  spares_.clear();
  spare_bytes_ = 0;
}

}  // namespace headrace
