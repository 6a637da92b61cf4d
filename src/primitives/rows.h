#pragma once

#include "base/range.h"
#include "primitives/convolution.h"
#include "primitives/resample.h"
#include "primitives/separable_convolution.h"

// How a primitive whose outputs read their neighbours' inputs computes only some of its rows. Rows
// are the indices along `row_axis`. Each kind of parameters has two functions:
//
//   rows_needed  The input's rows that the computed ones read. If it is empty, there is no part.
//   for_rows     The parameters that give the computed rows from just the needed ones.
//
// A kernel that must compute more rows than are wanted, to give them the bits of the whole, says so
// with a static `Range rows_computed(const Parameters& whole, Range wanted)`.

namespace headrace {

/// The first spatial axis.
inline constexpr std::size_t row_axis = 2;

Range rows_needed(const ConvolutionParameters& whole, Range computed);
ConvolutionParameters for_rows(const ConvolutionParameters& whole, Range computed);

Range rows_needed(const SeparableParameters& whole, Range computed);
SeparableParameters for_rows(const SeparableParameters& whole, Range computed);

Range rows_needed(const PoolParameters& whole, Range computed);
PoolParameters for_rows(const PoolParameters& whole, Range computed);

Range rows_needed(const ResampleParameters& whole, Range computed);
ResampleParameters for_rows(const ResampleParameters& whole, Range computed);

}  // namespace headrace
