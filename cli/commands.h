#pragma once

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "headrace/model.h"
#include "headrace/profile.h"

namespace headrace::cli {

/// The command line. Each subcommand has flags for some of it.
struct Arguments {
  std::string model;
  LoadOptions load;

  /// Each is FILE or NAME=FILE.
  std::vector<std::string> inputs;

  /// Each is NAME=SIZE,SIZE,...
  std::vector<std::string> shapes;

  bool json = false;

  std::string save_to;
  bool trace = false;

  double seconds = 2;

  std::size_t calls = 10;
  std::size_t most_nodes = Profile::default_most_nodes;
  std::string timeline;

  /// Empty, "graph" or "program".
  std::string draw;

  std::optional<double> tolerance;

  /// A program, and its arguments.
  std::vector<std::string> command;
};

/// What `verify` ends with if it has found something.
class FailedVerification : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void run(const Arguments& arguments);
void bench(const Arguments& arguments);
void profile(const Arguments& arguments);
void inspect(const Arguments& arguments);
void verify(const Arguments& arguments);
void exec(const Arguments& arguments);

}  // namespace headrace::cli
