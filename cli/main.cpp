#include <CLI/CLI.hpp>
#include <cstdio>
#include <limits>

#include "commands.h"
#include "loading.h"
#include "text/text.h"

#include <fmt/format.h>

namespace headrace::cli {
namespace {

enum class ExitCode {
  success,
  failure,
  usage,
  bad_model,
  unsupported_model,
  bad_input,
  failed_verification,
};

CLI::Validator at_least_one() {
  return CLI::Range(1, std::numeric_limits<int>::max()).description("");
}

/// Turns mocking on.
Mock& mock_of(LoadOptions& options) {
  if (!std::holds_alternative<Mock>(options.mock)) {
    options.mock = Mock();
  }
  return std::get<Mock>(options.mock);
}

/// Adds an option that may be repeated, with one value each time.
void add_list(CLI::App* parser, const std::string& name, const std::string& type,
              const std::function<void(const std::vector<std::string>&)>& take,
              const std::string& description) {
  parser->add_option_function(name, take, description + " (repeatable)")
      ->type_name(type)
      ->allow_extra_args(false);
}

/// Those that `exec` can pass on to another program too.
void add_common_options(CLI::App* parser, LoadOptions& load) {
  parser
      ->add_option("--precision", load.precision,
                   "The type that products round their operands to (default: fp32)")
      ->check(CLI::IsMember({"fp32", "tf32", "fp16", "bf16", "int8"}));
  parser->add_flag("--skip-padding", load.skip_padding,
                   "Make outputs zero at masked tokens and skip those, if the model allows it");
  add_list(
      parser, "--plugin", "FILE",
      [&load](const std::vector<std::string>& paths) {
        load.plugins.assign(paths.begin(), paths.end());
      },
      "Add the operators of this shared library");
}

void add_mock_options(CLI::App* parser, LoadOptions& load) {
  using Names = std::vector<std::string>;

  parser->add_flag_callback(
      "--mock", [&load] { mock_of(load); },
      "Give each unsupported node a stand-in, which yields zeros");
  parser->add_flag_callback(
      "--mock-all", [&load] { mock_of(load).override = true; },
      "Give supported nodes stand-ins too");
  add_list(
      parser, "--mock-except-op", "TYPE",
      [&load](const Names& types) { mock_of(load).except_ops = types; },
      "Mock, but spare this operator");
  add_list(
      parser, "--mock-except-node", "NAME",
      [&load](const Names& names) { mock_of(load).except_nodes = names; },
      "Mock, but spare this node");
}

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& description,
                      void (*command)(const Arguments&), Arguments& arguments) {
  CLI::App* parser = app.add_subcommand(name, description);
  parser->callback([command, &arguments] { command(arguments); });
  parser->add_option("model", arguments.model, "An ONNX file")->required()->type_name("FILE");

  parser
      ->add_option_function<int>(
          "--threads", [&arguments](int count) { arguments.load.threads = count; },
          "The most threads that a call may use (default: all)")
      ->check(at_least_one());
  parser
      ->add_option_function<int>(
          "--streams", [&arguments](int count) { arguments.load.streams = count; },
          "The most streams for independent branches (default: as many as pay)")
      ->check(at_least_one());
  parser->add_option("--device", arguments.load.device, "cpu, cuda or cuda:N (default: cpu)");
  parser
      ->add_option_function<std::int64_t>(
          "--memory-limit",
          [&arguments](std::int64_t bytes) { arguments.load.memory_limit = bytes; },
          "The most memory for the model, such as 500MB (default: no limit)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("BYTES");
  parser->add_flag_callback(
      "--no-slicing", [&arguments] { arguments.load.slicing = false; },
      "Run a large call whole, not a slice at a time");
  parser->add_flag_callback(
      "--no-optimize", [&arguments] { arguments.load.optimize = false; },
      "Run the graph as written, without rewrites");
  parser
      ->add_option(
          "--output", arguments.load.outputs,
          "Compute this value, which may be an inner one (repeatable; default: all outputs)")
      ->type_name("NAME")
      ->allow_extra_args(false);
  add_list(
      parser, "--select", "NAME=INDEX",
      [&arguments](const std::vector<std::string>& selections) {
        for (const std::string& selection : selections) {
          add_selection(selection, arguments.load);
        }
      },
      "Compute only a part of an output, as in logits=:,-1:");

  add_common_options(parser, arguments.load);
  add_mock_options(parser, arguments.load);
  parser->add_option("--shape", arguments.shapes, "An input's shape, as in x=8,128 (repeatable)")
      ->type_name("NAME=SIZES")
      ->allow_extra_args(false);
  return parser;
}

void add_inputs(CLI::App* parser, Arguments& arguments) {
  parser->add_option("inputs", arguments.inputs, "Inputs in .npy, .npz or ONNX .pb files")
      ->type_name("[NAME=]FILE");
}

CLI::Option* add_json(CLI::App* parser, Arguments& arguments) {
  return parser->add_flag("--json", arguments.json, "Print JSON instead of tables");
}

void add_commands(CLI::App& app, Arguments& arguments) {
  CLI::App* parser = add_command(app, "run", "Run a model once", run, arguments);
  add_inputs(parser, arguments);
  parser->add_option("--save", arguments.save_to, "Write the outputs to this .npz file")
      ->type_name("FILE")
      ->check([](const std::string& path) {
        return path.ends_with(".npz") ? "" : "the file's name must end in .npz";
      });
  parser->add_flag("--trace", arguments.trace, "Print a line for each kernel as it ends");

  parser = add_command(app, "bench", "Time a model's calls", bench, arguments);
  add_inputs(parser, arguments);
  add_json(parser, arguments);
  parser->add_option("--seconds", arguments.seconds, "How long to keep calling (default: 2)")
      ->check(CLI::NonNegativeNumber.description(""));

  parser = add_command(app, "profile", "Show where a call's time goes", profile, arguments);
  add_inputs(parser, arguments);
  add_json(parser, arguments);
  parser->add_option("--calls", arguments.calls, "How many calls to observe (default: 10)")
      ->check(at_least_one());
  parser->add_option("--top", arguments.most_nodes, "How many nodes to list (default: 20)")
      ->check(at_least_one());
  parser->add_option("--timeline", arguments.timeline, "Write a timeline for ui.perfetto.dev")
      ->type_name("FILE");

  parser = add_command(app, "inspect", "Show what a model is and becomes", inspect, arguments);
  CLI::Option* json = add_json(parser, arguments);
  parser->add_option("--draw", arguments.draw, "Print a drawing for Graphviz instead of tables")
      ->check(CLI::IsMember({"graph", "program"}))
      ->excludes(json);

  parser =
      add_command(app, "verify", "Find the first node that rewrites change, or that yields NaN",
                  verify, arguments);
  for (const char* name : {"--no-optimize", "--select", "--skip-padding"}) {
    parser->remove_option(parser->get_option(name));
  }
  add_inputs(parser, arguments);
  add_json(parser, arguments);
  parser
      ->add_option_function<double>(
          "--tolerance", [&arguments](double error) { arguments.tolerance = error; },
          "The largest relative error that passes (default: 1e-4 for float32)")
      ->check(CLI::NonNegativeNumber.description(""));

  parser = app.add_subcommand("exec", "Run a program with Headrace in place of its libonnxruntime");
  parser->callback([&arguments] { exec(arguments); });
  add_common_options(parser, arguments.load);
  parser->add_option("command", arguments.command, "After --, the program and its arguments")
      ->required()
      ->type_name("WORD");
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
      throw Error("cannot write to standard output");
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
  } catch (const FailedVerification& error) {
    return report(error, ExitCode::failed_verification);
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
