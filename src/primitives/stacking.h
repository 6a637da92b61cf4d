#pragma once

#include <array>
#include <optional>

#include "primitives/primitive.h"

namespace headrace {

/// How launches that have the same weights, as their second input, can be made one: by stacking
/// their samples. A kernel that offers this gives each sample the same bits in any company.
struct Stacking {
  /// The axes of an operand that count its samples, and that are one axis in the stack. An input
  /// without any must be the very same in all launches.
  using SampleAxes = std::optional<Range>;

  std::array<SampleAxes, 8> inputs{};
  std::array<SampleAxes, 3> outputs{};

  /// A bit for each input that broadcasts to the first output, and so has that one's sample axes.
  std::uint32_t broadcast_inputs = 0;

  /// A product of more rows than this hides the wait for its weights by itself, as the CPU's blocks
  /// of this height do, and stacking would only add copies.
  static constexpr std::int64_t most_rows = 48;

  /// For a product of the first input, whose leading axes count samples, and an epilogue that
  /// begins at that input.
  static std::optional<Stacking> of_product(const Operands& operands, std::int64_t input_axes,
                                            std::int64_t output_axes, std::size_t epilogue) {
    const Layout& output = operands.output();
    if (output.element_count() > most_rows * output.shape.back()) {
      return std::nullopt;
    }
    return Stacking{{Range{0, input_axes}}, {Range{0, output_axes}}, ~std::uint32_t{0} << epilogue};
  }
};

}  // namespace headrace
