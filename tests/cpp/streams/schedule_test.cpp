#include "lowering/exec_graph/flatten.h"
#include "models.h"
#include "runtime/executor.h"

namespace headrace::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;

struct ScheduleTest : ::testing::Test {
  ValueId step(std::string_view name, std::uint8_t lane, std::vector<ValueId> inputs = {}) {
    const KernelId kernel = graph.emit(
        {.kernel = {.name = name, .run = [](const KernelContext&) {}, .has_effect = true},
         .inputs = std::move(inputs),
         .results = {Result::of<int>()},
         .lane = lane});
    return graph.result<int>(kernel).id;
  }

  std::vector<std::string_view> order() {
    const Program program = flatten(std::move(graph), cpu::device());
    std::vector<std::string_view> names;
    for (const StepDetails& details : program.stage(Stage::run).details) {
      names.push_back(details.kernel.name);
    }
    return names;
  }

  ExecGraph graph;
};

constexpr std::string_view map = "map_streams";
constexpr std::string_view record = "record_event";
constexpr std::string_view wait = "wait_for_event";

TEST_F(ScheduleTest, OneLaneNeedsNothing) {
  step("b", 0, {step("a", 0)});
  EXPECT_THAT(order(), ElementsAre("a", "b"));
}

TEST_F(ScheduleTest, OtherLanesGetTheirWorkBeforeTheCallerStartsItsOwn) {
  const ValueId fork = step("fork", 0);
  const ValueId left = step("left", 0, {fork});
  step("join", 0, {left, step("right", 1, {fork})});
  EXPECT_THAT(order(), ElementsAre(map, "fork", "right", record, "left", wait, "join"));
}

TEST_F(ScheduleTest, AWaitThatAnotherImpliesIsLeftOut) {
  const ValueId first = step("a", 1);
  const ValueId second = step("b", 1);
  const ValueId third = step("c", 2, {first, second});
  step("e", 0, {first, step("d", 0, {first, second, third})});
  EXPECT_THAT(order(), ElementsAre(map, "a", "b", record, wait, "c", record, wait, "d", "e"));
}

TEST_F(ScheduleTest, EveryLaneRejoins) {
  step("a", 1);
  step("b", 2);
  EXPECT_THAT(order(), ElementsAre(map, "a", record, "b", record, wait, wait));
}

TEST_F(ScheduleTest, TheCallersStreamsComeFirst) {
  step("a", 2);
  const LoadedProgram loaded(flatten(std::move(graph), cpu::device()), cpu::device());

  std::vector<std::string> lines;
  Watcher watcher([&](const KernelEvent& event) { lines.emplace_back(event.details); });
  const DeviceStreams given = cpu::device().make_streams(3, 1);

  Executor executor(loaded);
  executor.run({}, {}, {.observer = &watcher});
  executor.run({}, {}, {.streams = given, .observer = &watcher});
  EXPECT_THAT(lines, Contains(EndsWith("logical 2 -> the model's stream 2")));
  EXPECT_THAT(lines, Contains(EndsWith("logical 2 -> the caller's stream 2")));
}

}  // namespace
}  // namespace headrace::testing
