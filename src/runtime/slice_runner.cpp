#include "runtime/slice_runner.h"

#include <algorithm>

#include "runtime/first_failure.h"

namespace headrace {
namespace {

Tensor part_of(const Tensor& whole, std::optional<std::size_t> axis, const SlicePlan& plan,
               std::int64_t index) {
  if (!whole.is_array()) {
    return whole;
  }

  // It has no owner, since the call outlives it. A plan may be made from tensors with no data.
  Shape shape = whole.shape();
  auto* data = static_cast<std::byte*>(whole.data());

  if (axis && shape[*axis] == plan.extent) {
    const std::int64_t origin = index * plan.size;
    const auto element_bytes = static_cast<std::int64_t>(size_of(whole.dtype()));

    shape[*axis] = std::min(plan.size, plan.extent - origin);
    data += whole.element_count() == 0 ? 0 : origin * whole.strides()[*axis] * element_bytes;
  }
  return {whole.dtype(), shape, whole.strides(), data};
}

}  // namespace

struct SliceRunner::Progress {
  SliceRunner& runner;
  const SlicePlan& plan;
  std::span<const Tensor> inputs;
  std::span<const CallOutput> outputs;
  const Call& call;

  FirstFailure failure;
  std::atomic<std::int64_t> next_slice = 0;
};

SliceRunner::Slot::Slot(const LoadedProgram& loaded)
    : executor(loaded, Executor::Role::nested),
      end(loaded.device().make_event()),
      inputs(loaded.program().inputs.size()),
      outputs(loaded.program().outputs.size()) {}

SliceRunner::SliceRunner(const LoadedProgram& loaded)
    : loaded_(loaded), rule_(loaded.program().slicing.value()) {}

void SliceRunner::open_window(std::size_t window) {
  while (slots_.size() < window) {
    slots_.emplace_back(loaded_);
  }

  // The streams share one allowance of threads, so kernels get those that no slot is using.
  if (streams_.size() < window) {
    streams_ = loaded_.device().make_streams(window, rule_.threads);
  }
}

void SliceRunner::view_slice(const SlicePlan& plan, std::int64_t index,
                             std::span<const Tensor> inputs, std::span<const CallOutput> outputs,
                             Slot& slot) const {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    slot.inputs[position] = part_of(inputs[position], rule_.input_axes[position], plan, index);
  }
  for (std::size_t position = 0; position < outputs.size(); ++position) {
    slot.outputs[position] = {
        outputs[position].requested,
        part_of(outputs[position].tensor, rule_.output_axes[position], plan, index)};
  }
}

void SliceRunner::take_slices(void* progress, std::size_t slot) noexcept {
  auto& shared = *static_cast<Progress*>(progress);
  Slot& own = shared.runner.slots_[slot];

  shared.failure.guard([&] {
    for (auto index = shared.next_slice++; index < shared.plan.count; index = shared.next_slice++) {
      shared.runner.view_slice(shared.plan, index, shared.inputs, shared.outputs, own);
      own.executor.run(own.inputs, own.outputs, shared.call);
    }
  });
  std::ranges::fill(own.inputs, Tensor());
}

void SliceRunner::run(const SlicePlan& plan, std::span<const Tensor> inputs,
                      std::span<const CallOutput> outputs, const Call& call) {
  const auto window = static_cast<std::size_t>(plan.window);
  open_window(window);
  Progress progress{*this, plan, inputs, outputs, call, FirstFailure(*call.interruption)};

  const auto wait_for_others = [](void* context, std::size_t count) noexcept {
    auto& shared = *static_cast<Progress*>(context);
    shared.failure.guard([&] {
      for (std::size_t slot = 1; slot < count; ++slot) {
        shared.call.interruption->wait(*shared.runner.slots_[slot].end);
      }
    });
  };

  // The first stream is this thread, so it comes last. While it waits, it helps the others'
  // kernels.
  progress.failure.guard([&] {
    for (std::size_t slot = window; slot-- > 0;) {
      streams_[slot]->issue({&take_slices, &progress, slot});
      streams_[slot]->record(*slots_[slot].end);
    }
    streams_[0]->issue({wait_for_others, &progress, window});
  });

  if (call.interruption->is_stopped()) {
    std::ranges::for_each(streams_, &DeviceStream::abandon);
    progress.failure.rethrow();
  }
}

std::size_t SliceRunner::arena_bytes(const SlicePlan& plan, std::span<const Tensor> inputs,
                                     std::span<const CallOutput> outputs) {
  open_window(1);
  Slot& slot = slots_.front();
  view_slice(plan, 0, inputs, outputs, slot);
  return plan.window * slot.executor.plan(slot.inputs, slot.outputs).memory().total_bytes();
}

}  // namespace headrace
