// Times the CPU kernels one at a time, at the sizes of a small transformer and of ResNet-50.
// With --avx2, it leaves AVX-512 unused.

#include <benchmark/benchmark.h>
#include <hwy/targets.h>

#include <algorithm>
#include <random>
#include <string_view>
#include <vector>

#include "base/memory.h"
#include "cpu/attention/attention.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/gemm/matmul.h"
#include "cpu/movement/copy.h"
#include "cpu/reduce/normalize.h"
#include "cpu/simd/targets.h"

namespace headrace::cpu {
namespace {

constexpr std::int64_t heads = 12;
constexpr std::int64_t head_width = 32;
constexpr std::int64_t hidden = heads * head_width;

Layout floats(const Shape& shape) {
  return Layout::dense(DataType::float32, shape);
}

/// Applies each function to the previous result and, if it takes two operands, the next input.
PointwiseProgram chain(std::uint8_t input_count, const std::vector<Function>& functions) {
  PointwiseProgram program{.input_count = input_count};
  std::uint8_t previous = 0;
  std::uint8_t input = 1;
  for (const Function function : functions) {
    previous = program.append({function, DataType::float32, {previous, input}});
    input += arity_of(function) - 1;
  }
  return program;
}

/// A kernel's operands, filled with random numbers.
class Problem {
 public:
  Problem(std::vector<Layout> inputs, const Layout& output) : layouts_(std::move(inputs)) {
    layouts_.push_back(output);
    for (const Layout& layout : layouts_) {
      pointers_.push_back(&layout);
      addresses_.push_back(allocate(layout.byte_count()));
    }
  }

  Operands operands(std::int64_t threads) const {
    const std::span all(pointers_);
    return {all.first(all.size() - 1), all.last(1), static_cast<int>(threads)};
  }

  Launch launch(std::byte* workspace = nullptr) const {
    const std::span all(addresses_);
    return {{all.data(), all.size() - 1}, all.last(1), workspace};
  }

  void move_input(std::size_t index, std::byte* address) { addresses_[index] = address; }

  std::byte* allocate(std::size_t bytes) {
    memory_.push_back(allocate_pages(bytes));
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::generate_n(static_cast<float*>(memory_.back().get()), bytes / sizeof(float),
                    [&] { return uniform(generator_); });
    return static_cast<std::byte*>(memory_.back().get());
  }

 private:
  std::vector<Layout> layouts_;
  std::vector<const Layout*> pointers_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<void>> memory_;
  std::minstd_rand generator_;
};

void report_share_of_peak(benchmark::State& state, std::int64_t multiply_adds,
                          std::int64_t threads) {
  state.counters["peak"] = {
      2 * static_cast<double>(multiply_adds) / static_cast<double>(threads) / measure_peak_flops(),
      benchmark::Counter::kIsIterationInvariantRate};
}

/// With a bias, then a GELU if the product widens, and a residual if not.
std::pair<MatMulParameters, Problem> linear_layer(std::int64_t rows, std::int64_t depth,
                                                  std::int64_t columns,
                                                  DataType operands = DataType::float32) {
  std::vector inputs = {floats({1, rows, depth}),
                        PackMatrixKernel::stored_layout(Layout::dense(operands, {depth, columns})),
                        floats({columns})};
  const Layout output = floats({1, rows, columns});

  if (columns > depth) {
    return {MatMulParameters{chain(2, {Function::add, Function::gelu})}, Problem(inputs, output)};
  }
  inputs.push_back(output);
  return {MatMulParameters{chain(3, {Function::add, Function::add})}, Problem(inputs, output)};
}

void matmul(benchmark::State& state, std::int64_t depth, std::int64_t columns,
            DataType operands = DataType::float32) {
  auto [parameters, problem] = linear_layer(state.range(0), depth, columns, operands);
  const MatMulKernel<FloatGemmFormat> kernel(parameters, problem.operands(state.range(1)));
  std::byte* workspace = problem.allocate(kernel.workspace_bytes());

  // Each launch reads other weights, so that they are as cold as a model's.
  constexpr std::size_t all_bytes = 42 << 20;
  const std::size_t bytes = problem.operands(1).input(1).byte_count();
  std::byte* weights = problem.allocate(all_bytes);

  for (std::size_t launch = 0; state.KeepRunning(); ++launch) {
    problem.move_input(1, weights + launch % (all_bytes / bytes) * bytes);
    kernel.launch(problem.launch(workspace));
  }
  report_share_of_peak(state, state.range(0) * depth * columns, state.range(1));
}

/// A direct convolution with a bias and a ReLU. The arguments are the output's side and the
/// channels.
void convolution(benchmark::State& state, std::int64_t taps, std::int64_t stride) {
  const std::int64_t side = state.range(0);
  const std::int64_t channels = state.range(1);
  const WindowAxis axis{side * stride, side, taps, stride, 1, taps / 2, taps / 2};

  Problem problem(
      {floats({1, axis.input, axis.input, channels}),
       PackFiltersKernel::stored_layout(floats({1, channels, channels, taps, taps}), {}),
       floats({channels})},
      floats({1, side, side, channels}));
  const ConvolutionKernel kernel({{axis, axis}, 1, chain(1, {Function::relu})},
                                 problem.operands(1));
  std::byte* workspace = problem.allocate(kernel.workspace_bytes());

  while (state.KeepRunning()) {
    kernel.launch(problem.launch(workspace));
  }
  report_share_of_peak(state, side * side * channels * channels * taps * taps, 1);
}

Problem masked_heads(std::int64_t length) {
  const Layout split = permuted(floats({1, length, heads, head_width}), {0, 2, 1, 3});
  return {{split, split, split, floats({1, 1, 1, length})}, split};
}

void attention(benchmark::State& state) {
  const std::int64_t length = state.range(0);
  Problem problem = masked_heads(length);
  const AttentionKernel kernel({0.2F, chain(2, {Function::add})}, problem.operands(state.range(1)));
  std::byte* workspace = problem.allocate(kernel.workspace_bytes());

  while (state.KeepRunning()) {
    kernel.launch(problem.launch(workspace));
  }
  report_share_of_peak(state, 2 * length * length * hidden, state.range(1));
}

void layer_norm(benchmark::State& state) {
  const Layout rows = floats({state.range(0), hidden});
  const Problem problem({rows, floats({hidden}), floats({hidden})}, rows);
  const NormalizeKernel kernel({.epilogue = chain(3, {Function::multiply, Function::add})},
                               problem.operands(state.range(1)));

  while (state.KeepRunning()) {
    kernel.launch(problem.launch());
  }
}

void transpose(benchmark::State& state) {
  const Layout matrix = floats({state.range(0), state.range(1)});
  const Problem problem({permuted(matrix, {1, 0})}, matrix);
  const CopyKernel kernel({}, problem.operands(1));

  while (state.KeepRunning()) {
    kernel.launch(problem.launch());
  }
}

void prepare_matmul(benchmark::State& state) {
  const auto [parameters, problem] = linear_layer(128, hidden, hidden);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(MatMulKernel<FloatGemmFormat>(parameters, problem.operands(2)));
  }
}

void prepare_attention(benchmark::State& state) {
  const AttentionParameters parameters{0.2F, chain(2, {Function::add})};
  const Problem problem = masked_heads(128);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(AttentionKernel(parameters, problem.operands(2)));
  }
}

void by_rows_and_threads(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgsProduct({{16, 128, 512, 2048}, {1, 2}})
      ->ArgNames({"rows", "threads"})
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

void by_side_and_channels(benchmark::internal::Benchmark* benchmark) {
  benchmark->Args({56, 64})->Args({28, 128})->Args({14, 256})->Args({7, 512});
  benchmark->ArgNames({"side", "channels"})->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(convolution, 1x1, 1, 1)->Apply(by_side_and_channels);
BENCHMARK_CAPTURE(convolution, 3x3_stride_2, 3, 2)->Apply(by_side_and_channels);
BENCHMARK_CAPTURE(matmul, 384x384, hidden, hidden)->Apply(by_rows_and_threads);
BENCHMARK_CAPTURE(matmul, 384x1536, hidden, 4 * hidden)->Apply(by_rows_and_threads);
BENCHMARK_CAPTURE(matmul, 1536x384, 4 * hidden, hidden)->Apply(by_rows_and_threads);
BENCHMARK_CAPTURE(matmul, 384x1536_bf16, hidden, 4 * hidden, DataType::bfloat16)
    ->Apply(by_rows_and_threads);
BENCHMARK_CAPTURE(matmul, 1536x384_bf16, 4 * hidden, hidden, DataType::bfloat16)
    ->Apply(by_rows_and_threads);
BENCHMARK(attention)->Apply(by_rows_and_threads);
BENCHMARK(layer_norm)->Apply(by_rows_and_threads);
BENCHMARK(transpose)
    ->Args({2048, 2048})
    ->Args({64, 65536})
    ->Args({1398101, 3})
    ->Unit(benchmark::kMillisecond);
BENCHMARK(prepare_matmul);
BENCHMARK(prepare_attention);

}  // namespace
}  // namespace headrace::cpu

int main(int count, char** arguments) {
  benchmark::Initialize(&count, arguments);
  if (count == 2 && std::string_view(arguments[1]) == "--avx2") {
    hwy::DisableTargets(HWY_AVX3);
  } else if (benchmark::ReportUnrecognizedArguments(count, arguments)) {
    return 1;
  }

  benchmark::AddCustomContext("instructions", std::string(headrace::cpu::active_target()));
  benchmark::RunSpecifiedBenchmarks();
}
