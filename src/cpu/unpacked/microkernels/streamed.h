#pragma once

#include <cstdint>

#include "cpu/tiles/tile.h"
#include "headrace/data_type.h"

namespace headrace::cpu::simd {

/// `sums += left * right`, where all three have dense rows. Each sum takes its products in order.
using AddProduct = void (*)(Extent extent, std::int64_t depth, const ConstTile& left,
                            const ConstTile& right, const Tile& sums);

/// For a few rows of float32 or float64. It reads the right operand once, in the order of its
/// addresses, while the sums stay in the first-level cache.
AddProduct streamed_product(DataType dtype);

/// For many rows of float64, with the same bits. It holds tiles of sums in registers, and takes
/// exactly a panel's columns.
struct DoubleMicroKernel {
  std::int64_t panel_columns;
  AddProduct add_product;
};

inline constexpr std::int64_t most_double_panel_columns = 32;

const DoubleMicroKernel& double_micro_kernel();

}  // namespace headrace::cpu::simd
