#pragma once

#include "graph/expansion.h"

// What Equal, Where and Cast are for strings.

namespace headrace {

Value* equal_strings(Expansion& node, Value* left, Value* right);
Value* select_strings(Expansion& node, Value* condition, Value* if_true, Value* if_false);

/// Floats get eight significant digits, or are "NaN", "INF" or "-INF".
Value* print_numbers(Expansion& node, Value* numbers);

/// A string that is not a number is an error of the call.
Value* parse_numbers(Expansion& node, Value* strings, DataType dtype);

}  // namespace headrace
