#include "cpu/plane_epilogue.h"

#include <algorithm>
#include <optional>

namespace headrace::cpu {
namespace {

using Layouts = std::span<const Layout* const>;
using Kind = simd::FinishStep::Kind;
using PlannedStep = PlaneEpilogue::PlannedStep;
using Source = PlannedStep::Source;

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

TileProgram prepare(const PointwiseProgram& program, Layouts operands, const Shape& shape,
                    bool takes_blocks) {
  if (!takes_blocks || program.instruction_count == 0) {
    return {program, operands, shape, TileProgram::Parts::ranges};
  }

  std::vector<Layout> views;
  views.reserve(operands.size());

  std::array<const Layout*, PointwiseProgram::max_inputs> addresses{};
  for (std::size_t index = 0; index < operands.size(); ++index) {
    addresses[index] = &views.emplace_back(as_planes(*operands[index], shape).value());
  }
  return {program, {addresses.data(), views.size()}, as_planes(shape), TileProgram::Parts::blocks};
}

/// The register that holds the sums once `count` instructions have worked on them.
std::uint8_t sums_after(const PointwiseProgram& epilogue, std::size_t count) {
  return count == 0 ? 0 : static_cast<std::uint8_t>(epilogue.input_count + count - 1);
}

/// The instructions after the first `count`, with the last result of those as register 0. Nothing
/// if they read an earlier one.
std::optional<PointwiseProgram> rest_after(const PointwiseProgram& epilogue, std::size_t count) {
  const std::uint8_t sums = sums_after(epilogue, count);
  PointwiseProgram rest{.input_count = epilogue.input_count};

  for (Instruction instruction : epilogue.instructions().subspan(count)) {
    for (std::uint8_t& source :
         std::span(instruction.operands).first(arity_of(instruction.function))) {
      if (source != 0 && source < epilogue.input_count) {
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

std::optional<Kind> kind_of(Function function, bool has_planes) {
  switch (function) {
    case Function::add:
      return has_planes ? Kind::add_planes : Kind::add;
    case Function::multiply:
      return has_planes ? Kind::multiply_planes : Kind::multiply;
    case Function::divide:
      return has_planes ? std::nullopt : std::optional(Kind::divide);
    case Function::minimum:
      return has_planes ? std::nullopt : std::optional(Kind::minimum);
    case Function::maximum:
      return has_planes ? std::nullopt : std::optional(Kind::maximum);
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

std::optional<PlannedStep> step_with_input(Function function, const Operands& operands,
                                           std::size_t input) {
  const std::optional planes = as_planes(operands.input(input), operands.output().shape);
  if (!planes) {
    return std::nullopt;
  }

  const std::int64_t position_stride = planes->shape[2] == 1 ? 0 : planes->strides[2];
  const std::optional kind = kind_of(function, position_stride != 0);
  if (!kind || (position_stride != 0 && position_stride != 1)) {
    return std::nullopt;
  }
  return PlannedStep{*kind, Source::input, input, planes->strides[0], planes->strides[1]};
}

}  // namespace

PlaneEpilogue::PlaneEpilogue(const ConvolutionParameters& parameters, const Operands& operands)
    : finish_(simd::finish_routine()),
      first_operand_(operands.inputs.size() + 1 - parameters.epilogue.input_count),
      filters_(operands.output().shape[1]),
      plane_size_(as_planes(operands.output().shape).back()),
      plane_stride_(plane_stride(operands.output()).value()),
      takes_blocks_(are_planes(operands.inputs.subspan(first_operand_), operands.output().shape)),
      rest_(prepare(plan_steps(parameters, operands), operands.inputs.subspan(first_operand_),
                    operands.output().shape, takes_blocks_)) {}

PointwiseProgram PlaneEpilogue::plan_steps(const ConvolutionParameters& parameters,
                                           const Operands& operands) {
  const PointwiseProgram& epilogue = parameters.epilogue;
  if (parameters.has_bias) {
    steps_.push_back({.kind = Kind::add, .source = Source::input, .input = 2, .filter_stride = 1});
  }
  const std::size_t bias_steps = steps_.size();

  const auto step_with_output = [&](Kind kind) {
    return PlannedStep{kind, Source::output, 0, filters_ * plane_stride_, plane_stride_};
  };

  // One earlier value of the sums can wait in the output, as a gate such as hard swish needs.
  std::optional<std::uint8_t> saved;
  std::size_t first_saved_reader = epilogue.instruction_count;

  std::size_t count = 0;
  for (const Instruction& instruction : epilogue.instructions()) {
    const std::uint8_t sums = sums_after(epilogue, count);
    const std::optional other = other_operand(instruction, sums);
    std::optional<PlannedStep> step;

    if (instruction.function == Function::relu && instruction.operands[0] == sums) {
      step = {.kind = Kind::maximum, .source = Source::zero};
    } else if (other && *other != 0 && *other < epilogue.input_count) {
      step = step_with_input(instruction.function, operands, first_operand_ + *other - 1);
    } else if (const std::optional kind = kind_of(instruction.function, /*has_planes=*/true);
               kind && other && saved.value_or(*other) == *other) {
      step = step_with_output(*kind);
      saved = other;
      first_saved_reader = std::min(first_saved_reader, count);
    }

    if (!step) {
      break;
    }
    steps_.push_back(*step);
    ++count;
  }

  // With no instruction taken, the rest is the whole, so this ends.
  while (!rest_after(epilogue, count)) {
    --count;
    steps_.pop_back();
  }

  if (saved && first_saved_reader < count) {
    const std::size_t place = bias_steps + (*saved == 0 ? 0 : *saved - epilogue.input_count + 1);
    steps_.insert(steps_.begin() + static_cast<std::ptrdiff_t>(place),
                  step_with_output(Kind::save));
  }
  return rest_after(epilogue, count).value();
}

simd::Finish PlaneEpilogue::steps(const Launch& launch, std::int64_t sample,
                                  std::int64_t first_filter, Steps& storage) const {
  static constexpr float zero = 0;

  std::ranges::transform(steps_, storage.begin(), [&](const PlannedStep& step) {
    const float* operand = &zero;
    if (step.source != Source::zero) {
      operand =
          step.source == Source::input ? launch.input<float>(step.input) : launch.output<float>();
    }
    operand += sample * step.sample_stride + first_filter * step.filter_stride;
    return simd::FinishStep{step.kind, operand, step.filter_stride};
  });
  return {storage.data(), steps_.size()};
}

void PlaneEpilogue::run_rest(const Launch& launch, std::int64_t sample, Range filters,
                             Range positions) const {
  if (rest_.empty()) {
    return;
  }

  const Range planes{sample * filters_ + filters.first, filters.count};
  const TileProgram::Addresses operands = launch.inputs.subspan(first_operand_);

  if (takes_blocks_) {
    const Tile output = float_tile(launch.output<float>(), plane_stride_);
    rest_.run_block(planes, positions, operands, output.from(planes.first, positions.first));
    return;
  }
  for (std::int64_t plane = planes.first; plane < planes.end(); ++plane) {
    // Where a dense result would have to begin, for this plane to lie where it does.
    std::byte* start = launch.output() + plane * (plane_stride_ - plane_size_) * float_bytes;
    rest_.run_range({plane * plane_size_ + positions.first, positions.count}, operands, start);
  }
}

void PlaneEpilogue::run(const Launch& launch, std::int64_t sample, Range filters,
                        Range positions) const {
  if (!steps_.empty()) {
    Steps storage;
    finish_(steps(launch, sample, 0, storage), filters, positions,
            launch.output<float>() + sample * filters_ * plane_stride_, plane_stride_);
  }
  run_rest(launch, sample, filters, positions);
}

}  // namespace headrace::cpu
