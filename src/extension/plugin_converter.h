#pragma once

#include "extension/external.h"

namespace headrace {

/// Puts lowering behind the facade that a plugin's converter is written against.
Converter plugin_converter(extension::Converter converter, SharedNode node, bool has_effect);

}  // namespace headrace
