#pragma once

#include <functional>

#include "commands.h"

namespace headrace::cli {

/// Adds what `--select` is given: NAME=INDEX, with an index as Python writes it, such as `:,-1:`.
void add_selection(const std::string& argument, LoadOptions& options);

/// Calls `load`. A model whose padding cannot be skipped is loaded as usual, with a warning.
Model load_skipping_if_allowed(LoadOptions options,
                               const std::function<Model(const LoadOptions&)>& load);

Model load_model(const Arguments& arguments);

}  // namespace headrace::cli
