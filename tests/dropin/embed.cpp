// As embed.c, through ONNX Runtime's C++ header.

#include <onnxruntime_cxx_api.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

namespace {

void embed(std::span<char*> words) {
  const Ort::Env env(ORT_LOGGING_LEVEL_ERROR, "embed");
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(std::stoi(words[2]));
  Ort::Session session(env, words[1], options);

  std::vector<std::int64_t> tokens;
  for (const char* word : words.subspan(4)) {
    tokens.push_back(std::stoll(word));
  }
  std::vector<std::int64_t> mask(tokens.size(), 1);
  std::vector<std::int64_t> types(tokens.size(), 0);

  const auto memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  const std::array<std::int64_t, 2> shape = {1, std::ssize(tokens)};
  const auto view = [&](std::vector<std::int64_t>& row) {
    return Ort::Value::CreateTensor(memory, row.data(), row.size(), shape.data(), shape.size());
  };

  const std::array inputs = {view(tokens), view(mask), view(types)};
  const std::array input_names = {"input_ids", "attention_mask", "token_type_ids"};
  const char* output_name = "last_hidden_state";

  std::vector<Ort::Value> outputs;
  for (int repeat = std::stoi(words[3]); repeat > 0; --repeat) {
    outputs = session.Run(Ort::RunOptions(), input_names.data(), inputs.data(), inputs.size(),
                          &output_name, 1);
  }

  const std::int64_t width = outputs.at(0).GetTensorTypeAndShapeInfo().GetShape().back();
  for (const float number : std::span(outputs[0].GetTensorData<float>(), width)) {
    std::printf("%.9g\n", number);
  }
}

}  // namespace

int main(int count, char** words) {
  try {
    embed(std::span(words, count));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
