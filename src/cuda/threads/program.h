#pragma once

#include "cuda/threads/functions.h"
#include "cuda/threads/walk.h"

namespace headrace::cuda {

/// A `PointwiseProgram` with its inputs.
struct BoundProgram {
  static constexpr std::size_t max_inputs = PointwiseProgram::max_inputs;

  using Offsets = Walk<max_inputs>::Offsets;

  std::size_t input_count = 0;
  std::size_t instruction_count = 0;
  std::array<TypedInstruction, PointwiseProgram::max_instructions> instructions{};

  /// An epilogue's first has no address.
  std::array<Source, max_inputs> inputs{};
  Walk<max_inputs> walk;

  /// `own` is the value of an input without an address.
  HOST_DEVICE Bits evaluate(const Offsets& offsets, Bits own, FaultReporter faults) const {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays): not zeroed
    Bits registers[max_inputs + PointwiseProgram::max_instructions];
    registers[0] = own;

    UNROLLED
    for (std::size_t input = 0; input < max_inputs; ++input) {
      if (input < input_count && inputs[input].start != nullptr) {
        registers[input] = inputs[input].load(offsets[input]);
      }
    }

    Bits result = own;
    for (std::size_t index = 0; index < instruction_count; ++index) {
      result = apply_instruction(instructions[index], registers, faults);
      registers[input_count + index] = result;
    }
    return result;
  }

  /// As an epilogue, for the element of the result with that row-major index.
  HOST_DEVICE float finish(float value, std::int64_t index, FaultReporter faults) const {
    return instruction_count == 0
               ? value
               : from_bits<float>(evaluate(walk.offsets(index), to_bits(value), faults));
  }
};

/// An item is an element of the output, in the order that they are stored.
struct ApplyProgram {
  BoundProgram program;
  Destination output;

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    output.store(item, program.evaluate(program.walk.offsets(item), 0, team.faults));
  }
};

/// What follows a product or a convolution. As a grid function, it works in place.
struct Finish {
  float* output = nullptr;

  /// Null if there is none.
  const float* bias = nullptr;
  std::int64_t columns = 1;

  BoundProgram epilogue;

  HOST_DEVICE void store(std::int64_t item, float sum, FaultReporter faults) const {
    if (bias != nullptr) {
      std::int64_t row = item;
      sum += bias[take_position(row, columns)];
    }
    output[item] = epilogue.finish(sum, item, faults);
  }

  template <class Team>
  HOST_DEVICE void operator()(std::int64_t item, const Team& team) const {
    store(item, output[item], team.faults);
  }
};

}  // namespace headrace::cuda
