#include "cpu/pointwise/look_up.h"

namespace headrace::cpu {
namespace {

/// With AVX2.
constexpr double cycles_per_entry = 0.35;

LoopNest in_order_of_output(const Operands& operands) {
  const Layout input = permuted(operands.input(0), memory_order(operands.output()));
  return {input.shape, std::array{input.strides}};
}

}  // namespace

LookUpKernel::LookUpKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : look_up_(simd::look_up_routine()),
      rows_(in_order_of_output(operands)),
      columns_(rows_.take_innermost()),
      work_(rows_.count() == 1
                ? SharedWork(columns_.size, cycles_per_entry, operands.threads, cache_line_bytes)
                : SharedWork(rows_.count(), cycles_per_entry * static_cast<double>(columns_.size),
                             operands.threads)) {}

void LookUpKernel::launch(const Launch& launch) const {
  const auto* table = launch.input<std::uint8_t>(1);
  const ConstTile bytes{launch.input(0), rows_.innermost().strides[0], columns_.strides[0]};
  const Tile result{launch.output(), columns_.size, 1};

  work_.within(launch.share).run([&](Range range, int /*slot*/) {
    if (rows_.count() == 1) {
      look_up_(table, {1, range.count}, bytes.from(0, range.first), result.from(0, range.first));
      return;
    }
    rows_.for_each_run(range, [&](Range run, const LoopNest::Offsets& offsets) {
      look_up_(table, {run.count, columns_.size},
               {bytes.data + offsets[0], bytes.row_stride, bytes.column_stride},
               result.from(run.first, 0));
    });
  });
}

}  // namespace headrace::cpu
