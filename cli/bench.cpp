#include <algorithm>
#include <chrono>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "inputs.h"
#include "loading.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Enough for a median, however slow the model is.
constexpr std::size_t fewest_calls = 3;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double time_call(const Model& model, const TensorMap& inputs) {
  const Clock::time_point start = Clock::now();
  const TensorMap results = model.run(inputs);
  return seconds_since(start);
}

/// Sorted from fast to slow.
std::vector<double> time_calls(const Model& model, const TensorMap& inputs, double seconds) {
  std::vector<double> times;
  const Clock::time_point start = Clock::now();
  while (times.size() < fewest_calls || seconds_since(start) < seconds) {
    times.push_back(time_call(model, inputs));
  }

  std::ranges::sort(times);
  return times;
}

}  // namespace

void bench(const Arguments& arguments) {
  const Clock::time_point start = Clock::now();
  const Model model = load_model(arguments);
  const double load = seconds_since(start);
  print_warnings(model);

  const TensorMap inputs = make_inputs(arguments, model);
  const double first = time_call(model, inputs);
  const std::vector<double> times = time_calls(model, inputs, arguments.seconds);
  const double median = times[times.size() / 2];
  const double ninetieth = times[times.size() * 9 / 10];

  if (arguments.json) {
    print_marked_json(model.summary(), {{"threads", model.summary().threads},
                                        {"load_seconds", load},
                                        {"first_call_seconds", first},
                                        {"calls", times.size()},
                                        {"fastest_seconds", times.front()},
                                        {"median_seconds", median},
                                        {"p90_seconds", ninetieth}});
    return;
  }

  print_mock_mark(model.summary());
  print_table({{"threads", std::to_string(model.summary().threads)},
               {"load", format_seconds(load)},
               {"first call", format_seconds(first)},
               {"further calls", std::to_string(times.size())},
               {"  fastest", format_seconds(times.front())},
               {"  median", format_seconds(median)},
               {"  90th percentile", format_seconds(ninetieth)}});
}

}  // namespace headrace::cli
