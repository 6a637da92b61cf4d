#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "inputs.h"
#include "loading.h"
#include "text/mock_marks.h"

namespace headrace::cli {
namespace {

Json to_json(const std::vector<Profile::Entry>& entries) {
  Json list = Json::array();
  for (const Profile::Entry& entry : entries) {
    list.push_back({{"name", entry.name},
                    {"operator", entry.operator_type},
                    {"nodes", entry.nodes},
                    {"launches", entry.launches},
                    {"seconds", entry.seconds},
                    {"flops", entry.flops},
                    {"bytes", entry.bytes},
                    {"flops_per_second", entry.flops_per_second()},
                    {"bytes_per_second", entry.bytes_per_second()}});
  }
  return list;
}

}  // namespace

void profile(const Arguments& arguments) {
  const Model model = load_model(arguments);
  print_warnings(model);
  const TensorMap inputs = make_inputs(arguments, model);

  // The first call plans, and touches its memory for the first time.
  model.run(inputs);

  const auto profile = std::make_shared<Profile>();
  for (std::size_t count = 0; count < arguments.calls; ++count) {
    model.run(inputs, {.observer = profile});
  }

  if (!arguments.timeline.empty()) {
    profile->save_timeline(arguments.timeline);
  }

  if (arguments.json) {
    print_marked_json(model.summary(), {{"threads", model.summary().threads},
                                        {"calls", profile->calls()},
                                        {"seconds", profile->seconds()},
                                        {"operators", to_json(profile->operators())},
                                        {"nodes", to_json(profile->nodes())}});
    return;
  }

  print_mock_mark(model.summary());
  fmt::print("{}", profile->table(arguments.most_nodes));
}

}  // namespace headrace::cli
