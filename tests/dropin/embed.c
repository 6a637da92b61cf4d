// Usage: MODEL THREADS REPEATS TOKEN...
// Embeds a sentence with a BERT through ONNX Runtime's C API, and prints its first token's vector.

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>

enum { most_tokens = 512, input_count = 3, first_token_argument = 4 };

static const OrtApi* api;

static void check(OrtStatus* status) {
  if (status != NULL) {
    fprintf(stderr, "%s\n", api->GetErrorMessage(status));
    exit(EXIT_FAILURE);
  }
}

static OrtSession* open_session(const OrtEnv* env, const char* path, int threads) {
  OrtSessionOptions* options = NULL;
  check(api->CreateSessionOptions(&options));
  check(api->SetIntraOpNumThreads(options, threads));

  OrtSession* session = NULL;
  check(api->CreateSession(env, path, options, &session));
  api->ReleaseSessionOptions(options);
  return session;
}

static OrtValue* view_row(int64_t* numbers, int64_t length) {
  OrtMemoryInfo* memory = NULL;
  check(api->CreateCpuMemoryInfo(OrtArenaAllocator, OrtMemTypeDefault, &memory));

  const int64_t shape[] = {1, length};
  OrtValue* value = NULL;
  check(api->CreateTensorWithDataAsOrtValue(memory, numbers, length * sizeof(int64_t), shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &value));
  api->ReleaseMemoryInfo(memory);
  return value;
}

static void print_first_vector(OrtValue* vectors) {
  OrtTensorTypeAndShapeInfo* info = NULL;
  int64_t shape[3];
  check(api->GetTensorTypeAndShape(vectors, &info));
  check(api->GetDimensions(info, shape, 3));
  api->ReleaseTensorTypeAndShapeInfo(info);

  float* numbers = NULL;
  check(api->GetTensorMutableData(vectors, (void**)&numbers));
  for (int64_t index = 0; index < shape[2]; ++index) {
    printf("%.9g\n", numbers[index]);
  }
}

int main(int count, char** words) {
  const int length = count - first_token_argument;
  if (length < 1 || length > most_tokens) {
    return EXIT_FAILURE;
  }

  api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env = NULL;
  check(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "embed", &env));
  OrtSession* session = open_session(env, words[1], (int)strtol(words[2], NULL, 10));

  static int64_t rows[input_count][most_tokens];
  for (int index = 0; index < length; ++index) {
    rows[0][index] = strtoll(words[first_token_argument + index], NULL, 10);
    rows[1][index] = 1;
  }

  const char* input_names[] = {"input_ids", "attention_mask", "token_type_ids"};
  const char* output_name = "last_hidden_state";
  OrtValue* inputs[] = {view_row(rows[0], length), view_row(rows[1], length),
                        view_row(rows[2], length)};

  // The first call makes the output, and the others fill it again.
  OrtValue* output = NULL;
  for (long repeat = strtol(words[3], NULL, 10); repeat > 0; --repeat) {
    check(api->Run(session, NULL, input_names, (const OrtValue* const*)inputs, input_count,
                   &output_name, 1, &output));
  }
  print_first_vector(output);

  api->ReleaseValue(output);
  for (int index = 0; index < input_count; ++index) {
    api->ReleaseValue(inputs[index]);
  }
  api->ReleaseSession(session);
  api->ReleaseEnv(env);
  return EXIT_SUCCESS;
}
