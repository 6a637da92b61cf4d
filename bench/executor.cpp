// What the executor itself costs, per kernel and per call.

#include "runtime/executor.h"

#include <benchmark/benchmark.h>

#include "cpu/device.h"
#include "headrace/headrace.h"
#include "lowering/emit/emitter.h"
#include "lowering/exec_graph/flatten.h"

namespace headrace {
namespace {

constexpr int chain_length = 1000;

void report_time_per_kernel(benchmark::State& state) {
  state.counters["per_kernel"] = {
      chain_length, benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// The least that a kernel can do and still need its operands' addresses.
class IncrementKernel {
 public:
  IncrementKernel(const NoParameters& /*parameters*/, const Operands& /*operands*/) {}

  static void launch(const Launch& launch) {
    *launch.output<float>() = *launch.input<float>(0) + 1;
  }
};

/// All that the executor does for a kernel: its buffer's address, its step and its operands.
void chain_of_trivial_kernels(benchmark::State& state) {
  const Registries registries;
  const Target target{registries, cpu::device()};
  ExecGraph graph;
  Emitter emit(graph, target);

  const ExecGraph::Input input = graph.add_input(/*is_key=*/false, /*is_scalar=*/false);
  TensorHandle tensor = emit.view({.data = input.data}, input.layout);
  for (int index = 0; index < chain_length; ++index) {
    tensor = emit.launch_on_host<IncrementKernel>("increment", emit.constant(NoParameters()),
                                                  {tensor}, {tensor.shape})[0];
  }
  graph.add_output("y", tensor.data.id);

  const LoadedProgram loaded(flatten(std::move(graph), target.device), target.device);
  Executor executor(loaded);
  const std::array inputs = {Tensor::from<float>({0}, {1})};
  std::array outputs = {CallOutput{.tensor = Tensor::empty(DataType::float32, {1})}};

  for ([[maybe_unused]] auto iteration : state) {
    executor.run(inputs, outputs);
  }

  if (outputs[0].tensor.values<float>()[0] != chain_length) {
    state.SkipWithError("not every kernel ran");
  }
  report_time_per_kernel(state);
}

Model load_chain(int length) {
  GraphBuilder graph;
  GraphBuilder::Value value = graph.input("x", DataType::float32, {"length"});
  for (int index = 0; index < length; ++index) {
    value = graph.apply("Neg", {value});
  }
  graph.output("y", value);
  return Model::load(graph, {.optimize = false});
}

void run_chain(benchmark::State& state, int length) {
  const Model model = load_chain(length);
  const TensorMap inputs = {{"x", Tensor::from<float>({1, 2, 3, 4}, {4})}};

  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(model.run(inputs));
  }
}

/// The same with real operators on four numbers, unfused, so it includes the kernels' own cost.
void chain_of_operators(benchmark::State& state) {
  run_chain(state, chain_length);
  report_time_per_kernel(state);
}

void call_of_one_operator(benchmark::State& state) {
  run_chain(state, 1);
}

BENCHMARK(chain_of_trivial_kernels);
BENCHMARK(chain_of_operators);
BENCHMARK(call_of_one_operator);

}  // namespace
}  // namespace headrace
