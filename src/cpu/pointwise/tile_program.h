#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile.h"
#include "primitives/pointwise.h"

namespace headrace::cpu {

/// A pointwise program prepared for a result's shape and its operands' layouts. It runs one
/// instruction at a time over tiles small enough that the registers stay in the first-level cache,
/// and reads the operands where they lie.
///
/// Given one operand fewer than the program has inputs, it is an epilogue: register 0 is what the
/// result held before, which has the type `own`.
class TileProgram {
 public:
  /// The address of each operand's first element.
  using Addresses = std::span<const std::byte* const>;

  /// The parts of the result that the program will be asked for.
  enum class Parts : std::uint8_t { ranges, blocks };

  TileProgram(const PointwiseProgram& program, std::span<const Layout* const> operands,
              const Shape& shape, Parts parts, DataType own = DataType::float32);

  /// Computes a range of the elements of a dense result, which begins at `result`.
  void run_range(Range elements, Addresses operands, std::byte* result) const;

  /// Computes a block of the result, taken as a matrix whose columns are its last axis. `block`
  /// holds just those elements.
  void run_block(Range rows, Range columns, Addresses operands, const Tile& block) const {
    run_block(rows, columns, operands, block, block);
  }

  /// The same for an epilogue whose register 0 lies elsewhere, in `sums`.
  void run_block(Range rows, Range columns, Addresses operands, const ConstTile& sums,
                 const Tile& block) const;

  /// For blocks: where each operand's elements for that row begin.
  LoopNest::Offsets offsets_at(std::int64_t row) const { return rows_.offsets_at(row); }

  bool empty() const { return steps_.empty(); }

  /// A rough cost.
  double cycles_per_element() const { return cycles_per_element_; }

 private:
  struct Step {
    TileRoutine routine = nullptr;
    std::array<std::uint8_t, 3> operands{};
    std::uint8_t arity = 0;
    std::uint8_t result = 0;
    std::uint8_t element_bytes = 0;

    /// The part of the scratch memory that holds the result, unless this is the last step.
    std::uint8_t slot = 0;
  };

  using Registers =
      std::array<ConstTile, PointwiseProgram::max_inputs + PointwiseProgram::max_instructions>;

  /// Where a block's first row lies.
  struct Block {
    ConstTile sums;
    Tile result;
    Addresses operands;

    /// The position along `layers_`.
    std::int64_t layer = 0;
  };

  void assign_slots();
  void choose_layers();
  void run_rows(const LoopNest& nest, Range rows, Range columns, const Block& block) const;
  void run_tile(Extent extent, Registers& registers, const Tile& result) const;

  std::vector<Step> steps_;
  std::size_t input_count_;
  std::int64_t slot_bytes_ = 0;
  std::int64_t tile_elements_ = 0;
  double cycles_per_element_ = 0;

  LoopNest rows_;
  LoopNest::Axis columns_;

  /// A short innermost loop of the rows would make tiny tiles, as the two halves of a rotary
  /// embedding do. Then it is taken out as layers, and a tile has one layer of many groups.
  LoopNest::Axis layers_;
  LoopNest groups_;
};

}  // namespace headrace::cpu
