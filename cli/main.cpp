#include <CLI/CLI.hpp>
#include <cstdio>
#include <limits>

#include "base/errors.h"
#include "commands.h"
#include "text.h"

namespace headrace::cli {
namespace {

enum class ExitCode { success, failure, usage, bad_model, unsupported_model, bad_input };

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& description,
                      void (*command)(const Arguments&), Arguments& arguments) {
  CLI::App* parser = app.add_subcommand(name, description);
  parser->callback([command, &arguments] { command(arguments); });
  parser->add_option("model", arguments.model, "An ONNX file")->required()->type_name("FILE");

  parser
      ->add_option_function<int>(
          "--threads", [&arguments](int count) { arguments.load.threads = count; },
          "The most threads that a call may use (default: all)")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  parser
      ->add_option_function<int>(
          "--streams", [&arguments](int count) { arguments.load.streams = count; },
          "The most streams for independent branches (default: as many as pay)")
      ->check(CLI::Range(1, std::numeric_limits<int>::max()).description(""));
  parser->add_flag_callback(
      "--no-slicing", [&arguments] { arguments.load.slicing = false; },
      "Run a large batch whole, not a few samples at a time");
  parser->add_flag_callback(
      "--no-optimize", [&arguments] { arguments.load.optimize = false; },
      "Run the graph as written, without rewrites");
  parser
      ->add_option(
          "--output", arguments.load.outputs,
          "Compute this value, which may be an inner one (repeatable; default: all outputs)")
      ->type_name("NAME")
      ->allow_extra_args(false);
  return parser;
}

void add_inputs(CLI::App* parser, Arguments& arguments) {
  parser->add_option("inputs", arguments.inputs, "Inputs in .npy, .npz or ONNX .pb files")
      ->type_name("[NAME=]FILE");
}

void add_report_options(CLI::App* parser, Arguments& arguments) {
  parser->add_option("--shape", arguments.shapes, "An input's shape, as in x=8,128 (repeatable)")
      ->type_name("NAME=SIZES")
      ->allow_extra_args(false);
  parser->add_flag("--json", arguments.json, "Print JSON instead of tables");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* parser = add_command(app, "run", "Run a model once", run, arguments);
  add_inputs(parser, arguments);
  parser->add_option("--save", arguments.save_to, "Write the outputs to this .npz file")
      ->type_name("FILE")
      ->check([](const std::string& path) {
        return path.ends_with(".npz") ? "" : "the file's name must end in .npz";
      });

  parser = add_command(app, "bench", "Time a model's calls", bench, arguments);
  add_inputs(parser, arguments);
  add_report_options(parser, arguments);
  parser->add_option("--seconds", arguments.seconds, "How long to keep calling (default: 2)")
      ->check(CLI::NonNegativeNumber.description(""));

  parser = add_command(app, "inspect", "Show what a model is and becomes", inspect, arguments);
  add_report_options(parser, arguments);
}

ExitCode report(const std::exception& error, ExitCode code) {
  std::fflush(stdout);
  fmt::print(stderr, "headrace: {}\n", printable(error.what(), Lines::many));
  return code;
}

ExitCode execute(int count, char** words) {
  CLI::App app("Runs ONNX models whose shapes change from call to call.", "headrace");
  app.set_version_flag("--version", "headrace " HEADRACE_VERSION);
  app.require_subcommand(0, 1);

  Arguments arguments;
  add_commands(app, arguments);

  try {
    app.parse(count, words);
    if (app.get_subcommands().empty()) {
      fmt::print(stderr, "{}", app.help());
      return ExitCode::usage;
    }
    if (std::fflush(stdout) != 0) {
      fail<Error>("cannot write to standard output");
    }
    return ExitCode::success;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitCode::success : ExitCode::usage;
  } catch (const ModelError& error) {
    return report(error, ExitCode::bad_model);
  } catch (const UnsupportedError& error) {
    return report(error, ExitCode::unsupported_model);
  } catch (const InputError& error) {
    return report(error, ExitCode::bad_input);
  } catch (const std::bad_alloc&) {
    return report(Error("out of memory"), ExitCode::failure);
  } catch (const std::exception& error) {
    return report(error, ExitCode::failure);
  }
}

}  // namespace
}  // namespace headrace::cli

int main(int count, char** words) {
  return static_cast<int>(headrace::cli::execute(count, words));
}
