#include "commands.h"
#include "ort/config_entries.h"
#include "platform/replacement.h"

namespace headrace::cli {

void exec(const Arguments& arguments) {
  ort::run_with_library(arguments.command, ort::to_environment(arguments.load));
}

}  // namespace headrace::cli
