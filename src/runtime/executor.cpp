#include "runtime/executor.h"

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"

namespace headrace {
namespace {

void check_buffer(const ProgramOutput& output, const Tensor& buffer, DataType dtype,
                  const Shape& shape) {
  if (buffer.dtype() != dtype || buffer.shape() != shape) {
    fail<InputError>("the buffer for output '{}' must be {}{}, but is {}{}", output.name, dtype,
                     to_string(shape), buffer.dtype(), to_string(buffer.shape()));
  }
}

class EndOfCall {
 public:
  EndOfCall(const Program& program, Frame& frame) : program_(program), frame_(frame) {}

  EndOfCall(const EndOfCall&) = delete;
  EndOfCall& operator=(const EndOfCall&) = delete;

  ~EndOfCall() {
    frame_.release();
    for (const Slot slot : program_.dynamic_values) {
      frame_.frames().at<Tensor>(slot) = {};
    }
  }

 private:
  const Program& program_;
  Frame& frame_;
};

}  // namespace

Executor::Executor(const LoadedProgram& loaded, Role role)
    : loaded_(loaded),
      program_(loaded.program()),
      role_(role),
      arena_(loaded.device()),
      frame_(program_, Stage::run, loaded.frame().frames()) {
  frame_.create_outputs();
}

const ShapePlan& Executor::plan(std::span<const Tensor> inputs,
                                std::span<const CallOutput> outputs) {
  write_plan_key(program_, inputs, outputs, key_);

  if (plan_ == nullptr || plan_->key() != key_) {
    plan_ = loaded_.plan(key_, inputs, outputs);
    frame_.use(plan_->frame());
  }
  return *plan_;
}

void Executor::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                   const Tracer* tracer) {
  const std::span<const Step> steps = plan(inputs, outputs).steps();
  provide_outputs(outputs);
  set_addresses(inputs, outputs);

  const EndOfCall end(program_, frame_);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const std::optional<Slot>& slot = program_.inputs[position].whole) {
      frame_.frames().at<Tensor>(*slot) = inputs[position];
    }
  }

  if (tracer == nullptr) {
    frame_.run(steps);
  } else {
    frame_.run(steps, *tracer);
  }
  collect_dynamic_outputs(outputs);
}

void Executor::provide_outputs(std::span<CallOutput> outputs) const {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program_.outputs[position];
    if (!outputs[position].requested || output.is_dynamic) {
      continue;
    }

    const auto& layout = frame_.frames().at<Layout>(output.slot);
    Tensor& tensor = outputs[position].tensor;
    if (tensor) {
      check_buffer(output, tensor, layout.dtype, layout.shape);
    } else {
      tensor = Tensor::empty(layout.dtype, layout.shape);
    }
  }
}

void Executor::set_addresses(std::span<const Tensor> inputs, std::span<const CallOutput> outputs) {
  const MemoryPlan& memory = plan_->memory();
  void* const arena = arena_.reserve(memory.arena_bytes);

  for (std::size_t index = 0; index < memory.placements.size(); ++index) {
    const Placement& placement = memory.placements[index];

    void* start = arena;
    if (placement.home == ProgramBuffer::Home::input) {
      start = inputs[placement.position].data();
    } else if (placement.home == ProgramBuffer::Home::output) {
      start = outputs[placement.position].tensor.data();
    }

    frame_.frames().at<Buffer>(program_.buffers[index].slot).address =
        static_cast<std::byte*>(start) + placement.offset;
  }
}

void Executor::collect_dynamic_outputs(std::span<CallOutput> outputs) const {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program_.outputs[position];
    if (!output.is_dynamic || !outputs[position].requested) {
      continue;
    }

    const auto& result = frame_.frames().at<Tensor>(output.slot);
    Tensor& tensor = outputs[position].tensor;

    if (tensor) {
      check_buffer(output, tensor, result.dtype(), result.shape());
      copy_elements(result, static_cast<std::byte*>(tensor.data()));
      continue;
    }

    const bool is_unshared =
        result.is_array() && result.is_contiguous() && result.owner().use_count() == 1;
    tensor = role_ == Role::nested || is_unshared ? result : deep_copy(result);
  }
}

}  // namespace headrace
