#include "runtime/executor.h"

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory_budget.h"
#include "runtime/first_failure.h"
#include "runtime/lanes.h"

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

/// What the segments of one call share, whichever threads run them.
class SegmentRunner {
 public:
  SegmentRunner(Frame& frame, const Lanes& lanes, std::span<const Segment> segments,
                const Call& call)
      : frame_(frame),
        lanes_(lanes),
        segments_(segments),
        call_(call),
        failure_(*call.interruption) {}

  /// When it returns, either all work is done or the call is stopped.
  void issue_all() noexcept {
    failure_.guard([&] {
      for (std::size_t index = 0; index < segments_.size(); ++index) {
        call_.interruption->check();

        if (DeviceStream* stream = lanes_.stream(segments_[index].lane)) {
          stream->issue({&run_segment, this, index});
        } else {
          run_segment(this, index);
        }
      }
    });
  }

  /// Only once no segment is running.
  [[noreturn]] void throw_failure() const { failure_.rethrow(); }

 private:
  static void run_segment(void* context, std::size_t index) noexcept {
    auto& self = *static_cast<SegmentRunner*>(context);
    const Segment& segment = self.segments_[index];

    self.failure_.guard([&] {
      self.frame_.run(segment.steps, self.call_, segment.lane, self.lanes_.stream(segment.lane));
    });
  }

  Frame& frame_;
  const Lanes& lanes_;
  std::span<const Segment> segments_;
  const Call& call_;
  FirstFailure failure_;
};

}  // namespace

Executor::Executor(const LoadedProgram& loaded, Role role)
    : loaded_(loaded),
      program_(loaded.program()),
      role_(role),
      arenas_{Arena(loaded.device(), Place::host), Arena(loaded.device(), Place::staging),
              Arena(loaded.device(), Place::device)},
      frame_(program_, Stage::run, loaded.frame().frames()) {
  frame_.create_outputs();
}

Executor::~Executor() {
  Interruption none;
  settle(none);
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

void Executor::run(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call) {
  Interruption own;
  if (call.interruption == nullptr) {
    call.interruption = &own;
  }
  call.budget = MemoryBudget::current();

  try {
    run_call(inputs, outputs, call);
  } catch (const Interruption::Stopped&) {
    if (role_ == Role::nested) {
      throw;
    }
    call.interruption->throw_reason();
  }
}

void Executor::run_call(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                        const Call& call) {
  // A loop's body may have no steps at all.
  call.interruption->check();
  settle(*call.interruption);

  const std::span<const Step> steps = plan(inputs, outputs).steps();
  provide_outputs(outputs);
  place_buffers(inputs, outputs);

  const EndOfCall end(program_, frame_);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (const std::optional<Slot>& slot = program_.inputs[position].whole) {
      frame_.frames().at<Tensor>(*slot) = inputs[position];
    }
  }

  if (program_.lanes) {
    run_lanes(call);
  } else {
    frame_.run(steps, call);
  }
  collect_dynamic_outputs(outputs);
}

void Executor::run_lanes(const Call& call) {
  frame_.run(plan_->steps().first(1), call);
  auto& lanes = frame_.frames().at<Lanes>(*program_.lanes);

  SegmentRunner runner(frame_, lanes, plan_->segments(), call);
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
}

void Executor::provide_outputs(std::span<CallOutput> outputs) const {
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    const ProgramOutput& output = program_.outputs[position];
    if (!outputs[position].requested || output.is_dynamic || output.extends_input) {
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

void Executor::place_buffers(std::span<const Tensor> inputs, std::span<const CallOutput> outputs) {
  const MemoryPlan& memory = plan_->memory();

  std::array<std::byte*, place_count> arenas{};
  for (std::size_t place = 0; place < place_count; ++place) {
    arenas[place] = arenas_[place].reserve(memory.arena_bytes[place]);
  }

  frame_.use_fences(memory.fences, arenas[index_of(Place::host)]);
  set_addresses(program_, memory, frame_.frames(), [&](const Placement& placement) {
    switch (placement.home) {
      case ProgramBuffer::Home::input:
        return static_cast<std::byte*>(inputs[placement.position].data());
      case ProgramBuffer::Home::output:
        return static_cast<std::byte*>(outputs[placement.position].tensor.data());
      default:
        return arenas[index_of(placement.place)];
    }
  });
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
