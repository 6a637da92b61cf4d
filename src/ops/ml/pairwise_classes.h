#pragma once

#include "ops/pointwise/term.h"

// A classifier that decides between each two classes, as LIBSVM's does. The pairs are in the order
// (0, 1), (0, 2), ..., (1, 2), ... Each function takes and gives a row for each sample.

namespace headrace {

/// Each pair's weighted sum of the kernel's values at the support vectors of its two classes, which
/// lie class by class. A vector has a coefficient for each other class, and those are the rows.
Term pairwise_sums(const Term& kernels, const std::vector<std::int64_t>& vectors_per_class,
                   std::vector<float> coefficients);

/// The first class that wins the most pairs. A positive decision is for the first of a pair.
Term most_voted_classes(const Term& decisions, std::int64_t class_count);

/// The classes' probabilities, from that of the first class of each pair against the second.
Term coupled_probabilities(const Term& pairwise, std::int64_t class_count);

}  // namespace headrace
