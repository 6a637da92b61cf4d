// A plugin that was built against another version of the header.

#include <headrace/extension.h>

#include <cstdlib>

#undef HEADRACE_PLUGIN_VERSION
#define HEADRACE_PLUGIN_VERSION "version 0 of extension.h"

HEADRACE_PLUGIN(registry) {
  // Nothing that it would be given has the layout that it expects.
  static_cast<void>(registry);
  std::abort();
}
