#pragma once

#include <string>
#include <vector>

#include "headrace/model.h"

namespace headrace::cli {

/// The command line. Each subcommand has flags for some of it.
struct Arguments {
  std::string model;
  LoadOptions load;

  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;

  /// Each is NAME=SIZE,SIZE,...
  std::vector<std::string> shapes;

  std::string save_to;
  double seconds = 2;
  bool json = false;
};

void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void inspect(const Arguments& arguments);

}  // namespace headrace::cli
