#include "ops/math/exact_halves.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/data_types.h"
#include "base/load_threads.h"
#include "ops/pointwise/pointwise.h"

namespace headrace {
namespace {

/// Subnormal numbers are left out, since packing as float32 may flush them.
bool is_bfloat16(float size) {
  return ((std::bit_cast<std::uint32_t>(size) & 0xffffU) == 0) &
         ((size >= 0x1p-126F) | (size == 0));
}

/// The last place of one half is that of a subnormal float16, so the sum rounds as that would.
bool is_float16(float size) {
  return ((std::bit_cast<std::uint32_t>(size) & 0x1fffU) == 0) & (size <= 65504) &
         ((size >= 0x1p-14F) | ((size + 0.5F) - 0.5F == size));
}

/// It looks for a misfit only between blocks, so that each block takes vectors.
template <bool (*fits)(float)>
bool piece_fits(std::span<const float> numbers) {
  constexpr std::size_t block_size = 1024;

  for (std::size_t first = 0; first < numbers.size(); first += block_size) {
    int misfits = 0;
    for (const float number :
         numbers.subspan(first, std::min(block_size, numbers.size() - first))) {
      misfits |= fits(std::abs(number)) ? 0 : 1;
    }
    if (misfits != 0) {
      return false;
    }
  }
  return true;
}

template <bool (*fits)(float)>
bool all_fit(std::span<const float> numbers) {
  return LoadThreads::all_pieces(numbers.size_bytes(), [&](std::size_t offset, std::size_t size) {
    return piece_fits<fits>(numbers.subspan(offset / sizeof(float), size / sizeof(float)));
  });
}

}  // namespace

DataType narrowest_exact_type(const Value& value, int most_steps) {
  const Facts& facts = value.facts;
  if (is_half(facts.dtype)) {
    return facts.dtype;
  }
  if (facts.dtype != DataType::float32) {
    return DataType::float32;
  }

  if (value.is_constant()) {
    const std::span numbers(static_cast<const float*>(facts.elements.data()),
                            facts.elements.element_count());
    if (all_fit<is_bfloat16>(numbers)) {
      return DataType::bfloat16;
    }
    return all_fit<is_float16>(numbers) ? DataType::float16 : DataType::float32;
  }

  const Node* node = value.producer;
  const auto* pointwise = node == nullptr ? nullptr : node->as<Pointwise>();
  const bool keeps_numbers = pointwise != nullptr ? pointwise->single_function() == Function::cast
                                                  : node != nullptr && node->findings.is_view;
  return keeps_numbers && most_steps > 0 ? narrowest_exact_type(*node->inputs[0], most_steps - 1)
                                         : DataType::float32;
}

}  // namespace headrace
