#pragma once

#include <cstddef>
#include <span>

namespace headrace {

/// Whole pages of anonymous memory. Any whole pages among them may be given back on their own.
using Pages = std::span<std::byte>;

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

std::size_t page_bytes();

/// Zeros, in huge pages where they fit. `bytes` is whole pages. Throws `std::bad_alloc`.
Pages map_pages(std::size_t bytes);

/// Zeros, of which only the small pages that are written take memory. Throws `std::bad_alloc`.
Pages map_sparse_pages(std::size_t bytes);

void unmap(Pages pages) noexcept;

/// Whether the system should back the pages with huge ones from now on.
void prefer_huge_pages(Pages pages, bool prefers);

/// Puts memory behind all the pages at once, which is cheaper than a fault for each. Returns false
/// where the system cannot, and each page then comes with its first use.
bool populate(Pages pages);

}  // namespace headrace
