#include "headrace/model.h"

#include <array>
#include <memory_resource>

#include "api/engine.h"
#include "onnx/reader.h"

namespace headrace {

Model::Model(std::shared_ptr<const Engine> engine) : engine_(std::move(engine)) {}

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return Model(std::make_shared<const Engine>(onnx::read_model(path), options));
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options) {
  return Model(std::make_shared<const Engine>(onnx::read_model(bytes), options));
}

Model Model::load(const GraphBuilder& graph, const LoadOptions& options) {
  return Model(std::make_shared<const Engine>(*graph.source_, options));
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

TensorMap Model::run(const TensorMap& inputs, const RunOptions& options) const {
  // Room for some sixty inputs and outputs, so that a call's own lists stay off the heap.
  std::array<std::byte, 16384> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());

  std::pmr::vector<Tensor> ordered_inputs(engine_->inputs().size(), &memory);
  for (const auto& [name, tensor] : inputs) {
    const std::size_t index = engine_->input_index(name);
    if (index >= ordered_inputs.size()) {
      ordered_inputs.resize(engine_->accepted_inputs().size());
    }
    ordered_inputs[index] = tensor;
  }

  std::pmr::vector<CallOutput> outputs(engine_->outputs().size(), &memory);
  for (CallOutput& output : outputs) {
    output.requested = options.outputs.empty();
  }
  for (const std::string& name : options.outputs) {
    outputs[engine_->output_index(name)].requested = true;
  }
  for (const auto& [name, buffer] : options.out) {
    outputs[engine_->output_index(name)].tensor = buffer;
  }

  engine_->run(ordered_inputs, outputs);

  TensorMap results;
  results.entries_.reserve(outputs.size());
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    if (outputs[index].requested) {
      results.entries_.emplace_back(engine_->outputs()[index].name,
                                    std::move(outputs[index].tensor));
    }
  }
  return results;
}

Plan Model::plan(const std::map<std::string, PlanInput>& inputs) const {
  return engine_->plan(inputs);
}

}  // namespace headrace
