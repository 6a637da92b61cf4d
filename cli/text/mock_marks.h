#pragma once

#include "headrace/model.h"
#include "text/text.h"

// Nothing that the command says of a mocked model may pass for real.

namespace headrace::cli {

/// Such as "MOCKED: stand-ins replace 2 nodes". Empty for a model that has none.
std::string mock_mark(const Summary& summary);

/// Prints the warnings to standard error.
void print_warnings(const Model& model);

/// Goes before a command's tables.
void print_mock_mark(const Summary& summary);

/// Prints a command's JSON, which lists the stand-ins first if there are any.
void print_marked_json(const Summary& summary, const Json& document);

}  // namespace headrace::cli
