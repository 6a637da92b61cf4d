#include "cpu/gemm/epilogue.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/gemm/microkernels/multiply.h"

namespace headrace::cpu {
namespace {

using Kind = simd::PostOp::Kind;

constexpr std::size_t most_registers =
    PointwiseProgram::max_inputs + PointwiseProgram::max_instructions;

bool is_byte(DataType dtype) {
  return dtype == DataType::int8 || dtype == DataType::uint8;
}

/// What is left of a program once `done` is known, which becomes register 0. Nothing if that still
/// needs the original register 0.
std::optional<PointwiseProgram> rest_after(const PointwiseProgram& program, std::uint8_t done) {
  std::array<bool, most_registers> needed{};
  needed[program.result()] = true;

  for (std::size_t target = program.result(); target >= program.input_count; --target) {
    for (const std::uint8_t source : program.storage[target - program.input_count].sources()) {
      needed[source] = needed[source] || (needed[target] && target != done);
    }
  }
  if (done != 0 && needed[0]) {
    return std::nullopt;
  }

  PointwiseProgram rest{.input_count = program.input_count};
  std::array<std::uint8_t, most_registers> places{};
  std::iota(places.begin(), places.begin() + program.input_count, 0);

  for (std::size_t target = program.input_count; target <= program.result(); ++target) {
    if (needed[target] && target != done) {
      Instruction instruction = program.storage[target - program.input_count];
      for (std::uint8_t& source : instruction.operands) {
        source = places[source];
      }
      places[target] = rest.append(instruction);
    }
  }
  return rest;
}

/// An operand that the program does not read counts as a number, so that its strides do not keep
/// the loops apart.
auto layouts_read_by(const PointwiseProgram& program, std::span<const Layout* const> operands) {
  static const Layout number = Layout::dense(DataType::float32, {});
  std::array<const Layout*, PointwiseProgram::max_inputs> layouts{};
  layouts.fill(&number);

  for (const Instruction& instruction : program.instructions()) {
    for (const std::uint8_t source : instruction.sources()) {
      if (source != 0 && source < program.input_count) {
        layouts[source - 1] = operands[source - 1];
      }
    }
  }
  return layouts;
}

std::optional<Kind> kind_with_number(Function function) {
  // clang-format off
  switch (function) {
    case Function::add:      return Kind::add_number;
    case Function::multiply: return Kind::multiply_number;
    case Function::divide:   return Kind::divide_by_number;
    case Function::minimum:  return Kind::minimum;
    case Function::maximum:  return Kind::maximum;
    default:                 return std::nullopt;
  }
  // clang-format on
}

std::optional<Kind> kind_without_operand(Function function) {
  // clang-format off
  switch (function) {
    case Function::relu:      return Kind::maximum;
    case Function::gelu:      return Kind::gelu;
    case Function::gelu_tanh: return Kind::gelu_tanh;
    case Function::sigmoid:   return Kind::sigmoid;
    case Function::tanh:      return Kind::tanh;
    default:                  return std::nullopt;
  }
  // clang-format on
}

}  // namespace

/// Follows the sums from one instruction to the next, for as long as each is a post-op.
class Epilogue::Planner {
 public:
  Planner(const PointwiseProgram& program, const Operands& operands, Epilogue& epilogue)
      : program_(program),
        operands_(operands),
        epilogue_(epilogue),
        has_finisher_(is_byte(operands.input(0).dtype)) {}

  /// Adds to the epilogue's post-ops, and returns what they leave of the program.
  PointwiseProgram plan() {
    PointwiseProgram rest = program_;
    std::vector<PlannedPostOp> post_ops = epilogue_.post_ops_;
    ends_[0] = post_ops.size();

    for (std::uint8_t target = program_.input_count; target <= program_.result(); ++target) {
      const Instruction& instruction = instruction_of(target);
      if (!std::ranges::contains(instruction.sources(), sums_)) {
        continue;
      }
      if (!add_post_op(instruction, post_ops)) {
        break;
      }

      sums_ = target;
      ends_[target] = post_ops.size();
      if (const std::optional shorter = rest_after(program_, target)) {
        rest = *shorter;
        epilogue_.post_ops_ = post_ops;
        epilogue_.finished_type_ = instruction.dtype;
      }
    }
    return rest;
  }

 private:
  const Instruction& instruction_of(std::uint8_t target) const {
    return program_.storage[target - program_.input_count];
  }

  /// The launch's input that a register is, if it is one.
  std::optional<std::size_t> input_of(std::uint8_t source) const {
    return source != 0 && source < program_.input_count
               ? std::optional(epilogue_.first_operand_ + source - 1)
               : std::nullopt;
  }

  std::optional<std::size_t> number_of(std::uint8_t source) const {
    const std::optional input = input_of(source);
    return input && operands_.input(*input).element_count() == 1 ? input : std::nullopt;
  }

  /// An input's strides as a matrix of the result's shape, if it can be seen as one.
  std::optional<Strides> matrix_strides(std::uint8_t source) const {
    const std::optional input = input_of(source);
    if (!input) {
      return std::nullopt;
    }

    const Layout& result = operands_.output();
    const std::int64_t columns = epilogue_.columns_;
    const std::optional matrix = reshaped(broadcast_to(operands_.input(*input), result.shape),
                                          {result.element_count() / columns, columns});
    return matrix
               ? std::optional(Strides{matrix->strides[0], columns == 1 ? 1 : matrix->strides[1]})
               : std::nullopt;
  }

  bool add_post_op(const Instruction& instruction, std::vector<PlannedPostOp>& post_ops) {
    const auto& [function, dtype, sources] = instruction;
    const bool commutes = function == Function::add || function == Function::multiply;
    const std::uint8_t other = sources[0] == sums_ ? sources[1] : sources[0];
    const DataType given = sums_ == 0 ? DataType::float32 : instruction_of(sums_).dtype;

    std::optional<PlannedPostOp> planned;
    if (sources[0] != sums_ && !commutes) {
      return false;
    }

    if (function == Function::quantize) {
      planned = with_scale(Kind::quantize, instruction, dtype);
    } else if (given != DataType::float32) {
      planned = function == Function::dequantize ? with_scale(Kind::dequantize, instruction, given)
                                                 : std::nullopt;
    } else if (const std::optional kind = kind_without_operand(function)) {
      // In a tile an activation takes as long for a few columns as for a vector of them.
      if (*kind >= Kind::gelu && !has_finisher_ &&
          2 * epilogue_.columns_ <= simd::micro_kernel().lanes) {
        return false;
      }
      planned = PlannedPostOp{.post_op = {*kind}};
    } else if (function == Function::multiply && ends_[other]) {
      // One copy is kept at a time, so no later gate may reach back past this one.
      planned = gate(*ends_[other], post_ops);
      ends_ = {};
    } else if (const std::optional with_number = kind_with_number(function)) {
      if (number_of(other)) {
        planned = {.post_op = {*with_number}, .number = number_of(other)};
      } else if (commutes) {
        planned = with_matrix(function, other);
      }
    }

    if (planned) {
      post_ops.push_back(*planned);
    }
    return planned.has_value();
  }

  /// The last post-op of a product with the sums as they were after the first `kept` ones.
  static PlannedPostOp gate(std::size_t kept, std::vector<PlannedPostOp>& post_ops) {
    if (kept + 1 == post_ops.size() && post_ops.back().post_op.kind == Kind::sigmoid) {
      post_ops.pop_back();
      return {{Kind::silu}};
    }

    post_ops.insert(post_ops.begin() + static_cast<std::ptrdiff_t>(kept),
                    PlannedPostOp{.post_op = {Kind::keep}});
    return {{Kind::multiply_by_kept}};
  }

  /// For an instruction that quantizes to `bytes`, or dequantizes from them.
  std::optional<PlannedPostOp> with_scale(Kind kind, const Instruction& instruction,
                                          DataType bytes) const {
    const PlannedPostOp planned{.post_op = {kind, bytes == DataType::int8},
                                .number = number_of(instruction.operands[1]),
                                .zero_point = number_of(instruction.operands[2])};
    return has_finisher_ && is_byte(bytes) && planned.number && planned.zero_point
               ? std::optional(planned)
               : std::nullopt;
  }

  std::optional<PlannedPostOp> with_matrix(Function function, std::uint8_t source) const {
    const bool adds = function == Function::add;
    std::optional<PlannedPostOp> planned = PlannedPostOp{{adds ? Kind::add : Kind::multiply}};

    if (adds && source >= program_.input_count &&
        instruction_of(source).function == Function::dequantize) {
      const Instruction& residual = instruction_of(source);
      source = residual.operands[0];

      const std::optional bytes = input_of(source);
      planned = bytes ? with_scale(Kind::add_dequantized, residual, operands_.input(*bytes).dtype)
                      : std::nullopt;
    }

    const std::optional strides = matrix_strides(source);
    if (!planned || !strides) {
      return std::nullopt;
    }
    if ((*strides)[1] == 0 && !adds && has_finisher_) {
      planned->post_op.kind = Kind::multiply_rows;
    } else if ((*strides)[1] != 1) {
      return std::nullopt;
    }

    planned->operand = input_of(source);
    planned->post_op.row_stride = (*strides)[0];
    return planned;
  }

  const PointwiseProgram& program_;
  const Operands& operands_;
  Epilogue& epilogue_;
  bool has_finisher_;

  /// The register that the post-ops so far have reached.
  std::uint8_t sums_ = 0;

  /// For each register that the sums have been, and that can still be kept: how many post-ops lead
  /// to it.
  std::array<std::optional<std::size_t>, most_registers> ends_;
};

Epilogue::Epilogue(const PointwiseProgram& program, const Operands& operands,
                   std::optional<std::size_t> bias)
    : first_operand_(program.without_operands(operands.inputs).size()),
      columns_(operands.output().shape.back()),
      element_bytes_(static_cast<std::int64_t>(size_of(operands.output().dtype))),
      finished_type_(program.instruction_count == 0 ? operands.output().dtype : DataType::float32),
      finished_bytes_(element_bytes_) {
  if (operands.output().element_count() == 0) {
    return;
  }

  if (bias && operands.has_input(*bias)) {
    post_ops_.push_back({{Kind::add}, bias});
  }

  const PointwiseProgram rest = Planner(program, operands, *this).plan();
  finished_bytes_ = static_cast<std::int64_t>(size_of(finished_type_));
  for (const PlannedPostOp& planned : post_ops_) {
    post_op_cycles_ += planned.post_op.kind >= Kind::gelu ? 0.25 : 0;
  }

  if (rest.instruction_count > 0) {
    const auto storage = layouts_read_by(rest, operands.inputs.subspan(first_operand_));
    const std::span layouts(storage.data(), rest.input_count - 1U);
    const Shape& shape = operands.output().shape;
    rest_by_blocks_.emplace(rest, layouts, shape, TileProgram::Parts::blocks, finished_type_);
    rest_by_ranges_.emplace(rest, layouts, shape, TileProgram::Parts::ranges, finished_type_);
  }
}

simd::PostOps Epilogue::post_ops(const Launch& launch, PostOpStorage& storage) const {
  std::ranges::transform(post_ops_, storage.begin(), [&](const PlannedPostOp& planned) {
    simd::PostOp post_op = planned.post_op;
    post_op.operand = planned.operand ? launch.input(*planned.operand) : nullptr;
    post_op.number = planned.number ? *launch.input<float>(*planned.number) : 0;
    post_op.zero_point = planned.zero_point ? *launch.input<float>(*planned.zero_point) : 0;

    // A bound that is NaN makes every result NaN, as adding it does.
    const bool is_bound = post_op.kind == Kind::minimum || post_op.kind == Kind::maximum;
    post_op.kind = is_bound && std::isnan(post_op.number) ? Kind::add_number : post_op.kind;
    return post_op;
  });

  return {.list = {storage.data(), post_ops_.size()}, .result = finished_type_};
}

void Epilogue::run_rest(const Launch& launch, Range rows, Range columns) const {
  if (rest_by_ranges_ && columns.count == columns_) {
    rest_by_ranges_->run_range({rows.first * columns_, rows.count * columns_},
                               launch.inputs.subspan(first_operand_), launch.output());
  } else {
    run_rest(launch, rows, columns, output_of(launch).from(rows.first, columns.first));
  }
}

void Epilogue::run_rest(const Launch& launch, Range rows, Range columns,
                        const ConstTile& staged) const {
  if (rest_by_blocks_) {
    rest_by_blocks_->run_block(rows, columns, launch.inputs.subspan(first_operand_), staged,
                               output_of(launch).from(rows.first, columns.first));
  }
}

}  // namespace headrace::cpu
