#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "inputs.h"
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

void call(const Engine& engine, const std::vector<Tensor>& inputs, Observer* observer) {
  std::vector<CallOutput> outputs(engine.outputs().size());
  engine.run(inputs, outputs, {.observer = observer});
}

}  // namespace

void profile(const Arguments& arguments) {
  const Engine engine(read_model(arguments), arguments.load);
  print_warnings(engine);
  const std::vector<Tensor> inputs = make_inputs(arguments, engine);

  // The first call plans, and touches its memory for the first time.
  call(engine, inputs, nullptr);

  Profile profile;
  for (std::size_t count = 0; count < arguments.calls; ++count) {
    call(engine, inputs, &profile);
  }

  if (!arguments.timeline.empty()) {
    profile.save_timeline(arguments.timeline);
  }

  if (arguments.json) {
    print_marked_json(engine.summary(), {{"threads", engine.summary().threads},
                                         {"calls", profile.calls()},
                                         {"seconds", profile.seconds()},
                                         {"operators", to_json(profile.operators())},
                                         {"nodes", to_json(profile.nodes())}});
    return;
  }

  print_mock_mark(engine.summary());
  fmt::print("{}", profile.table(arguments.most_nodes));
}

}  // namespace headrace::cli
