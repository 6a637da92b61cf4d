// What a call costs through ONNX Runtime's C API, beside the same call through Headrace's own.

#include <benchmark/benchmark.h>
#include <onnxruntime_cxx_api.h>

#include <array>

#include "headrace/headrace.h"

namespace {

constexpr std::array<std::int64_t, 2> shape = {1, 8};
std::array<std::uint8_t, 8> text = {'a', ' ', 'm', 'i', 'l', 'l', '.', ' '};

void through_cpp_api(benchmark::State& state) {
  const auto model = headrace::Model::load(HEADRACE_EXAMPLE_MODEL, {.threads = 1});

  for ([[maybe_unused]] const auto round : state) {
    benchmark::DoNotOptimize(
        model.run({{"text", headrace::Tensor::view(text.data(), {shape[0], shape[1]})}}));
  }
}

/// As above, each call makes its input and frees its output.
void through_c_api(benchmark::State& state) {
  const Ort::Env env;
  Ort::SessionOptions one_thread;
  one_thread.SetIntraOpNumThreads(1);
  Ort::Session session(env, HEADRACE_EXAMPLE_MODEL, one_thread);

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const Ort::RunOptions options;
  const char* input_name = "text";
  const char* output_name = "probabilities";

  for ([[maybe_unused]] const auto round : state) {
    const auto input =
        Ort::Value::CreateTensor(memory, text.data(), text.size(), shape.data(), shape.size());
    benchmark::DoNotOptimize(session.Run(options, &input_name, &input, 1, &output_name, 1));
  }
}

}  // namespace

BENCHMARK(through_cpp_api);
BENCHMARK(through_c_api);
BENCHMARK_MAIN();
