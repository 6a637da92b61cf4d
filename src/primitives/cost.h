#pragma once

// What a launch must do at the least, whichever device does it. Only observed calls ask.

namespace headrace {

struct Layout;
struct Operands;

/// As in `KernelEvent`.
struct Cost {
  double flops = 0;
  double bytes = 0;
};

using CostRule = Cost (*)(const Operands& operands);

/// The bytes of a tensor's elements. Those that a broadcast repeats count once.
double distinct_bytes(const Layout& layout);

/// One pass over each operand.
Cost cost_of_pass(const Operands& operands);

Cost cost_of_matrix_product(const Operands& operands);
Cost cost_of_attention(const Operands& operands);
Cost cost_of_convolution(const Operands& operands);
Cost cost_of_integer_convolution(const Operands& operands);
Cost cost_of_transposed_convolution(const Operands& operands);
Cost cost_of_recurrence(const Operands& operands);
Cost cost_of_gather(const Operands& operands);

}  // namespace headrace
