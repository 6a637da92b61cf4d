#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/strided_view.h"
#include "headrace/as_strided.h"
#include "runtime/device/host.h"

namespace headrace {

/// `as_strided` on plain bytes, so that it also serves NumPy's types that no `Tensor` has.
class ViewCopy {
 public:
  /// Only its layout counts, since each launch has its own addresses.
  using Source = UntypedAsStrided::Source;

  /// Those of one launch. None needs any alignment.
  struct Addresses {
    /// Of the source's first element.
    const std::byte* source = nullptr;
    std::byte* out = nullptr;
    std::span<std::byte> workspace;
  };

  /// Throws `InputError` for a view that leaves the source or overflows.
  ViewCopy(const Source& source, const StridedView& view, std::optional<int> threads);

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  std::size_t out_bytes() const { return out_bytes_; }

  /// Throws `InputError` for a workspace that is too small, and for overlaps.
  Addresses check(const void* source, void* out, std::span<std::byte> workspace) const;

  /// It cannot fail on addresses that `check` gave.
  void run(const Addresses& addresses) const;

 private:
  /// A copy into contiguous memory.
  struct Pass {
    Host::Copy copy;

    /// In bytes from the address that it reads at: its first element, and all that it reads.
    std::int64_t offset = 0;
    Reach reach;

    /// The view counts bytes.
    Pass(const StridedView& view, std::int64_t element_bytes, int threads);
  };

  /// For a source whose elements are not evenly spaced: brings them into the workspace first.
  std::optional<Pass> gather_;

  /// Absent if the result has no bytes.
  std::optional<Pass> select_;

  std::size_t workspace_bytes_ = 0;
  std::size_t out_bytes_ = 0;
};

}  // namespace headrace
