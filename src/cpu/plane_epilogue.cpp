#include "cpu/plane_epilogue.h"

#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

using Layouts = std::span<const Layout* const>;

Shape as_planes(const Shape& shape) {
  return {shape[0], shape[1], element_count(axes_between(shape, 2, shape.size()))};
}

std::optional<Layout> as_planes(const Layout& operand, const Shape& shape) {
  return reshaped(broadcast_to(operand, shape), as_planes(shape));
}

bool are_planes(Layouts operands, const Shape& shape) {
  return std::ranges::all_of(
      operands, [&](const Layout* operand) { return as_planes(*operand, shape).has_value(); });
}

TileProgram program_on_planes(const PointwiseProgram& program, Layouts operands,
                              const Shape& shape) {
  std::vector<Layout> views;
  views.reserve(operands.size());

  std::array<const Layout*, PointwiseProgram::max_inputs> addresses{};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    addresses[index] = &views.emplace_back(as_planes(*operands[index], shape).value());
  }
  return {program, {addresses.data(), views.size()}, as_planes(shape), TileProgram::Parts::blocks};
}

}  // namespace

PlaneEpilogue::PlaneEpilogue(const ConvolutionParameters& parameters, const Operands& operands)
    : add_bias_(parameters.has_bias ? function_routine(Function::add, DataType::float32) : nullptr),
      first_operand_(parameters.has_bias ? 3 : 2),
      filters_(operands.output().shape[1]),
      plane_size_(as_planes(operands.output().shape).back()),
      takes_blocks_(are_planes(operands.inputs.subspan(first_operand_), operands.output().shape)),
      program_(takes_blocks_
                   ? program_on_planes(parameters.epilogue, operands.inputs.subspan(first_operand_),
                                       operands.output().shape)
                   : TileProgram(parameters.epilogue, operands.inputs.subspan(first_operand_),
                                 operands.output().shape, TileProgram::Parts::ranges)) {}

void PlaneEpilogue::run(const Launch& launch, std::int64_t sample, Range filters,
                        Range positions) const {
  const Range planes{sample * filters_ + filters.first, filters.count};
  const Tile block =
      float_tile(launch.output<float>(), plane_size_).from(planes.first, positions.first);

  if (add_bias_ != nullptr) {
    const ConstTile bias{launch.input(2), float_bytes, 0};
    const std::array<ConstTile, 2> terms = {block, bias.from(filters.first, 0)};
    add_bias_({filters.count, positions.count}, terms.data(), block);
  }

  const TileProgram::Addresses operands = launch.inputs.subspan(first_operand_);
  if (takes_blocks_) {
    program_.run_block(planes, positions, operands, block);
    return;
  }
  for (std::int64_t plane = planes.first; plane < planes.end(); ++plane) {
    program_.run_range({plane * plane_size_ + positions.first, positions.count}, operands,
                       launch.output());
  }
}

}  // namespace headrace::cpu
