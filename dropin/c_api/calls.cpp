#include "c_api/calls.h"

#include "c_api/options.h"
#include "c_api/sessions.h"
#include "c_api/workers.h"
#include "headrace/text.h"

namespace headrace::c_api {
namespace {

/// The arguments of `Run`.
struct NamedValues {
  std::span<const char* const> input_names;
  std::span<const OrtValue* const> inputs;
  std::span<const char* const> output_names;

  /// A null one is for the call to make.
  std::span<OrtValue*> outputs;
};

void run_by_names(const ort::Session& session, const ort::RunOptions* options,
                  const NamedValues& values) {
  const auto& [input_names, inputs, output_names, outputs] = values;
  const Model& model = session.model();
  if (outputs.empty()) {
    refuse_argument("no output is requested");
  }

  Call call(session);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    call.set_input(model.input_index(non_null(input_names[position])), *non_null(inputs[position]));
  }

  struct Output {
    std::size_t index = 0;
    std::unique_ptr<OrtValue> made;
  };

  std::vector<Output> results(outputs.size());
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    results[position].index = model.output_index(non_null(output_names[position]));
    call.request(results[position].index, outputs[position]);
  }
  call.run(options);

  // The client gets no new value unless it gets all.
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    auto& [index, made] = results[position];
    if (outputs[position] == nullptr) {
      made = std::make_unique<OrtValue>(call.result(index));
    } else {
      call.deliver(index, *outputs[position]);
    }
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (results[position].made != nullptr) {
      outputs[position] = results[position].made.release();
    }
  }
}

NamedValues gather(const char* const* input_names, const OrtValue* const* inputs,
                   std::size_t input_count, const char* const* output_names,
                   std::size_t output_count, OrtValue** outputs) {
  return {list_at(input_names, input_count), list_at(inputs, input_count),
          list_at(output_names, output_count), list_at(outputs, output_count)};
}

}  // namespace

Call::Call(const ort::Session& session) : session_(session), call_(session.model()) {
  const std::vector<ValueInfo>& declared = session.model().inputs();
  for (std::size_t index = 0; index < declared.size(); ++index) {
    if (declared[index].is_optional) {
      call_.set_input(index, Tensor::none());
    }
  }
}

void Call::set_input(std::size_t index, const OrtValue& value) {
  call_.set_input(index, value.content);
}

void Call::request(std::size_t index, const OrtValue* target) {
  call_.request(index);

  const ValueInfo& declared = session_.model().accepted_outputs()[index];
  if (target != nullptr && target->content.is_array() && declared.dtype != DataType::string &&
      !declared.is_optional) {
    call_.set_buffer(index, target->content);
  }
}

void Call::run(const ort::RunOptions* options) {
  call_.run_allowing_overlaps(session_.call_options(options));
}

void Call::deliver(std::size_t index, OrtValue& target) const {
  const Tensor& result = *call_.result(index);
  const Tensor& buffer = target.content;
  if (!buffer.is_array()) {
    target = to_value(result);
    return;
  }

  if (!result.is_array() || result.dtype() != buffer.dtype() || result.shape() != buffer.shape()) {
    refuse_argument("the buffer for output '{}' must be {}, but is {}",
                    session_.model().accepted_outputs()[index].name, format_type(result),
                    format_type(buffer));
  }
  if (result.data() != buffer.data()) {
    copy_into(buffer, result);
  }
}

void fill_call_slots(OrtApi& api) {
  fill(
      api.Run, [](OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
                  const OrtValue* const* inputs, std::size_t input_count,
                  const char* const* output_names, std::size_t output_count, OrtValue** outputs) {
        run_by_names(session, options,
                     gather(input_names, inputs, input_count, output_names, output_count, outputs));
      });

  // As in ONNX Runtime, the client keeps all that it passes alive until the callback.
  fill(api.RunAsync,
       [](OrtSession& session, const OrtRunOptions* options, const char* const* input_names,
          const OrtValue* const* inputs, std::size_t input_count, const char* const* output_names,
          std::size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback, void* data) {
         const NamedValues values =
             gather(input_names, inputs, input_count, output_names, output_count, outputs);

         run_on_worker([&session, options, values, callback = non_null(callback), data] {
           OrtStatus* status = nullptr;
           try {
             run_by_names(session, options, values);
           } catch (...) {
             status = status_of_current_exception();
           }
           callback(data, values.outputs.data(), status == nullptr ? values.outputs.size() : 0,
                    status);
         });
       });
}

}  // namespace headrace::c_api
