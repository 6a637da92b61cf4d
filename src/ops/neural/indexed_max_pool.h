#pragma once

#include "ops/host_threads.h"
#include "primitives/window.h"

namespace headrace {

struct IndexedMaxPoolParameters {
  Window window;
  bool is_column_major = false;
};

/// Input: dense. Outputs: the maxima, and optionally where the first of each lies in the input.
class IndexedMaxPoolKernel {
 public:
  IndexedMaxPoolKernel(const IndexedMaxPoolParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  template <class T>
  struct Strip;

  template <class T>
  void pool_rows(const Launch& launch, Range rows) const;

  /// Goes through the taps of that axis and the later ones, for outputs at `position`.
  template <class T>
  void visit_taps(Strip<T>& strip, const Shape& position, std::size_t axis,
                  std::int64_t offset) const;

  template <class T>
  void take_row(Strip<T>& strip, std::int64_t offset) const;

  void write_indices(std::span<const std::int64_t> offsets, std::int64_t* indices) const;

  Window window_;
  Layout output_;
  Strides input_strides_;
  bool is_column_major_;
  HostThreads threads_;
};

}  // namespace headrace
