// Goes through what inference clients use of ONNX Runtime's API, and prints all that it sees. The
// models are those that test_programs.py writes to the current folder.

#include <fmt/ranges.h>
#include <onnxruntime_cxx_api.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <span>
#include <sstream>

namespace {

using Names = std::vector<const char*>;
using Shape = std::vector<std::int64_t>;

std::string describe(const Ort::ConstTypeInfo& type) {
  switch (type.GetONNXType()) {
    case ONNX_TYPE_TENSOR: {
      const auto tensor = type.GetTensorTypeAndShapeInfo();
      return fmt::format("tensor of {} {} {}", static_cast<int>(tensor.GetElementType()),
                         tensor.GetShape(), fmt::join(tensor.GetSymbolicDimensions(), "|"));
    }
    case ONNX_TYPE_SEQUENCE:
      return "sequence of " +
             describe(type.GetSequenceTypeInfo().GetSequenceElementType().GetConst());
    case ONNX_TYPE_OPTIONAL:
      return "optional " + describe(type.GetOptionalTypeInfo().GetOptionalElementType().GetConst());
    default:
      return fmt::format("map from {} to {}",
                         static_cast<int>(type.GetMapTypeInfo().GetMapKeyType()),
                         describe(type.GetMapTypeInfo().GetMapValueType().GetConst()));
  }
}

std::string show_strings(const Ort::Value& value, std::size_t count) {
  std::string content(value.GetStringTensorDataLength(), ' ');
  std::vector<std::size_t> offsets(count);
  value.GetStringTensorContent(content.data(), content.size(), offsets.data(), count);

  std::string text = fmt::format("{} at {}:", content, offsets);
  for (std::size_t index = 0; index < count; ++index) {
    text += " '" + value.GetStringTensorElement(index) + "'";
  }
  return text;
}

std::string show(const Ort::Value& value) {
  if (!value.HasValue()) {
    return "none";
  }
  if (!value.IsTensor()) {
    std::vector<std::string> parts(value.GetCount());
    for (std::size_t index = 0; index < parts.size(); ++index) {
      parts[index] =
          show(value.GetValue(static_cast<int>(index), Ort::AllocatorWithDefaultOptions()));
    }
    return fmt::format("kind {} ({})", static_cast<int>(value.GetTypeInfo().GetONNXType()),
                       fmt::join(parts, "; "));
  }

  const auto info = value.GetTensorTypeAndShapeInfo();
  const std::size_t count = info.GetElementCount();
  const std::string shape = fmt::format("{} ", info.GetShape());

  switch (info.GetElementType()) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING:
      return shape + show_strings(value, count);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64:
      return shape + fmt::format("{}", std::span(value.GetTensorData<std::int64_t>(), count));
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL:
      return shape + fmt::format("{}", std::span(value.GetTensorData<bool>(), count));
    default:
      return shape + fmt::format("{}", std::span(value.GetTensorData<float>(), count));
  }
}

void print(std::string_view title, const std::vector<Ort::Value>& values) {
  for (const Ort::Value& value : values) {
    fmt::print("{}: {}\n", title, show(value));
  }
}

template <class Action>
void print_failure(std::string_view title, const Action& action) {
  try {
    action();
    fmt::print("{}: no failure\n", title);
  } catch (const Ort::Exception& error) {
    fmt::print("{}: code {}\n", title, static_cast<int>(error.GetOrtErrorCode()));
  }
}

Ort::MemoryInfo cpu() {
  return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
}

template <class T>
Ort::Value view(std::vector<T>& numbers, const Shape& shape) {
  return Ort::Value::CreateTensor(cpu(), numbers.data(), numbers.size(), shape.data(),
                                  shape.size());
}

Ort::Value floats(const std::vector<float>& numbers, const Shape& shape) {
  auto value = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                               shape.size());
  std::ranges::copy(numbers, value.GetTensorMutableData<float>());
  return value;
}

Ort::Value strings(const Names& texts, const Shape& shape) {
  auto value = Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(),
                                        shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  value.FillStringTensor(texts.data(), texts.size());
  return value;
}

template <class... Values>
std::vector<Ort::Value> run(Ort::Session& session, const Names& inputs, const Names& outputs,
                            Values... values) {
  const std::array<Ort::Value, sizeof...(Values)> given = {std::move(values)...};
  return session.Run(Ort::RunOptions(), inputs.data(), given.data(), given.size(), outputs.data(),
                     outputs.size());
}

void print_interface(const Ort::Session& session) {
  Ort::AllocatorWithDefaultOptions allocator;
  for (std::size_t index = 0; index < session.GetInputCount(); ++index) {
    fmt::print("input {}: {}\n", session.GetInputNameAllocated(index, allocator).get(),
               describe(session.GetInputTypeInfo(index).GetConst()));
  }
  for (std::size_t index = 0; index < session.GetOutputCount(); ++index) {
    fmt::print("output {}: {}\n", session.GetOutputNameAllocated(index, allocator).get(),
               describe(session.GetOutputTypeInfo(index).GetConst()));
  }
  for (std::size_t index = 0; index < session.GetOverridableInitializerCount(); ++index) {
    fmt::print("default {}: {}\n",
               session.GetOverridableInitializerNameAllocated(index, allocator).get(),
               describe(session.GetOverridableInitializerTypeInfo(index).GetConst()));
  }
}

Ort::Session open(const Ort::Env& env, const char* path, const Ort::SessionOptions& options = {}) {
  Ort::Session session(env, path, options);
  print_interface(session);
  return session;
}

void tour_metadata(const Ort::Env& env) {
  Ort::AllocatorWithDefaultOptions allocator;
  const Ort::ModelMetadata metadata = open(env, "numbers.onnx").GetModelMetadata();

  fmt::print("{}|{}|{}|{}|{}|{}\n", metadata.GetProducerNameAllocated(allocator).get(),
             metadata.GetGraphNameAllocated(allocator).get(),
             metadata.GetDomainAllocated(allocator).get(),
             metadata.GetDescriptionAllocated(allocator).get(),
             metadata.GetGraphDescriptionAllocated(allocator).get(), metadata.GetVersion());

  for (const auto& key : metadata.GetCustomMetadataMapKeysAllocated(allocator)) {
    fmt::print("{} = {}\n", key.get(),
               metadata.LookupCustomMetadataMapAllocated(key.get(), allocator).get());
  }
  fmt::print("absent: {}\n", metadata.LookupCustomMetadataMapAllocated("?", allocator) == nullptr);
}

void tour_calls(const Ort::Env& env) {
  const std::string bytes = (std::stringstream() << std::ifstream("numbers.onnx").rdbuf()).str();
  Ort::Session session(env, bytes.data(), bytes.size(), Ort::SessionOptions());

  std::vector<float> x = {1, 2, 3, 4};
  print("both", run(session, {"x"}, {"negated", "sum"}, view(x, {2, 2})));
  print("overridden", run(session, {"bias", "x"}, {"sum"}, floats({5, 6}, {2}), view(x, {2, 2})));
  print("empty", run(session, {"x"}, {"sum"}, floats({}, {0, 2})));

  const char* input = "x";
  const char* output = "sum";
  Ort::Value given = view(x, {2, 2});
  std::vector<float> buffer(4);
  Ort::Value target = view(buffer, {2, 2});
  session.Run(Ort::RunOptions(), &input, &given, 1, &output, &target, 1);
  session.Run(Ort::RunOptions(), &input, &given, 1, &output, &given, 1);
  fmt::print("into a buffer {}, in place {}, at {}\n", buffer, x, given.At<float>({1, 0}));

  print_failure("wrong name", [&] { run(session, {"?"}, {"sum"}, view(x, {2, 2})); });
  print_failure("wrong output", [&] { run(session, {"x"}, {"?"}, view(x, {2, 2})); });
  print_failure("wrong shape", [&] { run(session, {"x"}, {"sum"}, view(x, {1, 4})); });
  print_failure("wrong type", [&] { run(session, {"x"}, {"sum"}, strings({"a", "b"}, {1, 2})); });
  print_failure("short buffer", [&] { view(x, {3, 2}); });
  print_failure("negative size", [&] { view(x, {-1, 2}); });
  print_failure("no element", [&] { given.At<float>({2, 0}); });
  print_failure("no input", [&] { session.GetInputTypeInfo(7); });
  print_failure("no file", [&] { open(env, "absent.onnx"); });
  print_failure("no model", [&] { Ort::Session(env, "text", 4, Ort::SessionOptions()); });

  Ort::RunOptions options;
  options.SetRunTag("tag").SetRunLogSeverityLevel(4).SetTerminate();
  fmt::print("{} {}\n", options.GetRunTag(), options.GetRunLogSeverityLevel());
  print_failure("terminated", [&] { session.Run(options, &input, &given, 1, &output, 1); });
  print("again", session.Run(options.UnsetTerminate(), &input, &given, 1, &output, 1));
}

void tour_async(const Ort::Env& env) {
  Ort::SessionOptions two_threads;
  two_threads.SetIntraOpNumThreads(2);
  Ort::Session session = open(env, "numbers.onnx", two_threads);

  const RunAsyncCallbackFn callback = [](void* promise, OrtValue** /*outputs*/, std::size_t count,
                                         OrtStatus* status) {
    const int code = status == nullptr ? 0 : Ort::Status(status).GetErrorCode();
    static_cast<std::promise<std::string>*>(promise)->set_value(fmt::format("{} {}", count, code));
  };

  for (const Shape& shape : {Shape{1, 2}, Shape{2, 1}}) {
    const char* input = "x";
    const char* output = "sum";
    const Ort::Value given = floats({1, 2}, shape);
    const Ort::RunOptions options;
    Ort::Value result(nullptr);

    std::promise<std::string> promise;
    session.RunAsync(options, &input, &given, 1, &output, &result, 1, callback, &promise);
    const std::string outcome = promise.get_future().get();
    fmt::print("async {}: {}\n", outcome, result == nullptr ? "null" : show(result));
  }
}

void tour_bindings(const Ort::Env& env) {
  Ort::Session session = open(env, "numbers.onnx");
  Ort::IoBinding binding(session);
  std::vector<float> state = {1, 2};

  binding.BindInput("x", view(state, {1, 2}));
  binding.BindOutput("sum", view(state, {1, 2}));
  for (int step = 0; step < 3; ++step) {
    session.Run(Ort::RunOptions(), binding);
  }
  fmt::print("state {}\n", state);

  binding.ClearBoundOutputs();
  binding.BindOutput("negated", cpu());
  binding.BindOutput("sum", cpu());
  session.Run(Ort::RunOptions(), binding);
  const std::vector<Ort::Value> first = binding.GetOutputValues();
  print(fmt::format("{}", binding.GetOutputNames()), first);

  state[0] = 0;
  session.Run(Ort::RunOptions(), binding);
  print("filled again", first);
}

void tour_options(const Ort::Env& env) {
  Ort::SessionOptions options;
  std::vector<float> bias = {100, 200};
  const Ort::Value initializer = view(bias, {2});

  options.AddConfigEntry("session.intra_op.allow_spinning", "0").DisableCpuMemArena();
  options.AddInitializer("bias", initializer).EnableProfiling("tour");
  Ort::ThrowOnError(Ort::GetApi().AddFreeDimensionOverrideByName(options, "rows", 1));
  fmt::print("entry {} {}\n", options.GetConfigEntry("session.intra_op.allow_spinning"),
             options.HasConfigEntry("?"));

  Ort::Session session(env, "numbers.onnx", options.Clone());
  fmt::print("{}\n", describe(session.GetInputTypeInfo(0).GetConst()));
  print("initializer", run(session, {"x"}, {"sum"}, floats({1, 2}, {1, 2})));

  const auto profile = session.EndProfilingAllocated(Ort::AllocatorWithDefaultOptions());
  fmt::print("profile {} {}\n", std::filesystem::remove(profile.get()),
             session.GetProfilingStartTimeNs() > 0);

  Ort::Allocator allocator(session, cpu());
  const auto memory = allocator.GetAllocation(10);
  fmt::print("{} {} {}\n", allocator.GetInfo().GetAllocatorName(),
             allocator.GetInfo().GetDeviceId(), Ort::GetAvailableProviders().back());
}

void tour_strings_and_maps(const Ort::Env& env) {
  Ort::Session session = open(env, "words.onnx");
  Ort::Value words = strings({"a", "", "", "?"}, {2, 2});
  words.FillStringTensorElement("é", 1);
  std::copy_n("long", 4, words.GetResizedStringTensorElementBuffer(2, 4));

  print_failure("no string", [&] { words.FillStringTensorElement("", 4); });
  print("words", run(session, {"words"}, {"doubled", "scores"}, std::move(words)));

  Ort::Session counts = open(env, "counts.onnx");
  const auto map = [] {
    return Ort::Value::CreateMap(strings({"c", "a"}, {2}), floats({3, 1}, {2}));
  };
  fmt::print("map: {}\n", show(map()));
  print("counts", run(counts, {"counts"}, {"row"}, map()));
}

void tour_sequences(const Ort::Env& env) {
  Ort::Session session = open(env, "lists.onnx");
  const auto list = [] {
    std::vector<Ort::Value> items;
    items.push_back(floats({1}, {1}));
    items.push_back(floats({2, 3}, {2}));
    return Ort::Value::CreateSequence(items);
  };

  print("absent", run(session, {"items"}, {"longer", "has_extra"}, list()));
  print("present", run(session, {"items", "extra"}, {"has_extra"}, list(), floats({1}, {1})));
}

}  // namespace

int main() {
  try {
    const Ort::Env env(ORT_LOGGING_LEVEL_FATAL, "tour");
    for (const auto tour : {tour_metadata, tour_calls, tour_async, tour_bindings, tour_options,
                            tour_strings_and_maps, tour_sequences}) {
      tour(env);
    }
    std::fputs(Ort::GetBuildInfoString().c_str(), stderr);
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
