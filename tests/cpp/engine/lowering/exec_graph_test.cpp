#include "graphs.h"
#include "lowering/emit/emitter.h"
#include "lowering/exec_graph/flatten.h"
#include "runtime/executor.h"

namespace headrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

using Log = std::vector<std::string>;

/// A kernel's first input: where it says that it ran, and under which name.
struct Reporter {
  Log* log = nullptr;
  std::string name;
};

void report(const KernelContext& context) {
  const auto& reporter = context.input<Reporter>(0);
  if (reporter.name == "fail") {
    throw InputError("as asked");
  }
  reporter.log->push_back(reporter.name);
  context.output<Reporter>(0) = reporter;
}

void report_release(const KernelContext& context) {
  const auto& reporter = context.input<Reporter>(0);
  reporter.log->push_back("release " + reporter.name);
}

struct ExecGraphTest : ::testing::Test {
  KernelCall reporting(const std::string& name, std::vector<ValueId> inputs = {}) {
    inputs.insert(inputs.begin(), graph.constant(Reporter{&log, name}).id);
    return {.kernel = {"report", &report},
            .inputs = std::move(inputs),
            .results = {Result::of<Reporter>()},
            .is_check = true};
  }

  ValueId emit(KernelCall call) { return graph.result<Reporter>(graph.emit(std::move(call))).id; }

  void load() {
    loaded.emplace(flatten(std::move(graph), cpu::device()), cpu::device());
    executor.emplace(*loaded);
  }

  /// What was logged since the last look.
  Log news() { return std::exchange(log, {}); }

  Log run(std::int64_t length, Observer* observer = nullptr) {
    executor->run(std::array{random_floats({length})}, {}, {.observer = observer});
    return news();
  }

  Log log;
  ExecGraph graph;
  ExecGraph::Input input = graph.add_input(/*is_key=*/false, /*is_scalar=*/false);
  std::optional<LoadedProgram> loaded;
  std::optional<Executor> executor;
};

TEST_F(ExecGraphTest, AKernelRunsInTheStageOfItsLatestInput) {
  const ValueId at_load = emit(reporting("load"));
  const ValueId at_shape = emit(reporting("shape", {at_load, input.layout.id}));
  emit(reporting("run", {at_shape, input.data.id}));

  load();
  EXPECT_THAT(news(), ElementsAre("load"));
  EXPECT_THAT(run(3), ElementsAre("shape", "run"));
  EXPECT_THAT(run(3), ElementsAre("run"));
  EXPECT_THAT(run(4), ElementsAre("shape", "run"));
  EXPECT_THAT(run(3), ElementsAre("run"));
}

TEST_F(ExecGraphTest, EqualKernelsMergeAndDeadOnesGo) {
  const KernelCall twice = reporting("twice");
  EXPECT_EQ(emit(twice), emit(twice));

  KernelCall dead = reporting("dead");
  dead.is_check = false;
  emit(dead);

  load();
  EXPECT_THAT(news(), ElementsAre("twice"));
}

TEST_F(ExecGraphTest, AnEffectIsNeverHoistedMergedOrDropped) {
  KernelCall effect = reporting("effect");
  effect.is_check = false;
  effect.kernel.has_effect = true;
  EXPECT_NE(emit(effect), emit(effect));

  load();
  EXPECT_THAT(news(), IsEmpty());
  EXPECT_THAT(run(1), ElementsAre("effect", "effect"));
}

TEST_F(ExecGraphTest, AnOrderingEdgeKeepsAndFollowsItsKernel) {
  KernelCall first = reporting("first", {input.data.id});
  first.is_check = false;
  KernelCall second = reporting("second");
  second.after = {graph.emit(first)};
  emit(second);

  load();
  EXPECT_THAT(run(1), ElementsAre("first", "second"));
}

TEST_F(ExecGraphTest, AValueIsMadeOncePerKey) {
  const auto make = [&] { return Handle<Reporter>{emit(reporting("made"))}; };
  EXPECT_EQ(graph.once<Reporter>("a", make), graph.once<Reporter>("a", make));
  graph.once<Reporter>("b", make);

  load();
  EXPECT_THAT(news(), ElementsAre("made", "made"));
}

TEST_F(ExecGraphTest, AReleaseRunsWhenItsStageEnds) {
  const Kernel release{"release", &report_release};
  graph.release(release, emit(reporting("first")));
  graph.release(release, emit(reporting("second")));
  graph.release(release, emit(reporting("plan", {input.layout.id})));
  graph.release(release, emit(reporting("call", {input.data.id})));

  load();
  EXPECT_THAT(run(1), ElementsAre("first", "second", "plan", "call", "release call"));

  executor.reset();
  loaded.reset();
  EXPECT_THAT(news(), ElementsAre("release plan", "release second", "release first"));
}

TEST_F(ExecGraphTest, AFailedCallReleasesJustWhatItAcquired) {
  const Kernel release{"release", &report_release};
  graph.release(release, emit(reporting("before", {input.data.id})));
  graph.set_origin(std::make_shared<StepOrigin>(StepOrigin{"the failing node"}));
  emit(reporting("fail", {input.data.id}));
  graph.release(release, emit(reporting("after", {input.data.id})));

  load();
  EXPECT_THAT([&] { run(1); }, fails_with<InputError>("the failing node: as asked"));
  EXPECT_THAT(news(), ElementsAre("before", "release before"));
}

TEST_F(ExecGraphTest, ACreatorRunsOncePerExecutor) {
  KernelCall call = reporting("run", {input.data.id});
  call.kernel.create_outputs = [](const KernelContext& context) {
    context.input<Reporter>(0).log->emplace_back("create");
  };
  emit(call);

  load();
  EXPECT_THAT(run(1), ElementsAre("create", "run"));
  EXPECT_THAT(run(2), ElementsAre("run"));

  const Executor another(*loaded);
  EXPECT_THAT(news(), ElementsAre("create"));
}

TEST_F(ExecGraphTest, AnObserverGetsEachKernelsOwnLine) {
  KernelCall call = reporting("traced", {input.data.id});
  call.kernel.trace = [](const KernelContext& context) { return context.output<Reporter>(0).name; };
  emit(call);
  emit(reporting("plain", {input.data.id}));
  load();

  Log lines;
  Watcher watcher([&](const KernelEvent& event) {
    lines.push_back(fmt::format("{}: {}", event.kernel, event.details));
  });
  run(1, &watcher);
  EXPECT_THAT(lines, ElementsAre("report: traced", "report: "));
}

TEST_F(ExecGraphTest, AWeightIsFreedOnceItsLastReaderHasLoaded) {
  const auto add_weight = [&] {
    const Tensor weight = random_floats({4});
    return std::pair(std::weak_ptr(weight.owner()),
                     graph.constant(Buffer::owning(weight.owner(), 16)).id);
  };
  const auto [packed, packed_id] = add_weight();
  const auto [kept, kept_id] = add_weight();
  emit(reporting("pack", {packed_id, kept_id}));
  emit(reporting("run", {kept_id, input.data.id}));

  load();
  EXPECT_TRUE(packed.expired());
  EXPECT_FALSE(kept.expired());
}

}  // namespace
}  // namespace headrace::testing
