#include <algorithm>

#include "c_api/calls.h"
#include "c_api/memory.h"
#include "c_api/options.h"
#include "c_api/sessions.h"

struct OrtIoBinding {
  struct Output {
    std::size_t index = 0;

    /// None until a call has made it.
    OrtValue value{headrace::Tensor::none()};
    bool is_clients = false;
  };

  /// It keeps the model alive, whose names the indices stand for.
  headrace::Model model;
  std::map<std::size_t, OrtValue> inputs{};

  /// In the order that they were first bound. A call fills them in, though its binding is constant.
  mutable std::vector<Output> outputs{};
};

namespace headrace::c_api {
namespace {

using BoundOutput = OrtIoBinding::Output;

void bind_output(OrtIoBinding& binding, BoundOutput output) {
  const auto found = std::ranges::find(binding.outputs, output.index, &BoundOutput::index);
  (found == binding.outputs.end() ? binding.outputs.emplace_back() : *found) = std::move(output);
}

void run_bound(const OrtSession& session, const OrtRunOptions* options,
               const OrtIoBinding& binding) {
  if (&binding.model.outputs() != &session.model().outputs()) {
    refuse_argument("the binding was made for another session");
  }
  if (binding.outputs.empty()) {
    refuse_argument("no output is bound");
  }

  Call call(session);
  for (const auto& [index, value] : binding.inputs) {
    call.set_input(index, value);
  }
  for (const BoundOutput& output : binding.outputs) {
    call.request(output.index, output.is_clients ? &output.value : nullptr);
  }
  call.run(options);

  // A tensor that an earlier call made is filled again, unless its shape has changed.
  for (BoundOutput& output : binding.outputs) {
    const Tensor& held = output.value.content;
    if (output.is_clients || (held.is_array() && call.has_shape(output.index, held.shape()))) {
      call.deliver(output.index, output.value);
    } else {
      output.value = call.result(output.index);
    }
  }
}

/// The names follow each other, with no zeros between them.
std::size_t list_output_names(const OrtIoBinding& binding, OrtAllocator& allocator, char*& buffer,
                              std::size_t*& lengths) {
  std::string names;
  std::vector<std::size_t> sizes;
  for (const BoundOutput& output : binding.outputs) {
    const std::string& name = binding.model.accepted_outputs()[output.index].name;
    names += name;
    sizes.push_back(name.size());
  }

  Allocated<char> text = allocate_copy<char>(allocator, names);
  lengths = allocate_copy<std::size_t>(allocator, sizes).release();
  buffer = text.release();
  return sizes.size();
}

}  // namespace

void fill_binding_slots(OrtApi& api) {
  fill(api.CreateIoBinding, [](OrtSession& session) {
    return std::make_unique<OrtIoBinding>(OrtIoBinding{session.model()});
  });
  fill_release(api.ReleaseIoBinding);

  fill(api.BindInput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    binding.inputs[binding.model.input_index(name)] = value;
  });
  fill(api.BindOutput, [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
    bind_output(binding, {binding.model.output_index(name), value, /*is_clients=*/true});
  });
  fill(api.BindOutputToDevice,
       [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& info) {
         require_cpu(info);
         bind_output(binding, {binding.model.output_index(name)});
       });

  api.ClearBoundInputs = [](OrtIoBinding* binding) noexcept {
    if (binding != nullptr) {
      binding->inputs.clear();
    }
  };
  api.ClearBoundOutputs = [](OrtIoBinding* binding) noexcept {
    if (binding != nullptr) {
      binding->outputs.clear();
    }
  };
  accept(api.SynchronizeBoundInputs);
  accept(api.SynchronizeBoundOutputs);

  fill(api.RunWithBinding,
       [](OrtSession& session, const OrtRunOptions* options, const OrtIoBinding& binding) {
         run_bound(session, options, binding);
       });

  fill(api.GetBoundOutputNames, [](const OrtIoBinding& binding, OrtAllocator& allocator,
                                   char*& buffer, std::size_t*& lengths) {
    return list_output_names(binding, allocator, buffer, lengths);
  });
  fill(api.GetBoundOutputValues,
       [](const OrtIoBinding& binding, OrtAllocator& allocator, OrtValue**& list) {
         std::vector<std::unique_ptr<OrtValue>> values;
         values.reserve(binding.outputs.size());
         for (const BoundOutput& output : binding.outputs) {
           values.push_back(std::make_unique<OrtValue>(output.value));
         }

         list = allocate_list(allocator, std::move(values)).release();
         return binding.outputs.size();
       });
}

}  // namespace headrace::c_api
