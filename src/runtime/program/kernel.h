#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "primitives/cost.h"

namespace headrace {

struct Call;
class DeviceStream;
class Lockstep;
class VariableMemory;

/// When a kernel runs. Each stage keeps its results in a frame, and may read earlier stages'
/// frames.
enum class Stage : std::uint8_t {
  /// Once per model. Its releases run at unload.
  load,

  /// Once per plan. Its releases run when the plan is dropped.
  shape,

  /// Every call. Its releases run at the end of the call.
  run,
};

inline constexpr std::size_t stage_count = 3;

constexpr std::size_t index_of(Stage stage) {
  return static_cast<std::size_t>(stage);
}

/// Where a value lives.
struct Slot {
  std::uint32_t offset = 0;
  Stage stage = Stage::load;
};

/// The frames that are visible at one moment: the current stage's, and those before it.
struct Frames {
  std::array<std::byte*, stage_count> starts{};

  template <class T>
  T& at(Slot slot) const {
    return *reinterpret_cast<T*>(starts[index_of(slot.stage)] + slot.offset);
  }
};

/// What a kernel sees: its inputs and outputs, by position.
struct KernelContext {
  Frames frames;

  /// The inputs, then the outputs.
  const Slot* slots = nullptr;
  std::uint32_t input_count = 0;
  std::uint32_t output_count = 0;

  /// Room for one address per slot, so that a kernel can gather addresses without allocating.
  std::byte** addresses = nullptr;

  /// Only in the run stage.
  const Call* call = nullptr;

  /// Where a device's kernel launches. Null in the stages before run, which wait for each launch.
  DeviceStream* stream = nullptr;

  template <class T>
  const T& input(std::size_t index) const {
    return frames.at<T>(slots[index]);
  }

  /// An output is an object of the frame. In the run stage, it is as the last call left it.
  template <class T>
  T& output(std::size_t index) const {
    return frames.at<T>(slots[input_count + index]);
  }
};

using KernelFunction = void (*)(const KernelContext&);

/// The unit of work. It reports failure by throwing an `Error`.
struct Kernel {
  std::string_view name;
  KernelFunction run = nullptr;

  /// Optional: sets up the outputs once per frame, before the first `run`. It may read only inputs
  /// of the load stage.
  KernelFunction create_outputs = nullptr;

  /// Optional: one line on what `run` just did.
  std::string (*trace)(const KernelContext&) = nullptr;

  /// A kernel with an effect runs at every call, and is never merged or dropped.
  bool has_effect = false;

  /// Optional: how much work `run` just did.
  Cost (*cost)(const KernelContext&) = nullptr;

  /// Optional: whether it looks for the blocks of that variable, which that input's buffer is. It
  /// may read only inputs of earlier stages.
  bool (*reads_blocks)(const KernelContext&, std::size_t input, const VariableMemory&) = nullptr;

  /// Optional: has the effect of `run` in each of several calls, at less cost.
  void (*run_together)(std::span<const KernelContext> calls, Lockstep&) = nullptr;
};

}  // namespace headrace
