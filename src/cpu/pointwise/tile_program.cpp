#include "cpu/pointwise/tile_program.h"

#include <algorithm>
#include <bit>

#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

static_assert(LoopNest::max_operands >= PointwiseProgram::max_inputs);

/// For all intermediate values: half of the smallest first-level cache, leaving the rest to the
/// operands and the result.
constexpr std::int64_t scratch_bytes = 16 << 10;

/// Enough to make a routine's call cheap beside its work.
constexpr std::int64_t most_tile_elements = 2048;

}  // namespace

TileProgram::TileProgram(const PointwiseProgram& program, std::span<const Layout* const> operands,
                         const Shape& shape, Parts parts, DataType own)
    : input_count_(program.input_count) {
  if (program.instruction_count == 0) {
    return;
  }

  std::array<DataType, std::tuple_size_v<Registers>> types{own};
  std::array<Strides, PointwiseProgram::max_inputs> strides;
  std::size_t next_register = input_count_ - operands.size();

  for (std::size_t operand = 0; operand < operands.size(); ++operand) {
    types[next_register++] = operands[operand]->dtype;
    strides[operand] = byte_strides(*operands[operand], shape.size());
  }

  steps_.reserve(program.instruction_count);
  for (const Instruction& instruction : program.instructions()) {
    const auto& [function, dtype, sources] = instruction;
    const DataType overload = instruction.overload(types);

    steps_.push_back({.routine = function == Function::cast ? cast_routine(overload, dtype)
                                                            : function_routine(function, overload),
                      .operands = sources,
                      .arity = static_cast<std::uint8_t>(arity_of(function)),
                      .result = static_cast<std::uint8_t>(next_register),
                      .element_bytes = static_cast<std::uint8_t>(size_of(dtype))});
    types[next_register++] = dtype;
  }
  assign_slots();

  const std::span operand_strides(strides.data(), operands.size());
  if (parts == Parts::ranges) {
    rows_ = LoopNest(shape, operand_strides);
    columns_ = rows_.take_innermost();
  } else {
    rows_ = LoopNest(axes_between(shape, 0, shape.size() - 1), operand_strides);
    columns_.size = shape.back();
    std::ranges::transform(operand_strides, columns_.strides.begin(),
                           [](const Strides& operand) { return operand.back(); });
  }
}

void TileProgram::assign_slots() {
  std::array<std::size_t, std::tuple_size_v<Registers>> last_reader{};
  for (std::size_t index = 0; index < steps_.size(); ++index) {
    for (std::size_t operand = 0; operand < steps_[index].arity; ++operand) {
      last_reader[steps_[index].operands[operand]] = index;
    }
  }

  // A step never takes the slot of one of its operands, whose elements may be narrower.
  std::array<std::size_t, PointwiseProgram::max_instructions> free_from{};
  std::int64_t slot_count = 1;
  std::int64_t widest = 1;

  for (std::size_t index = 0; index + 1 < steps_.size(); ++index) {
    Step& step = steps_[index];
    while (free_from[step.slot] > index) {
      ++step.slot;
    }
    free_from[step.slot] = last_reader[step.result] + 1;
    slot_count = std::max<std::int64_t>(slot_count, step.slot + 1);
    widest = std::max<std::int64_t>(widest, step.element_bytes);
  }

  const auto elements = static_cast<std::uint64_t>(scratch_bytes / (slot_count * widest));
  tile_elements_ =
      std::min(static_cast<std::int64_t>(std::bit_floor(elements)), most_tile_elements);
  slot_bytes_ = tile_elements_ * widest;
}

void TileProgram::run_range(Range elements, Addresses operands, std::byte* result) const {
  if (empty()) {
    return;
  }

  const std::int64_t element_bytes = steps_.back().element_bytes;
  const std::int64_t width = columns_.size;

  // At most three blocks: the end of a row, whole rows, and the start of a row.
  for (std::int64_t first = elements.first; first < elements.end();) {
    const std::int64_t remaining = elements.end() - first;
    const Range columns{first % width, std::min(width - first % width, remaining)};
    const Range rows{first / width, columns.count == width ? remaining / width : 1};

    run_block(rows, columns, operands,
              {result + first * element_bytes, width * element_bytes, element_bytes});
    first += rows.count * columns.count;
  }
}

void TileProgram::run_block(Range rows, Range columns, Addresses operands, const ConstTile& sums,
                            const Tile& block) const {
  if (empty() || columns.count == 0) {
    return;
  }

  const std::int64_t tile_columns = std::min(columns.count, tile_elements_);
  const std::int64_t tile_rows = tile_elements_ / tile_columns;
  const std::size_t first_operand = input_count_ - operands.size();
  Registers registers;

  rows_.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
    for (std::int64_t row = 0; row < run.count; row += tile_rows) {
      for (std::int64_t column = 0; column < columns.count; column += tile_columns) {
        const std::int64_t block_row = run.first - rows.first + row;
        registers[0] = sums.from(block_row, column);

        for (std::size_t operand = 0; operand < operands.size(); ++operand) {
          const ConstTile whole{operands[operand] + offsets[operand],
                                rows_.innermost().strides[operand], columns_.strides[operand]};
          registers[first_operand + operand] = whole.from(row, columns.first + column);
        }

        const Extent extent{std::min(tile_rows, run.count - row),
                            std::min(tile_columns, columns.count - column)};
        run_tile(extent, registers, block.from(block_row, column));
      }
    }
  });
}

void TileProgram::run_tile(Extent extent, Registers& registers, const Tile& result) const {
  alignas(cache_line_bytes) std::array<std::byte, scratch_bytes> scratch;

  for (const Step& step : steps_) {
    std::array<ConstTile, 3> operands;
    for (std::size_t operand = 0; operand < step.arity; ++operand) {
      operands[operand] = registers[step.operands[operand]];
    }

    const Tile slot{scratch.data() + step.slot * slot_bytes_, extent.columns * step.element_bytes,
                    step.element_bytes};
    registers[step.result] = slot;
    step.routine(extent, operands.data(), &step == &steps_.back() ? result : slot);
  }
}

}  // namespace headrace::cpu
