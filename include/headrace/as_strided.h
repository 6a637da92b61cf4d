#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "headrace/stream.h"
#include "headrace/tensor.h"

namespace headrace {

struct AsStridedOptions {
  /// The most threads that a copy may use, the caller's included. By default, as many as the
  /// process may run at once.
  std::optional<int> threads{};
};

/// A prepared copy of a strided view into a contiguous tensor.
///
/// The source counts as one row of its elements, in row-major order, whatever its own strides.
/// The result at index `i` is the element at `offset + dot(i, strides)` of that row. Strides may be
/// zero or negative, and may overlap.
///
///     const AsStrided frames(signal, {98, 400}, {160, 1});
///     std::vector<std::byte> workspace(frames.workspace_bytes());
///     frames.launch(signal, out, workspace);
///
/// It is immutable and cheap to copy, and any number of threads may launch it at once.
class AsStrided {
 public:
  /// Reads the source's type, shape and strides, but not its address or elements. Throws
  /// `InputError` for a view that leaves the source or overflows.
  AsStrided(const Tensor& source, const Shape& shape, const Strides& strides,
            std::int64_t offset = 0, const AsStridedOptions& options = {});

  /// Zero if the source's elements are evenly spaced, as those of a contiguous one are.
  std::size_t workspace_bytes() const;

  /// Copies, and allocates nothing. `source` is laid out as the one given at first, and `out` is
  /// contiguous, with the source's type and the view's shape. The workspace needs no alignment,
  /// and serves one launch at a time.
  ///
  /// Throws `InputError`, before anything is written, if they do not fit, if the workspace is too
  /// small, or if any two of `out`, the workspace and the stretch of memory read overlap.
  void launch(const Tensor& source, const Tensor& out, std::span<std::byte> workspace = {}) const;

  /// Checks at once, and queues the copy. It keeps the tensors alive, but the workspace and memory
  /// that a tensor does not own must last until the stream has done it.
  void launch(const Tensor& source, const Tensor& out, std::span<std::byte> workspace,
              const Stream& stream) const;

 private:
  class Prepared;

  std::shared_ptr<const Prepared> prepared_;
};

/// Prepares and launches at once, into a new tensor.
Tensor as_strided(const Tensor& source, const Shape& shape, const Strides& strides,
                  std::int64_t offset = 0, const AsStridedOptions& options = {});

}  // namespace headrace
