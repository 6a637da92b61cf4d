#include "headrace/model.h"

#include <deque>

#include "api/devices/builtins.h"
#include "api/engine.h"
#include "base/errors.h"
#include "base/pages.h"
#include "headrace/bound_call.h"
#include "headrace/embedding.h"
#include "onnx/reader.h"
#include "runtime/lockstep.h"

namespace headrace {
namespace {

template <class MakeEngine>
Model load_interruptibly(const MakeEngine& make_engine) {
  Interruption interruption(Deadline::max(), PollScope::current());
  return model_of(interruption.watch([&] { return reporting_lack_of_memory(make_engine); }));
}

/// `origin` is a path or bytes.
template <class Origin>
Model load_onnx(const Origin& origin, const LoadOptions& options) {
  return load_interruptibly([&] {
    const LoadThreads threads = lend_threads(granted_threads(options.threads));
    const PageStock stock;
    Provenance provenance;
    ModelSource source = onnx::read_model(origin, &provenance, read_options(options));
    return std::make_shared<const Engine>(std::move(source), options, nullptr,
                                          std::move(provenance));
  });
}

void bind_inputs(const Model& model, const TensorMap& inputs, BoundCall& call) {
  for (const auto& [name, tensor] : inputs) {
    call.set_input(model.input_index(name), tensor);
  }
}

}  // namespace

Model::Model(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {}

Model model_of(std::shared_ptr<const Engine> engine) {
  return Model(std::move(engine));
}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return load_onnx(path, options);
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return load_onnx(bytes, options);
}

Model Model::load(const GraphBuilder& graph, const LoadOptions& options) {
  return load_interruptibly(
      [&] { return std::make_shared<const Engine>(*graph.source_, options); });
}

const std::vector<ValueInfo>& Model::inputs() const {
  return engine_->inputs();
}

const std::vector<ValueInfo>& Model::outputs() const {
  return engine_->outputs();
}

const std::vector<ValueInfo>& Model::accepted_inputs() const {
  return engine_->accepted_inputs();
}

const std::vector<ValueInfo>& Model::accepted_outputs() const {
  return engine_->accepted_outputs();
}

std::size_t Model::input_index(std::string_view name) const {
  return engine_->input_names().at(name);
}

std::size_t Model::output_index(std::string_view name) const {
  return engine_->output_names().at(name);
}

std::optional<std::size_t> Model::updated_input(std::size_t output) const {
  return output < accepted_outputs().size() ? engine_->updated_inputs()[output] : std::nullopt;
}

const Provenance& Model::provenance() const {
  return engine_->provenance();
}

const Summary& Model::summary() const {
  return engine_->summary();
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

TensorMap Model::name_results(const BoundCall& call) const {
  TensorMap results;
  results.entries_.reserve(call.outputs_.size());
  for (std::size_t index = 0; index < call.outputs_.size(); ++index) {
    if (call.outputs_[index].requested) {
      results.append(accepted_outputs()[index].name, Tensor());
    }
  }
  return results;
}

void Model::take_results(BoundCall& call, TensorMap& results) {
  auto entry = results.entries_.begin();
  for (CallOutput& output : call.outputs_) {
    if (output.requested) {
      (entry++)->second = std::move(output.tensor);
    }
  }
}

TensorMap Model::run(const TensorMap& inputs, const RunOptions& options) const {
  return reporting_lack_of_memory([&] {
    BoundCall call(*this);
    bind_inputs(*this, inputs, call);
    call.finish_binding(options);

    TensorMap results = name_results(call);
    call.run_as_bound(options);
    take_results(call, results);
    return results;
  });
}

std::vector<TensorMap> Model::run_many(std::span<const TensorMap> inputs,
                                       const RunManyOptions& options) const {
  return reporting_lack_of_memory([&] {
    const RunOptions of_each{.outputs = options.outputs};
    std::deque<BoundCall> storage;
    std::vector<BoundCall*> calls;
    std::vector<TensorMap> results;

    for (const TensorMap& given : inputs) {
      BoundCall& call = *calls.emplace_back(&storage.emplace_back(*this));
      as_part_of({.number = results.size()}, [&] { bind_inputs(*this, given, call); });
      call.finish_binding(of_each);
      results.push_back(name_results(call));
    }

    BoundCall::run_many_as_bound(calls, options);
    for (std::size_t index = 0; index < calls.size(); ++index) {
      take_results(*calls[index], results[index]);
    }
    return results;
  });
}

Future Model::submit(const TensorMap& inputs, const RunOptions& options) const {
  return reporting_lack_of_memory([&] {
    BoundCall call(*this);
    bind_inputs(*this, inputs, call);
    return call.submit(options);
  });
}

Plan Model::plan(const std::map<std::string, PlanInput>& inputs,
                 const std::optional<Session>& session) const {
  return reporting_lack_of_memory(
      [&] { return engine_->plan(inputs, session ? &*session : nullptr); });
}

}  // namespace headrace
