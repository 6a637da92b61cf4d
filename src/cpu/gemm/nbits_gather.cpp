#include "cpu/gemm/nbits_gather.h"

#include <cstring>

#include "cpu/gemm/microkernels/multiply.h"
#include "cpu/movement/gather.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {

NBitsGatherKernel::NBitsGatherKernel(const NBitsGatherParameters& parameters,
                                     const Operands& operands)
    : format_(parameters.format),
      columns_(parameters.columns),
      panel_columns_(simd::micro_kernel().panel_columns),
      blocks_(operands.output().shape.back() / format_.block_size),
      widen_(format_.scale_type == DataType::float32
                 ? nullptr
                 : cast_routine(format_.scale_type, DataType::float32)),
      index_type_(operands.input(1).dtype),
      index_count_(operands.input(1).element_count()),
      work_(index_count_, 4.0 * static_cast<double>(operands.output().shape.back()),
            operands.threads) {}

void NBitsGatherKernel::launch(const Launch& launch) const {
  if (index_type_ == DataType::int32) {
    gather<std::int32_t>(launch);
  } else {
    gather<std::int64_t>(launch);
  }
}

template <class Index>
void NBitsGatherKernel::gather(const Launch& launch) const {
  const std::span indices(launch.input<Index>(1), index_count_);
  require_in_range(indices, columns_);

  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t place = range.first; place < range.end(); ++place) {
      dequantize(launch.input(0), indices[place] + (indices[place] < 0 ? columns_ : 0),
                 launch.output<float>() + place * blocks_ * format_.block_size);
    }
  });
}

void NBitsGatherKernel::dequantize(const std::byte* panels, std::int64_t column,
                                   float* floats) const {
  const std::int64_t lane = column % panel_columns_;
  const std::int64_t block_bytes = panel_columns_ * format_.bytes_per_block();
  const std::uint32_t mask = (1U << format_.bits) - 1;
  const std::byte* block = panels + column / panel_columns_ * blocks_ * block_bytes;

  for (const std::byte* end = block + blocks_ * block_bytes; block != end; block += block_bytes) {
    const ConstTile stored{block + lane * format_.scale_bytes(), 0, format_.scale_bytes()};
    float scale = 0;
    if (widen_ == nullptr) {
      // In a narrow panel, the bytes of zero points leave it unaligned.
      std::memcpy(&scale, stored.data, sizeof(scale));
    } else {
      widen_({1, 1}, &stored, float_tile(&scale, 1));
    }

    const std::int64_t zero_point =
        format_.has_zero_points
            ? std::to_integer<std::int64_t>(block[panel_columns_ * format_.scale_bytes() + lane])
            : format_.default_zero_point();
    const ConstTile words{block + panel_columns_ * format_.parameter_bytes(),
                          panel_columns_ * simd::word_bytes, simd::word_bytes};

    for (std::int64_t row = 0; row < format_.words_per_block(); ++row) {
      std::uint32_t word = 0;
      std::memcpy(&word, words.from(row, lane).data, sizeof(word));

      for (std::int64_t bit = 0; bit < 32; bit += format_.bits) {
        *floats++ = static_cast<float>((word >> bit & mask) - zero_point) * scale;
      }
    }
  }
}

}  // namespace headrace::cpu
