#include "cpu/gemm/epilogue.h"

#include <algorithm>
#include <cmath>

namespace headrace::cpu {
namespace {

using Kind = simd::PostOp::Kind;

/// The register that holds the sums once `count` instructions have worked on them.
std::uint8_t sums_after(const PointwiseProgram& program, std::size_t count) {
  return count == 0 ? 0 : static_cast<std::uint8_t>(program.input_count + count - 1);
}

/// The instructions after the first `count`, with the last result of those as register 0. Nothing
/// if they read an earlier one.
std::optional<PointwiseProgram> rest_after(const PointwiseProgram& program, std::size_t count) {
  const std::uint8_t sums = sums_after(program, count);
  PointwiseProgram rest{.input_count = program.input_count};

  for (Instruction instruction : program.instructions().subspan(count)) {
    for (std::uint8_t& source :
         std::span(instruction.operands).first(arity_of(instruction.function))) {
      if (source != 0 && source < program.input_count) {
        continue;
      }
      if (source < sums) {
        return std::nullopt;
      }
      source = source == sums ? 0 : static_cast<std::uint8_t>(source - count);
    }
    rest.append(instruction);
  }
  return rest;
}

std::optional<Kind> kind_of(Function function, bool is_number) {
  switch (function) {
    case Function::add:
      return is_number ? Kind::add_number : Kind::add;
    case Function::multiply:
      return is_number ? Kind::multiply_number : Kind::multiply;
    case Function::minimum:
      return is_number ? std::optional(Kind::minimum) : std::nullopt;
    case Function::maximum:
      return is_number ? std::optional(Kind::maximum) : std::nullopt;
    default:
      return std::nullopt;
  }
}

/// The register that an instruction combines with `sums`, if that is what it does.
std::optional<std::uint8_t> other_operand(const Instruction& instruction, std::uint8_t sums) {
  const auto& [function, dtype, operands] = instruction;
  const bool commutes = function == Function::add || function == Function::multiply;

  if (arity_of(function) != 2) {
    return std::nullopt;
  }
  if (operands[0] == sums) {
    return operands[1];
  }
  return commutes && operands[1] == sums ? std::optional(operands[0]) : std::nullopt;
}

/// An operand that the program does not read counts as a number, so that its strides do not keep
/// the loops apart.
auto layouts_read_by(const PointwiseProgram& program, std::span<const Layout* const> operands) {
  static const Layout number = Layout::dense(DataType::float32, {});
  std::array<const Layout*, PointwiseProgram::max_inputs> layouts{};
  layouts.fill(&number);

  for (const Instruction& instruction : program.instructions()) {
    for (const std::uint8_t source :
         std::span(instruction.operands).first(arity_of(instruction.function))) {
      if (source != 0 && source < program.input_count) {
        layouts[source - 1] = operands[source - 1];
      }
    }
  }
  return layouts;
}

}  // namespace

Epilogue::Epilogue(const PointwiseProgram& program, const Operands& operands,
                   std::optional<std::size_t> bias)
    : first_operand_(program.without_operands(operands.inputs).size()),
      columns_(operands.output().shape.back()),
      element_bytes_(static_cast<std::int64_t>(size_of(operands.output().dtype))) {
  if (operands.output().element_count() == 0) {
    return;
  }

  const PointwiseProgram rest = plan_post_ops(program, operands, bias);
  if (rest.instruction_count > 0) {
    const auto storage = layouts_read_by(rest, operands.inputs.subspan(first_operand_));
    const std::span layouts(storage.data(), rest.input_count - 1U);
    rest_by_blocks_.emplace(rest, layouts, operands.output().shape, TileProgram::Parts::blocks);
    rest_by_ranges_.emplace(rest, layouts, operands.output().shape, TileProgram::Parts::ranges);
  }
}

PointwiseProgram Epilogue::plan_post_ops(const PointwiseProgram& program, const Operands& operands,
                                         std::optional<std::size_t> bias) {
  if (bias && operands.has_input(*bias)) {
    post_ops_.push_back({Kind::add, bias});
  }

  std::size_t count = 0;
  for (const Instruction& instruction : program.instructions()) {
    const std::uint8_t sums = sums_after(program, count);
    const std::optional other = other_operand(instruction, sums);
    std::optional<PlannedPostOp> post_op;

    if (instruction.function == Function::relu && instruction.operands[0] == sums) {
      post_op = {Kind::maximum, std::nullopt};
    } else if (other && *other != 0 && *other < program.input_count) {
      post_op = plan_post_op(instruction.function, operands, first_operand_ + *other - 1);
    }

    if (!post_op) {
      break;
    }
    post_ops_.push_back(*post_op);
    ++count;
  }

  // With no instruction taken, the rest is the whole, so this ends.
  while (!rest_after(program, count)) {
    --count;
    post_ops_.pop_back();
  }
  return rest_after(program, count).value();
}

std::optional<Epilogue::PlannedPostOp> Epilogue::plan_post_op(Function function,
                                                              const Operands& operands,
                                                              std::size_t input) {
  const Layout& operand = operands.input(input);
  const std::optional kind = kind_of(function, operand.element_count() == 1);
  if (!kind) {
    return std::nullopt;
  }
  if (operand.element_count() == 1) {
    return PlannedPostOp{*kind, input};
  }

  const Layout& result = operands.output();
  const std::int64_t columns = result.shape.back();
  const std::optional matrix =
      reshaped(broadcast_to(operand, result.shape), {result.element_count() / columns, columns});
  if (!matrix || (columns > 1 && matrix->strides[1] != 1)) {
    return std::nullopt;
  }
  return PlannedPostOp{*kind, input, matrix->strides[0]};
}

simd::PostOps Epilogue::post_ops(const Launch& launch, PostOpStorage& storage) const {
  static constexpr float zero = 0;

  std::ranges::transform(post_ops_, storage.begin(), [&](const PlannedPostOp& post_op) {
    const float* operand = post_op.input ? launch.input<float>(*post_op.input) : &zero;

    // A bound that is NaN makes every result NaN, as adding it does.
    const bool is_bound = post_op.kind == Kind::minimum || post_op.kind == Kind::maximum;
    const Kind kind = is_bound && std::isnan(*operand) ? Kind::add_number : post_op.kind;
    return simd::PostOp{kind, operand, post_op.row_stride};
  });
  return {{storage.data(), post_ops_.size()}};
}

void Epilogue::run_rest(const Launch& launch, Range rows, Range columns) const {
  if (!rest_by_ranges_) {
    return;
  }

  if (columns.count == columns_) {
    rest_by_ranges_->run_range({rows.first * columns_, rows.count * columns_},
                               launch.inputs.subspan(first_operand_), launch.output());
  } else {
    run_rest(launch, rows, columns,
             float_tile(launch.output<float>(), columns_).from(rows.first, columns.first));
  }
}

void Epilogue::run_rest(const Launch& launch, Range rows, Range columns,
                        const ConstTile& sums) const {
  if (rest_by_blocks_) {
    const Tile result{launch.output(), columns_ * element_bytes_, element_bytes_};
    rest_by_blocks_->run_block(rows, columns, launch.inputs.subspan(first_operand_), sums,
                               result.from(rows.first, columns.first));
  }
}

}  // namespace headrace::cpu
