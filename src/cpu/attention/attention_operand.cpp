#include "cpu/attention/attention_operand.h"

#include <algorithm>

#include "cpu/reduce/microkernels/rows.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// With 1,000 keys on a Zen 5 core, the two ways take equally long at about this many rows.
constexpr std::int64_t most_rows_in_place = 16;

Panels panels_of_operand(Extent stored, bool is_transposed, DataType operands) {
  const simd::MicroKernel& micro_kernel = simd::micro_kernel_for(operands);
  return is_transposed ? Panels(stored.columns, stored.rows, micro_kernel)
                       : Panels(stored.rows, stored.columns, micro_kernel);
}

}  // namespace

AttentionOperand::AttentionOperand(Extent extent, const Storage& storage, std::int64_t rows,
                                   DataType operands)
    : kernel_({panels_of_operand(extent, storage.is_transposed, operands), pass_depth}),
      extent_(extent),
      storage_(storage),
      operands_(operands),
      widen_(storage.dtype == DataType::float32 ? nullptr
                                                : cast_routine(storage.dtype, DataType::float32)) {
  if (rows > most_rows_in_place || operands != DataType::float32) {
    return;
  }

  const auto element_bytes = static_cast<std::int64_t>(size_of(storage.dtype));
  const ConstTile matrix =
      storage.is_transposed ? stored_at(nullptr).transposed() : stored_at(nullptr);

  if (matrix.column_stride == element_bytes) {
    in_place_ = simd::gemv_micro_kernel(storage.dtype).by_dense_rows;
    line_stride_ = matrix.row_stride / element_bytes;
  } else if (matrix.row_stride == element_bytes) {
    in_place_ = simd::gemv_micro_kernel(storage.dtype).by_dense_columns;
    line_stride_ = matrix.column_stride / element_bytes;
  }
}

std::int64_t AttentionOperand::scratch_bytes(std::int64_t rows) const {
  const std::int64_t widened_floats = widen_ == nullptr ? 0 : pass_depth * extent_.columns;
  return std::max(kernel_.scratch_bytes(rows), whole_lines(widened_floats) * float_bytes);
}

template <class Visitor>
void AttentionOperand::for_each_part(const HeadMemory& head, std::byte* scratch,
                                     const Visitor& visit) const {
  head.for_each_part({0, extent_.rows}, [&](Range keys, const std::byte* start) {
    if (widen_ == nullptr) {
      visit(keys, stored_at(start));
      return;
    }

    const Tile widened = float_tile(reinterpret_cast<float*>(scratch), extent_.columns);
    for (std::int64_t first = keys.first; first < keys.end(); first += pass_depth) {
      const Range some{first, std::min(pass_depth, keys.end() - first)};
      const ConstTile source = stored_at(start).from(first, 0);
      widen_({some.count, extent_.columns}, &source, widened);
      visit(some, widened.from(-first, 0));
    }
  });
}

Range AttentionOperand::panels_of(Range columns) const {
  const std::int64_t panel_columns = panels().columns().piece_size();
  return Range::between(columns.first / panel_columns, divide_up(columns.end(), panel_columns));
}

HeadMemory AttentionOperand::prepare(const HeadMemory& head, std::byte* packed,
                                     std::byte* scratch) const {
  if (is_read_in_place()) {
    return head;
  }

  for_each_part(head, scratch, [&](Range keys, const ConstTile& matrix) {
    const bool is_transposed = storage_.is_transposed;
    const Range some_panels = panels_of(is_transposed ? keys : Range{0, columns()});
    const Range steps = is_transposed ? Range{0, depth()} : keys;

    for (std::int64_t panel = some_panels.first; panel < some_panels.end(); ++panel) {
      panels().pack_steps(panel, steps, is_transposed ? matrix.transposed() : matrix,
                          packed + panels().byte_offset(panel, steps.first));
    }
  });
  return {packed};
}

void AttentionOperand::multiply(const Part& part, const ConstTile& left, const HeadMemory& prepared,
                                const Tile& result, std::byte* scratch) const {
  // Passes keep their positions. A depth of zero still takes one, which writes zeros.
  std::int64_t first = part.depth.first;
  do {
    const Range steps =
        Range::between(first, std::min(next_multiple(first + 1, pass_depth), part.depth.end()));
    const bool accumulates = first > part.depth.first;

    if (is_read_in_place()) {
      multiply_in_place({part.rows, steps, part.columns}, left, prepared, result, accumulates);
    } else {
      kernel_.multiply_steps({.rows = part.rows,
                              .panels = panels_of(part.columns),
                              .result = result,
                              .post_ops = part.post_ops,
                              .accumulates = accumulates,
                              .scratch = scratch},
                             prepared.start, left.row<float>(0), left.row_stride / float_bytes,
                             steps);
    }
    first = steps.end();
  } while (first < part.depth.end());
}

void AttentionOperand::multiply_in_place(const Part& part, const ConstTile& left,
                                         const HeadMemory& head, const Tile& result,
                                         bool accumulates) const {
  const bool is_transposed = storage_.is_transposed;
  const bool lines_are_keys = std::abs(storage_.key_stride) > storage_.column_stride;

  head.for_each_part(
      is_transposed ? part.columns : part.depth, [&](Range keys, const std::byte* start) {
        const Range columns = is_transposed ? keys : part.columns;
        const ConstTile right = is_transposed ? stored_at(start).transposed() : stored_at(start);

        in_place_({.extent = {part.rows, columns.count},
                   .depth = part.depth.count,
                   .left = left.row<float>(0) + part.depth.first,
                   .left_stride = left.row_stride / float_bytes,
                   .right = right.from(part.depth.first, columns.first).data,
                   .right_stride = line_stride_,
                   .result = result.row<float>(0) + columns.first,
                   .result_stride = result.row_stride / float_bytes,
                   .accumulates = accumulates,
                   .lines = lines_are_keys ? extent_.rows - keys.first : extent_.columns,
                   .next = head.next});
      });
}

float AttentionOperand::longest_row(const HeadMemory& head, std::byte* scratch) const {
  float longest = 0;
  for_each_part(head, scratch, [&](Range keys, const ConstTile& matrix) {
    longest = std::max(longest, simd::row_routines().longest_row({keys.count, extent_.columns},
                                                                 matrix.from(keys.first, 0)));
  });
  return longest;
}

}  // namespace headrace::cpu
