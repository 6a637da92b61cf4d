#include "base/pages.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>

#include "base/memory.h"

namespace headrace {
namespace {

/// A stock maps this much at a time. What it never touches costs nothing.
constexpr std::size_t least_mapping_bytes = std::size_t{64} << 20;

/// Spares that fit no request are kept up to this total, for their neighbours to join. It is the
/// most that they add to a load's peak.
constexpr std::size_t most_idle_bytes = std::size_t{8} << 20;

/// In one virtual machine, 2 MiB took 1.0 ms in small pages, and as a huge page 0.4 ms if the host
/// still backed it and else 3.4. A single slow one may only have been interrupted.
constexpr double slow_factor = 1.5;
constexpr int most_slow_huge_pages = 2;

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

PageStock::PageStock() : outer_(std::exchange(current_stock, this)) {}

PageStock::~PageStock() {
  current_stock = outer_;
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
    // A mapping starts with small pages, since a small model would leave most of a huge one unused.
    if (populated_bytes_ < huge_page_bytes) {
      populate_small_pages(std::min(taken_bytes_, huge_page_bytes) - populated_bytes_);
    } else if (slow_huge_pages_ >= most_slow_huge_pages) {
      populate_small_pages(taken_bytes_ - populated_bytes_);
    } else {
      populate_huge_page();
    }
  }
  return pages;
}

void PageStock::populate_small_pages(std::size_t bytes) {
  const Pages pages = mapping_.subspan(populated_bytes_, bytes);
  populated_bytes_ += bytes;

  prefer_huge_pages(pages, false);
  small_page_seconds_ += seconds_to_populate(pages);
  small_page_bytes_ += bytes;

  // The system may still join them later, at its leisure.
  prefer_huge_pages(pages, true);
}

void PageStock::populate_huge_page() {
  const double seconds = seconds_to_populate(mapping_.subspan(populated_bytes_, huge_page_bytes));
  populated_bytes_ += huge_page_bytes;

  const double seconds_if_small =
      small_page_seconds_ * huge_page_bytes / static_cast<double>(small_page_bytes_);
  slow_huge_pages_ = seconds > slow_factor * seconds_if_small ? slow_huge_pages_ + 1 : 0;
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
