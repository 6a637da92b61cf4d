#pragma once

#include <cstdint>

#include "cpu/threads/thread_pool.h"
#include "cpu/tiles/tile.h"
#include "primitives/ragged.h"

namespace headrace::cpu {

class FindRowsKernel {
 public:
  FindRowsKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  Extent extent_;
  Strides strides_;
};

/// Copies each run of live tokens as one tile.
class PackRowsKernel {
 public:
  PackRowsKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  std::int64_t tokens_;
  std::int64_t columns_;
  std::int64_t element_bytes_;
  Strides strides_;
  CopyRoutine copy_;
  SharedWork samples_;
};

class UnpackRowsKernel {
 public:
  UnpackRowsKernel(const NoParameters& parameters, const Operands& operands);

  void launch(const Launch& launch) const;

 private:
  std::int64_t tokens_;
  std::int64_t row_bytes_;
  SharedWork samples_;
};

}  // namespace headrace::cpu
