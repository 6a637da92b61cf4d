#pragma once

#include "ops/generation/first_step.h"

namespace headrace {

/// Adds the node that makes all steps after the first: it lets a `Search` choose tokens, and runs
/// the subgraph `decoder` on them. It sets the prompts and the first logits among `inputs`.
///
/// Returns the outputs of the search. Logits past `vocabulary` are padding, if that is positive.
std::vector<Value*> add_generation(Expansion& node, const SearchSettings& settings, FirstStep step,
                                   SearchInputs<Value*> inputs, std::int64_t vocabulary);

}  // namespace headrace
