#include "cpu/pointwise/tile_program.h"

#include <algorithm>
#include <bit>

#include "cpu/pointwise/microkernels/pointwise.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

static_assert(LoopNest::max_operands >= PointwiseProgram::max_inputs);

/// For all intermediate values: half of the smallest first-level cache, leaving the rest to the
/// operands and the result.
constexpr std::int64_t scratch_bytes = 16 << 10;

/// Enough to make a routine's call cheap beside its work.
constexpr std::int64_t most_tile_elements = 2048;

/// Roughly, for one element. It only decides how many threads pay.
double cycles_of(Function function, DataType dtype) {
  const bool is_float32 = dtype == DataType::float32;

  switch (function) {
    case Function::divide:
    case Function::reciprocal:
    case Function::square_root:
      return is_float32 ? 0.5 : 3;
    case Function::exponential:
    case Function::exponential_minus_one:
    case Function::logarithm:
    case Function::logarithm_of_one_plus:
    case Function::sine:
    case Function::cosine:
    case Function::inverse_sine:
    case Function::inverse_cosine:
    case Function::inverse_tangent:
    case Function::tanh:
    case Function::erf:
    case Function::sigmoid:
    case Function::gelu:
    case Function::gelu_tanh:
      return is_float32 ? 1 : 8;
    case Function::remainder:
    case Function::modulo:
    case Function::power:
      return 8;
    case Function::tangent:
    case Function::sinh:
    case Function::cosh:
    case Function::inverse_sinh:
    case Function::inverse_cosh:
    case Function::inverse_tanh:
      return 30;
    default:
      return size_of(dtype) > float_bytes ? 0.75 : 0.25;
  }
}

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
    cycles_per_element_ += cycles_of(function, overload);
  }
  join_pairs(program);
  assign_slots();

  const std::span operand_strides(strides.data(), operands.size());
  if (parts == Parts::ranges) {
    rows_ = LoopNest(shape, operand_strides);
    columns_ = rows_.take_innermost();
    choose_layers();
  } else {
    rows_ = LoopNest(axes_between(shape, 0, shape.size() - 1), operand_strides);
    columns_.size = shape.back();
    std::ranges::transform(operand_strides, columns_.strides.begin(),
                           [](const Strides& operand) { return operand.back(); });
  }
}

void TileProgram::join_pairs(const PointwiseProgram& program) {
  std::array<std::uint8_t, std::tuple_size_v<Registers>> reads{};
  for (const Step& step : steps_) {
    std::for_each_n(step.operands.begin(), step.arity,
                    [&](std::uint8_t source) { ++reads[source]; });
  }

  // From the end, so that the steps before keep their instructions' positions.
  const auto instructions = program.instructions();
  for (std::int64_t index = std::ssize(steps_) - 1; index > 0; --index) {
    const Step& first = steps_[index - 1];
    Step second = steps_[index];
    const Function function = instructions[index].function;
    if (function == Function::add && second.operands[1] == first.result) {
      std::swap(second.operands[0], second.operands[1]);
    }

    const bool is_chained = instructions[index].dtype == DataType::float32 &&
                            second.operands[0] == first.result && reads[first.result] == 1;
    const TileRoutine routine =
        is_chained ? simd::pair_routine(instructions[index - 1].function, function) : nullptr;
    if (routine == nullptr) {
      continue;
    }

    Step& joined = steps_[--index];
    joined.routine = routine;
    joined.operands[joined.arity++] = second.operands[1];
    joined.result = second.result;
    steps_.erase(steps_.begin() + index + 1);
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

void TileProgram::choose_layers() {
  const std::int64_t layers = rows_.innermost().size;
  if (layers == rows_.count() || layers * columns_.size > tile_elements_ / 8) {
    return;
  }

  groups_ = rows_;
  const LoopNest::Axis taken = groups_.take_innermost();
  if (groups_.innermost().size >= 4 * layers) {
    layers_ = taken;
  }
}

void TileProgram::run_range(Range elements, Addresses operands, std::byte* result) const {
  if (empty()) {
    return;
  }

  const std::int64_t element_bytes = steps_.back().element_bytes;
  const std::int64_t width = columns_.size;

  for_each_block(elements, width, [&](Range rows, Range columns) {
    std::byte* first = result + (rows.first * width + columns.first) * element_bytes;
    run_block(rows, columns, operands, {first, width * element_bytes, element_bytes});
  });
}

void TileProgram::run_block(Range rows, Range columns, Addresses operands, const ConstTile& sums,
                            const Tile& block) const {
  if (empty() || columns.count == 0) {
    return;
  }

  const auto from_row = [&](std::int64_t row) {
    return Block{sums.from(row - rows.first, 0), block.from(row - rows.first, 0), operands};
  };
  const std::int64_t layers = layers_.size;
  if (layers == 1 || rows.count < 2 * layers) {
    run_rows(rows_, rows, columns, from_row(rows.first));
    return;
  }

  const Range whole = Range::between(divide_up(rows.first, layers), rows.end() / layers);
  const Range head = Range::between(rows.first, whole.first * layers);
  const Range tail = Range::between(whole.end() * layers, rows.end());
  run_rows(rows_, head, columns, from_row(head.first));

  // The layers of a band follow each other while its lines are in the cache.
  const Partition bands(whole.count, tile_elements_ / columns.count);
  for (std::int64_t band = 0; band < bands.count(); ++band) {
    const Range groups{whole.first + bands[band].first, bands[band].count};

    for (std::int64_t layer = 0; layer < layers; ++layer) {
      Block part = from_row(groups.first * layers + layer);
      part.sums.row_stride *= layers;
      part.result.row_stride *= layers;
      part.layer = layer;
      run_rows(groups_, groups, columns, part);
    }
  }
  run_rows(rows_, tail, columns, from_row(tail.first));
}

void TileProgram::run_rows(const LoopNest& nest, Range rows, Range columns,
                           const Block& block) const {
  const std::int64_t tile_columns = std::min(columns.count, tile_elements_);
  const std::int64_t tile_rows = tile_elements_ / tile_columns;
  const Addresses operands = block.operands;
  const std::size_t first_operand = input_count_ - operands.size();
  Registers registers;

  nest.for_each_run(rows, [&](Range run, const LoopNest::Offsets& offsets) {
    for (std::int64_t row = 0; row < run.count; row += tile_rows) {
      for (std::int64_t column = 0; column < columns.count; column += tile_columns) {
        const std::int64_t block_row = run.first - rows.first + row;
        registers[0] = block.sums.from(block_row, column);

        for (std::size_t operand = 0; operand < operands.size(); ++operand) {
          const ConstTile whole{
              operands[operand] + offsets[operand] + block.layer * layers_.strides[operand],
              nest.innermost().strides[operand], columns_.strides[operand]};
          registers[first_operand + operand] = whole.from(row, columns.first + column);
        }

        const Extent extent{std::min(tile_rows, run.count - row),
                            std::min(tile_columns, columns.count - column)};
        run_tile(extent, registers, block.result.from(block_row, column));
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
