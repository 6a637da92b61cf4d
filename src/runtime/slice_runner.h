#pragma once

#include <deque>

#include "runtime/executor.h"

namespace headrace {

/// Runs a call a slice at a time. A slice is a call of the same program on views of the inputs and
/// outputs, so its shapes come from the same rules and its plan from the same cache. Each slot of
/// the window has an executor and a stream, and takes slices until none is left.
class SliceRunner {
 public:
  explicit SliceRunner(const LoadedProgram& loaded);

  /// The outputs have their buffers. Throws `Interruption::Stopped` if the call is stopped.
  void run(const SlicePlan& plan, std::span<const Tensor> inputs,
           std::span<const CallOutput> outputs, const Call& call);

  /// What the executors of the whole window need.
  std::size_t arena_bytes(const SlicePlan& plan, std::span<const Tensor> inputs,
                          std::span<const CallOutput> outputs);

 private:
  struct Slot {
    explicit Slot(const LoadedProgram& loaded);

    Executor executor;
    std::unique_ptr<DeviceEvent> end;
    std::vector<Tensor> inputs;
    std::vector<CallOutput> outputs;
  };

  struct Progress;

  void open_window(std::size_t window);
  void view_slice(const SlicePlan& plan, std::int64_t index, std::span<const Tensor> inputs,
                  std::span<const CallOutput> outputs, Slot& slot) const;
  static void take_slices(void* progress, std::size_t slot) noexcept;

  const LoadedProgram& loaded_;
  const SliceRule& rule_;
  std::deque<Slot> slots_;
  DeviceStreams streams_;
};

}  // namespace headrace
