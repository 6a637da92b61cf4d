#pragma once

#include <span>
#include <vector>

#include "runtime/memory/arena.h"
#include "runtime/program/call.h"
#include "runtime/program/program.h"

namespace headrace {

/// Stands between a caller and a resident program. A tensor on the host crosses through staging
/// memory, to or from a *slot* on the device. One on the device is used where it lies, unless the
/// call may be replayed and it is small: then it gets a slot too, whose address stays the same.
class IoStaging {
 public:
  IoStaging(const Program& program, const Device& device);

  /// Each planned output has its tensor. When this returns, the inputs are on the device.
  void enter(std::span<const Tensor> inputs, std::span<const CallOutput> outputs, bool may_replay,
             Interruption& interruption);

  /// What the program is to be run with.
  std::span<const Tensor> inputs() const { return inputs_; }

  std::span<CallOutput> outputs() { return outputs_; }

  /// Once it has run: brings the planned results to the caller's tensors.
  void leave(Interruption& interruption);

  /// Whether the device was given any memory of the caller's in this call.
  bool lends_callers_memory() const { return lends_callers_memory_; }

  /// Waits for the copies of a call that was stopped.
  void settle(Interruption& interruption);

  /// Lets go of the caller's tensors.
  void end() noexcept;

 private:
  struct Crossing {
    Tensor outer;
    Tensor* inner = nullptr;
    bool is_input = false;
    std::size_t offset = 0;
    std::size_t bytes = 0;
  };

  void add_crossing(Tensor& tensor, bool is_input, bool may_replay);
  void provide_slots();

  /// Where the device finds the caller's side of it.
  Address outer_address(const Crossing& crossing) const;

  void copy_all(bool inputs, Interruption& interruption);

  const Program& program_;
  const Device& device_;
  std::shared_ptr<DeviceStream> stream_;
  std::unique_ptr<DeviceEvent> copied_;

  /// A crossing has the same offset in both.
  Arena slots_;
  Arena staging_;
  std::byte* staging_start_ = nullptr;

  std::vector<Tensor> inputs_;
  std::vector<CallOutput> outputs_;
  std::vector<Crossing> crossings_;
  bool lends_callers_memory_ = false;
  bool is_copying_ = false;
};

}  // namespace headrace
