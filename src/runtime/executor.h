#pragma once

#include "runtime/memory/arena.h"
#include "runtime/memory/io_staging.h"
#include "runtime/memory/output_memory.h"
#include "runtime/plans/loaded_program.h"
#include "runtime/streams/replays.h"

namespace headrace {

/// What the enclosing program has prepared for one run of a nested one. All of it is optional.
struct Enclosure {
  /// In place of one that is looked up by the inputs. A closure has no other.
  const ShapePlan* plan = nullptr;

  /// For a closure to capture from.
  const Frames* frames = nullptr;

  /// In place of the executor's own on the host.
  std::byte* arena = nullptr;
};

/// Runs a program, one call at a time. It owns all that a call changes.
class Executor {
 public:
  /// The outputs of a nested program may share memory with its inputs and with each other, since
  /// nothing writes to them. Those that go to a user may not.
  enum class Role : std::uint8_t { outermost, nested };

  explicit Executor(const LoadedProgram& loaded, Role role = Role::outermost);

  /// Without the program's cache of plans, so each run must be given one.
  Executor(const Program& program, const Frames& loaded, const Device& device, Role role);

  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Program& program() const { return program_; }

  /// Takes one entry per input and one per output of the program. The inputs have the types and
  /// ranks that it was lowered for, and the caller's buffers are contiguous. A tensor may be on the
  /// device only where the program has it there.
  /// However it ends, nothing touches the caller's memory afterwards.
  void run(std::span<const Tensor> inputs, std::span<CallOutput> outputs, Call call = {},
           const Enclosure& enclosure = {});

  /// The plan that `run` would use. It is valid until the next call of either.
  const ShapePlan& plan(std::span<const Tensor> inputs, std::span<const CallOutput> outputs);

 private:
  friend class Lockstep;

  /// Finds the plan, and the outputs' buffers.
  void prepare(std::span<const Tensor> inputs, std::span<CallOutput> outputs, const Call& call);

  /// These two put a call's memory into the frame, and drop all that the call has left there.
  void enter(std::span<const Tensor> inputs, std::span<const CallOutput> outputs);
  void leave() noexcept;

  void run_call(std::span<const Tensor> inputs, std::span<CallOutput> outputs, const Call& call);
  void run_across_border(std::span<const Tensor> inputs, std::span<CallOutput> outputs,
                         const Call& call);
  void run_plan(std::span<const Tensor> inputs, std::span<CallOutput> outputs, const Call& call);
  void run_lanes(const Call& call);
  void settle(Interruption& interruption);

  void provide_outputs(std::span<CallOutput> outputs);
  void place_buffers(std::span<const Tensor> inputs, std::span<const CallOutput> outputs);
  void share_inputs(std::span<const Tensor> inputs);
  void list_addresses(std::span<std::byte* const> arenas, std::span<const Tensor> inputs,
                      std::span<const CallOutput> outputs);
  void collect_dynamic_outputs(std::span<CallOutput> outputs) const;
  bool is_left_on_device(const CallOutput& output) const;

  const LoadedProgram* loaded_ = nullptr;
  const Program& program_;
  const Device& device_;
  Role role_;

  /// Of the current run.
  Enclosure enclosure_;

  /// Most calls repeat the last one's shapes, and then need neither the cache nor its lock.
  PlanKey key_;
  std::shared_ptr<const ShapePlan> plan_;

  /// The plan of a call that left work behind on a device, which may still read its tables.
  std::shared_ptr<const ShapePlan> abandoned_plan_;

  std::array<Arena, place_count> arenas_;
  OutputMemory output_memory_;
  Frame frame_;

  /// During a call of a nested program: those that lie in its inputs, and have their owners.
  std::vector<Buffer*> sharing_buffers_;

  /// For a resident program.
  std::optional<IoStaging> io_staging_;

  /// On a device other than the host: all addresses that this call's launches depend on.
  std::vector<const void*> addresses_;
  Replays replays_;
};

}  // namespace headrace
