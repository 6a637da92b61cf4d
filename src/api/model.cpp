#include "headrace/model.h"

#include <array>
#include <memory_resource>

#include "api/calls/task_queue.h"
#include "api/engine.h"
#include "base/errors.h"

namespace headrace {
namespace {

template <class Tensors>
void order_inputs(const Engine& engine, const TensorMap& inputs, Tensors& ordered) {
  ordered.resize(engine.inputs().size());
  for (const auto& [name, tensor] : inputs) {
    const std::size_t index = engine.input_index(name);
    if (index >= ordered.size()) {
      ordered.resize(engine.accepted_inputs().size());
    }
    ordered[index] = tensor;
  }
}

template <class Outputs>
void choose_outputs(const Engine& engine, const RunOptions& options, Outputs& outputs) {
  outputs.resize(engine.outputs().size(), {.requested = options.outputs.empty()});
  if (!options.outputs.empty() || options.out.size() > 0) {
    outputs.resize(engine.accepted_outputs().size(), {.requested = false});
  }

  for (const std::string& name : options.outputs) {
    outputs[engine.output_index(name)].requested = true;
  }
  for (const auto& [name, buffer] : options.out) {
    outputs[engine.output_index(name)].tensor = buffer;
  }
}

const Session* session_of(const RunOptions& options) {
  return options.session ? &*options.session : nullptr;
}

std::vector<std::shared_ptr<TaskQueue>> choose_queues(const RunOptions& options,
                                                      std::size_t stream_count) {
  if (options.streams.empty()) {
    return options.stream ? std::vector{queue_of(*options.stream)}
                          : std::vector<std::shared_ptr<TaskQueue>>();
  }

  if (options.stream) {
    fail<InputError>("a call takes a stream or a list of streams, but not both");
  }
  if (options.streams.size() < stream_count) {
    fail<InputError>("the model uses {} streams, but the list has {}", stream_count,
                     options.streams.size());
  }

  std::vector<std::shared_ptr<TaskQueue>> queues;
  for (const Stream& stream : std::span(options.streams).first(stream_count)) {
    queues.push_back(queue_of(stream));
  }
  return queues;
}

}  // namespace

Model::Model(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return Model(Engine::load(path, options));
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Model(Engine::load(bytes, options));
}

Model Model::load(const GraphBuilder& graph, const LoadOptions& options) {
  return Model(reporting_lack_of_memory(
      [&] { return std::make_shared<const Engine>(*graph.source_, options); }));
}

const std::vector<ValueInfo>& Model::inputs() const {
  return engine_->inputs();
}

const std::vector<ValueInfo>& Model::outputs() const {
  return engine_->outputs();
}

const std::map<std::string, std::string>& Model::metadata() const {
  return engine_->metadata();
}

const std::vector<std::string>& Model::warnings() const {
  return engine_->warnings();
}

const Session& Model::session() const {
  return engine_->session();
}

std::size_t Model::stream_count() const {
  return engine_->summary().streams;
}

TensorMap Model::run(const TensorMap& inputs, const RunOptions& options) const {
  if (options.stream || !options.streams.empty()) {
    return submit(inputs, options).result();
  }

  return reporting_lack_of_memory([&] {
    // Room for some sixty inputs and outputs, so that a call's own lists stay off the heap.
    std::array<std::byte, 16384> room;
    std::pmr::monotonic_buffer_resource memory(room.data(), room.size());

    std::pmr::vector<Tensor> ordered_inputs(&memory);
    order_inputs(*engine_, inputs, ordered_inputs);
    std::pmr::vector<CallOutput> outputs(&memory);
    choose_outputs(*engine_, options, outputs);

    // Before the call, since nothing may fail once it has assigned its variables.
    TensorMap results;
    results.entries_.reserve(outputs.size());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (outputs[index].requested) {
        results.append(engine_->accepted_outputs()[index].name, Tensor());
      }
    }

    Interruption interruption(deadline_after(options.timeout));
    engine_->run(ordered_inputs, outputs,
                 {.interruption = &interruption, .observer = options.observer.get()},
                 session_of(options));

    auto entry = results.entries_.begin();
    for (CallOutput& output : outputs) {
      if (output.requested) {
        (entry++)->second = std::move(output.tensor);
      }
    }
    return results;
  });
}

Future Model::submit(const TensorMap& inputs, const RunOptions& options) const {
  return reporting_lack_of_memory([&]() -> Future {
    std::vector<Tensor> ordered_inputs;
    order_inputs(*engine_, inputs, ordered_inputs);
    std::vector<CallOutput> outputs;
    choose_outputs(*engine_, options, outputs);

    std::vector<std::string> names;
    std::ranges::transform(engine_->accepted_outputs(), std::back_inserter(names),
                           &ValueInfo::name);

    return {engine_->submit(std::move(ordered_inputs), std::move(outputs),
                            deadline_after(options.timeout), choose_queues(options, stream_count()),
                            session_of(options), options.observer),
            std::move(names)};
  });
}

Plan Model::plan(const std::map<std::string, PlanInput>& inputs,
                 const std::optional<Session>& session) const {
  return engine_->plan(inputs, session ? &*session : nullptr);
}

}  // namespace headrace
