#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <utility>

#include "platform/virtual_memory.h"

namespace headrace {

/// At least `bytes`, from the calling thread's stock if it has one, and else from the system.
Pages take_pages(std::size_t bytes);

bool has_page_stock();

/// To the calling thread's stock if it has one, and else to the system.
void give_back(Pages pages) noexcept;

/// Makes a load's memory cheap, which is most of what a load costs: the system takes a fault for
/// each small page, and clears every page. While a stock lives, the blocks that its thread takes
/// lie side by side in pages that all `LoadThreads` ask for in bulk, and those that it gives back
/// are used again, so that a packed weight takes the place of an earlier one's original. What is
/// left goes back at its end. One that is made while its thread has another does nothing.
///
/// Huge pages are usually the cheapest, but not where the system must first compact memory, nor in
/// a virtual machine that returns free ones to its host. So a stock times both kinds.
class PageStock {
 public:
  PageStock();
  PageStock(const PageStock&) = delete;
  PageStock& operator=(const PageStock&) = delete;
  ~PageStock();

 private:
  friend Pages take_pages(std::size_t bytes);
  friend void give_back(Pages pages) noexcept;

  /// The time that the system takes for a *stretch*, which has the size of a huge page. It is the
  /// lesser of the last two, since a single slow one may only have been interrupted.
  struct Price {
    double last = 0;
    double before = last;

    double seconds() const { return std::min(last, before); }

    void add(double measured) { before = std::exchange(last, measured); }
  };

  Pages take(std::size_t bytes);
  Pages take_fresh(std::size_t bytes);
  void populate_start();
  void populate_stretches();
  void keep(Pages pages);
  void release_spares() noexcept;

  /// The latest mapping, and how much of its start is handed out, and has memory behind it.
  Pages mapping_;
  std::size_t taken_bytes_ = 0;
  std::size_t populated_bytes_ = 0;

  bool is_small_start_ = true;

  Price small_pages_{std::numeric_limits<double>::infinity()};
  Price huge_pages_{0};

  /// The sizes of the blocks that were given back, by address. No two are neighbours.
  std::map<std::byte*, std::size_t> spares_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace headrace
