#include "cpu/gemm/formats/halves.h"

#include <algorithm>
#include <array>

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {

Layout PackHalvesKernel::stored_layout(const Layout& dense) {
  const std::int64_t columns = next_multiple(dense.shape[1], simd::micro_kernel().panel_columns);
  return Layout::dense(dense.dtype, {dense.shape[0] * columns});
}

PackHalvesKernel::PackHalvesKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : panels_(operands.input(0).shape[0], operands.input(0).shape[1]),
      work_(operands.input(0), panels_, operands.threads),
      narrow_(cast_routine(DataType::float32, operands.output().dtype)) {}

void PackHalvesKernel::launch(const Launch& launch) const {
  constexpr std::int64_t block_steps = 32;
  const std::int64_t width = panels_.micro_kernel().panel_columns;
  const std::int64_t row_bytes = width * HalfGemmFormat::half_bytes;
  const CopyRoutine copy = copy_routine(float_bytes);

  work_.run(launch.input(0), [&](std::int64_t /*matrix*/, std::int64_t panel,
                                 const ConstTile& source) {
    const Range columns = panels_.columns()[panel];
    const Partition blocks(panels_.depth(), block_steps);

    alignas(cache_line_bytes) std::array<float, block_steps * simd::most_panel_columns> floats{};
    const Tile block = float_tile(floats.data(), width);
    const ConstTile all_of_it = float_tile(floats.data(), 0);

    for (std::int64_t index = 0; index < blocks.count(); ++index) {
      const Range steps = blocks[index];
      std::byte* target = launch.output() + (panel * panels_.depth() + steps.first) * row_bytes;

      copy({steps.count, columns.count}, source.from(steps.first, columns.first), block);
      narrow_({1, steps.count * width}, &all_of_it, {target, 0, HalfGemmFormat::half_bytes});
    }
  });
}

}  // namespace headrace::cpu
