// What tests/dropin cannot compare with the real library, which would crash on most of this.

#include <gmock/gmock.h>
#include <onnxruntime_cxx_api.h>

#include <set>

#include "protos.h"

namespace {

using headrace::onnx::blob;
using headrace::onnx::integer;
using ::testing::HasSubstr;

using Shape = std::vector<std::int64_t>;

const OrtApi& api() {
  return Ort::GetApi();
}

OrtErrorCode code_of(OrtStatus* status) {
  return status == nullptr ? ORT_OK : Ort::Status(status).GetErrorCode();
}

/// From a vector "x" of that type to "y".
Ort::Session open_identity(const Ort::Env& env, ONNXTensorElementDataType type) {
  const auto vector_named = [&](std::uint32_t field, const std::string& name) {
    return blob(field, blob(1, name) + blob(2, blob(1, integer(1, type) + blob(2, blob(1, "")))));
  };
  const std::string model =
      headrace::onnx::model_of_graph(blob(1, blob(1, "x") + blob(2, "y") + blob(4, "Identity")) +
                                     vector_named(11, "x") + vector_named(12, "y"));
  return {env, model.data(), model.size(), Ort::SessionOptions()};
}

Ort::Value allocate(const Shape& shape, ONNXTensorElementDataType type,
                    OrtAllocator* allocator = Ort::AllocatorWithDefaultOptions()) {
  return Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type);
}

template <class Result, class... Arguments>
OrtStatus* call_with_zeros(Result (*slot)(Arguments...)) {
  if constexpr (std::same_as<Result, OrtStatus*>) {
    return slot(Arguments()...);
  } else {
    slot(Arguments()...);
    return nullptr;
  }
}

TEST(CApi, EverySlotTakesNullsAndEitherRefusesThemOrNamesItself) {
  std::set<std::string> implemented;
  std::size_t count = 0;

  const auto check = [&](const std::string& name, OrtStatus* result, bool gives_status) {
    ++count;
    const Ort::Status status(result);
    if (!gives_status || name == "CreateStatus") {
      return;
    }

    ASSERT_NE(result, nullptr) << name;
    if (status.GetErrorCode() == ORT_NOT_IMPLEMENTED) {
      EXPECT_THAT(status.GetErrorMessage(), ::testing::EndsWith(" " + name));
    } else {
      EXPECT_EQ(status.GetErrorCode(), ORT_INVALID_ARGUMENT) << name;
      implemented.insert(name);
    }
  };
  const auto check_slot = [&]<class Result, class... Arguments>(const char* name,
                                                                Result (*slot)(Arguments...)) {
    ASSERT_NE(slot, nullptr) << name;
    check(name, call_with_zeros(slot), std::same_as<Result, OrtStatus*>);
  };

#define HEADRACE_SLOT(name) check_slot(#name, api().name);
#include "slot_names.inc"
#undef HEADRACE_SLOT

  EXPECT_EQ(count * sizeof(void*), sizeof(OrtApi));
  EXPECT_THAT(implemented,
              ::testing::IsSupersetOf({"Run", "RunAsync", "CreateValue", "BindInput"}));
  EXPECT_FALSE(implemented.contains("KernelContext_GetInput"));
}

TEST(CApi, AnswersEachVersionUpToTheHeaders) {
  for (std::uint32_t version = 1; version <= ORT_API_VERSION; ++version) {
    EXPECT_EQ(OrtGetApiBase()->GetApi(version), &api());
  }
  EXPECT_EQ(OrtGetApiBase()->GetApi(0), nullptr);
  EXPECT_EQ(OrtGetApiBase()->GetApi(ORT_API_VERSION + 1), nullptr);
}

TEST(CApi, RefusesAValueOfAnotherKind) {
  Ort::Value numbers = allocate({2}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  Ort::Value strings = allocate({2}, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Ort::Value map = Ort::Value::CreateMap(strings, numbers);

  std::size_t size = 0;
  void* data = nullptr;
  OrtValue* made = nullptr;
  const std::array<const OrtValue*, 2> mixed = {numbers, strings};
  const std::array<const char*, 2> texts = {"abc", nullptr};

  for (OrtStatus* status : {
           api().GetStringTensorDataLength(numbers, &size),
           api().FillStringTensorElement(numbers, "a", 0),
           api().FillStringTensor(strings, texts.data(), 1),
           api().FillStringTensor(strings, texts.data(), 2),
           api().GetStringTensorElement(strings, 2, 0, &size),
           api().GetStringTensorContent(strings, &size, 8, &size, 1),
           api().GetTensorMutableData(strings, &data),
           api().GetTensorMutableData(map, &data),
           api().GetValueCount(numbers, &size),
           api().GetValue(map, 2, Ort::AllocatorWithDefaultOptions(), &made),
           api().GetValue(map, -1, Ort::AllocatorWithDefaultOptions(), &made),
           api().CreateValue(mixed.data(), 2, ONNX_TYPE_SEQUENCE, &made),
           api().CreateValue(mixed.data(), 2, ONNX_TYPE_MAP, &made),
           api().CreateValue(mixed.data(), 0, ONNX_TYPE_SEQUENCE, &made),
       }) {
    EXPECT_NE(code_of(status), ORT_OK);
  }
  EXPECT_EQ(made, nullptr);
}

TEST(CApi, RefusesShapesAndTypesThatNoTensorHas) {
  for (const Shape& shape : {Shape{-1}, Shape{1LL << 40, 1LL << 40}, Shape(13, 1)}) {
    EXPECT_THROW(allocate(shape, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT), Ort::Exception);
  }
  for (const auto type :
       {ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4}) {
    EXPECT_THROW(allocate({2}, type), Ort::Exception);
  }

  float number = 0;
  const Ort::MemoryInfo gpu("Cuda", OrtDeviceAllocator, 0, OrtMemTypeDefault);
  EXPECT_THROW(Ort::Value::CreateTensor(gpu, &number, 1, nullptr, 0), Ort::Exception);
}

TEST(CApi, AFailedCallLeavesItsOutputsAlone) {
  const Ort::Env env;
  Ort::Session session = open_identity(env, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Ort::Value input = allocate({1}, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  Ort::Value too_long = allocate({2}, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);

  const char* input_name = "x";
  const std::array output_names = {"y", "y"};
  const OrtValue* given = input;
  std::array<OrtValue*, 2> outputs = {nullptr, too_long};
  const auto run = [&] {
    return Ort::Status(api().Run(session, nullptr, &input_name, &given, 1, output_names.data(), 2,
                                 outputs.data()));
  };

  EXPECT_THAT(run().GetErrorMessage(), HasSubstr("must be string[1], but is string[2]"));
  input.FillStringTensorElement("\xff", 0);
  EXPECT_THAT(run().GetErrorMessage(), HasSubstr("not UTF-8"));
  given = nullptr;
  EXPECT_EQ(run().GetErrorCode(), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(outputs[0], nullptr);
}

TEST(CApi, ABindingIsOnlyForItsOwnSession) {
  const Ort::Env env;
  Ort::Session own = open_identity(env, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  Ort::Session other = open_identity(env, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);

  Ort::IoBinding binding(own);
  binding.BindOutput("y", Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  for (const std::int64_t size : {2, 5}) {
    binding.BindInput("x", allocate({size}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
    own.Run(Ort::RunOptions(), binding);
    EXPECT_EQ(binding.GetOutputValues().at(0).GetTensorTypeAndShapeInfo().GetShape(), Shape{size});
  }
  EXPECT_EQ(code_of(api().RunWithBinding(other, nullptr, binding)), ORT_INVALID_ARGUMENT);
}

struct CountingAllocator : OrtAllocator {
  CountingAllocator() : OrtAllocator{.version = 1} {
    Alloc = [](OrtAllocator* self, std::size_t bytes) {
      ++static_cast<CountingAllocator*>(self)->live;
      return std::malloc(bytes);
    };
    Free = [](OrtAllocator* self, void* memory) {
      --static_cast<CountingAllocator*>(self)->live;
      std::free(memory);
    };
    Info = [](const OrtAllocator* /*self*/) -> const OrtMemoryInfo* { return nullptr; };
  }

  int live = 0;
};

TEST(CApi, MemoryGoesBackToTheClientsAllocatorWithItsLastValue) {
  const Ort::Env env;
  Ort::Session session = open_identity(env, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  CountingAllocator allocator;
  Ort::IoBinding binding(session);

  binding.BindInput("x", allocate({3}, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &allocator));
  EXPECT_EQ(allocator.live, 1);
  binding.ClearBoundInputs();
  EXPECT_EQ(allocator.live, 0);

  void* memory = allocator.Alloc(&allocator, 8);
  const auto adopt = [&](std::int64_t size) {
    return Ort::Value::CreateTensor(&allocator, memory, 8, &size, 1,
                                    ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  };
  EXPECT_THROW(adopt(3), Ort::Exception);
  EXPECT_EQ(allocator.live, 1);
  EXPECT_EQ(adopt(2).GetTensorRawData(), memory);
  EXPECT_EQ(allocator.live, 0);
}

TEST(CApi, WarnsThroughTheClientsLoggerAndReadsItsOwnEntries) {
  std::string log;
  const OrtLoggingFunction logger = [](void* text, OrtLoggingLevel /*level*/,
                                       const char* /*category*/, const char* id,
                                       const char* /*place*/, const char* message) {
    *static_cast<std::string*>(text) = std::string(id) + ": " + message;
  };
  const Ort::Env env(ORT_LOGGING_LEVEL_WARNING, "client", logger, &log);
  const std::string model = headrace::onnx::model_of_graph("");

  Ort::SessionOptions options;
  options.SetOptimizedModelFilePath("fast.onnx");
  const Ort::Session session(env, model.data(), model.size(), options);
  EXPECT_EQ(log, "client: no optimized model is written to 'fast.onnx'");

  options.AddConfigEntry("headrace.precision", "int3");
  EXPECT_THROW(Ort::Session(env, model.data(), model.size(), options), Ort::Exception);
}

}  // namespace
