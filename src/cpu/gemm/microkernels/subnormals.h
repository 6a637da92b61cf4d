#pragma once

#include "cpu/tiles/tile.h"

namespace headrace::cpu::simd {

/// Zeroes each subnormal weight whose column has one that is 2^24 times as large. Weight decay can
/// leave half of a layer subnormal, and a product with one costs Intel's processors over a hundred
/// cycles. The rows are dense, and of whole vectors.
void flush_negligible_weights(Extent extent, const Tile& weights);

}  // namespace headrace::cpu::simd
