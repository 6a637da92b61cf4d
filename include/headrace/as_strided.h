#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "headrace/stream.h"
#include "headrace/tensor.h"

namespace headrace {

class ViewCopy;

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

/// `AsStrided` for elements of any size that no `DataType` describes, such as NumPy's records. It
/// allocates its own workspace, and nothing needs any alignment.
class UntypedAsStrided {
 public:
  struct Source {
    /// Of the first element.
    const void* data = nullptr;
    std::int64_t element_bytes = 0;
    Shape shape;
    Strides byte_strides;
  };

  /// The view's strides and offset count elements. Throws as `AsStrided` does.
  UntypedAsStrided(const Source& source, const Shape& shape, const Strides& strides,
                   std::int64_t offset = 0, const AsStridedOptions& options = {});

  /// `out` has room for the view's elements. Throws `InputError` if it overlaps those that are
  /// read.
  void launch(void* out) const;

  /// Checks at once, and queues the copy. It holds on to the owners of the two arrays.
  void launch(void* out, const Stream& stream, std::shared_ptr<void> source_owner,
              std::shared_ptr<void> out_owner) const;

 private:
  Source source_;
  std::shared_ptr<const ViewCopy> copy_;
};

}  // namespace headrace
