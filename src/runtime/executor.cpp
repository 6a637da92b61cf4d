#include "runtime/executor.h"

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory_budget.h"
#include "base/scope_exit.h"
#include "runtime/device/device_tensors.h"
#include "runtime/streams/segment_runner.h"

namespace headrace {
namespace {

void check_buffer(const ProgramOutput& output, const Tensor& buffer, DataType dtype,
                  const Shape& shape) {
  if (buffer.dtype() != dtype || buffer.shape() != shape) {
    fail<InputError>("the buffer for output '{}' must be {}{}, but is {}{}", output.name, dtype,
                     to_string(shape), buffer.dtype(), to_string(buffer.shape()));
  }
}

}  // namespace

Executor::Executor(const LoadedProgram& loaded, Role role)
    : Executor(loaded.program(), loaded.frame().frames(), loaded.device(), role) {
  loaded_ = &loaded;
}

Executor::Executor(const Program& program, const Frames& loaded, const Device& device, Role role)
    : program_(program),
      device_(device),
      role_(role),
      arenas_{Arena(device, Place::host), Arena(device, Place::staging),
              Arena(device, Place::device)},
      output_memory_(program.outputs.size()),
      frame_(program, Stage::run, loaded) {
  frame_.create_outputs();
  if (program_.is_resident) {
    io_staging_.emplace(program, device);
  }
}

Executor::~Executor() {
  try {
    Interruption none;
    settle(none);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a device that has failed is at rest
  }
}

const ShapePlan& Executor::plan(std::span<const Tensor> inputs,
                                std::span<const CallOutput> outputs) {
  write_plan_key(program_, inputs, outputs, key_);

  if (plan_ == nullptr || plan_->key() != key_) {
    plan_ = loaded_->plan(key_, inputs, outputs);
    frame_.use(plan_->frame());
  }
  return *plan_;
}

void Executor::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call,
                   const Enclosure& enclosure) {
  Interruption own;
  if (call.interruption == nullptr) {
    call.interruption = &own;
  }
  enclosure_ = enclosure;

  if (role_ == Role::nested) {
    run_call(inputs, outputs, call);
  } else {
    call.budget = MemoryBudget::current();
    call.interruption->watch([&] { run_call(inputs, outputs, call); });
  }
}

void Executor::prepare(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                       const Call& call) {
  // A loop's body may have no steps at all.
  call.interruption->check();
  settle(*call.interruption);

  if (enclosure_.plan == nullptr) {
    plan(inputs, outputs);
  } else if (enclosure_.plan != plan_.get()) {
    plan_ = enclosure_.plan->shared_from_this();
    frame_.use(plan_->frame());
  }
  if (enclosure_.frames != nullptr) {
    frame_.capture(*enclosure_.frames);
  }
  provide_outputs(outputs);
}

void Executor::run_call(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                        const Call& call) {
  prepare(inputs, outputs, call);

  if (io_staging_) {
    run_across_border(inputs, outputs, call);
  } else {
    run_plan(inputs, outputs, call);
  }
}

void Executor::run_across_border(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                                 const Call& call) {
  const ScopeExit ending([&] { io_staging_->end(); });

  try {
    io_staging_->enter(inputs, outputs, replays_.has_seen(*plan_), *call.interruption);
    run_plan(io_staging_->inputs(), io_staging_->outputs(), call);
    io_staging_->leave(*call.interruption);
  } catch (...) {
    if (io_staging_->lends_callers_memory()) {
      Interruption none;
      settle(none);
    }
    throw;
  }

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    if (program_.outputs[position].is_dynamic) {
      outputs[position] = io_staging_->outputs()[position];
    }
  }
}

void Executor::enter(std::span<const Tensor> inputs, std::span<const CallOutput> outputs) {
  place_buffers(inputs, outputs);

  if (role_ == Role::nested && !program_.dynamic_values.empty()) {
    share_inputs(inputs);
  }
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const std::optional<Slot>& slot = program_.inputs[position].whole) {
      frame_.frames().at<Tensor>(*slot) = inputs[position];
    }
  }
}

/// Inlined, it would cost stack in each nested call.
[[gnu::noinline]] void Executor::leave() noexcept {
  frame_.release();
  for (const Slot slot : program_.dynamic_values) {
    frame_.frames().at<Tensor>(slot) = {};
  }
  for (Buffer* buffer : sharing_buffers_) {
    buffer->owner.reset();
  }
  sharing_buffers_.clear();
}

void Executor::run_plan(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                        const Call& call) {
  const ScopeExit ending([&] { leave(); });
  enter(inputs, outputs);

  if (program_.lanes) {
    run_lanes(call);
  } else {
    frame_.run(plan_->steps(), call);
  }
  collect_dynamic_outputs(outputs);
}

void Executor::run_lanes(const Call& call) {
  frame_.run(plan_->steps().first(1), call);
  auto& lanes = frame_.frames().at<Lanes>(*program_.lanes);

  // An observer must see each kernel, and a recording is of the executor's own streams.
  const bool may_replay = !addresses_.empty() && call.observer == nullptr && call.streams.empty();
  SegmentRunner runner(frame_, lanes, *plan_, call,
                       may_replay ? replays_.find(plan_, addresses_) : nullptr);
  runner.issue_all();

  if (call.interruption->is_stopped()) {
    lanes.abandon();
    abandoned_plan_ = plan_;
    runner.throw_failure();
  }
}

void Executor::settle(Interruption& interruption) {
  if (abandoned_plan_ != nullptr) {
    frame_.frames().at<Lanes>(*program_.lanes).settle(interruption);
    abandoned_plan_.reset();
  }
  if (io_staging_) {
    io_staging_->settle(interruption);
  }
}

void Executor::provide_outputs(std::span<CallOutput> outputs) {
  output_memory_.begin_call();

  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program_.outputs[position];
    if (!outputs[position].requested || output.is_dynamic || output.growth) {
      continue;
    }

    const auto& layout = frame_.frames().at<Layout>(output.slot);
    Tensor& tensor = outputs[position].tensor;
    if (tensor) {
      check_buffer(output, tensor, layout.dtype, layout.shape);
    } else if (is_left_on_device(outputs[position])) {
      tensor = empty_on(device_, layout.dtype, layout.shape);
    } else {
      tensor = output_memory_.make(layout.dtype, layout.shape);
    }
  }
}

void Executor::place_buffers(std::span<const Tensor> inputs, std::span<const CallOutput> outputs) {
  const MemoryPlan& memory = plan_->memory();

  std::array<std::byte*, place_count> arenas{};
  for (std::size_t place = 0; place < place_count; ++place) {
    const bool is_lent = place == index_of(Place::host) && enclosure_.arena != nullptr;
    arenas[place] = is_lent ? enclosure_.arena : arenas_[place].reserve(memory.arena_bytes[place]);
  }

  if (!device_.is_host()) {
    list_addresses(arenas, inputs, outputs);
  }

  frame_.use_redzones(memory.redzones, arenas[index_of(Place::host)]);
  for (std::size_t index = 0; index < memory.placements.size(); ++index) {
    const auto [home, place, position, offset] = memory.placements[index];
    void* start = home == ProgramBuffer::Home::input    ? inputs[position].data()
                  : home == ProgramBuffer::Home::output ? outputs[position].tensor.data()
                                                        : arenas[index_of(place)];
    frame_.frames().at<Buffer>(program_.buffers[index].slot).address =
        static_cast<std::byte*>(start) + offset;
  }
}

/// Lets kernels that give whole tensors keep an input, where they would otherwise copy it.
void Executor::share_inputs(std::span<const Tensor> inputs) {
  const std::vector<Placement>& placements = plan_->memory().placements;

  for (std::size_t index = 0; index < placements.size(); ++index) {
    if (placements[index].home == ProgramBuffer::Home::input) {
      const Tensor& input = inputs[placements[index].position];
      Buffer& buffer =
          *sharing_buffers_.emplace_back(&frame_.frames().at<Buffer>(program_.buffers[index].slot));
      buffer.owner = input.owner();
      buffer.owned_bytes = input.element_count() * size_of(input.dtype());
    }
  }
}

void Executor::list_addresses(std::span<std::byte* const> arenas, std::span<const Tensor> inputs,
                              std::span<const CallOutput> outputs) {
  addresses_ = {arenas[index_of(Place::staging)], arenas[index_of(Place::device)]};

  for (const ProgramBuffer& buffer : program_.buffers) {
    if (buffer.place == Place::device && buffer.home == ProgramBuffer::Home::input) {
      addresses_.push_back(inputs[buffer.position].data());
    } else if (buffer.place == Place::device && buffer.home == ProgramBuffer::Home::output) {
      addresses_.push_back(outputs[buffer.position].tensor.data());
    }
  }
}

bool Executor::is_left_on_device(const CallOutput& output) const {
  return program_.is_resident && output.stays_on_device;
}

void Executor::collect_dynamic_outputs(std::span<CallOutput> outputs) const {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program_.outputs[position];
    if (!output.is_dynamic || !outputs[position].requested) {
      continue;
    }

    const auto& result = frame_.frames().at<Tensor>(output.slot);
    Tensor& tensor = outputs[position].tensor;

    if (!tensor && result.is_array() && is_left_on_device(outputs[position])) {
      tensor = empty_on(device_, result.dtype(), result.shape());
    }

    if (tensor) {
      check_buffer(output, tensor, result.dtype(), result.shape());
      if (tensor.is_on_host()) {
        copy_elements(result, static_cast<std::byte*>(tensor.data()));
      } else {
        upload(result, tensor);
      }
      continue;
    }

    const bool is_unshared =
        result.is_array() && result.is_contiguous() && result.owner().use_count() == 1;
    tensor = role_ == Role::nested || is_unshared ? result : deep_copy(result);
  }
}

}  // namespace headrace
