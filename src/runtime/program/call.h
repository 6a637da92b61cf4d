#pragma once

#include <span>

#include "headrace/tensor.h"
#include "runtime/device/interruption.h"

namespace headrace {

class BlockReaders;
class MemoryBudget;
class Observer;
class TextPool;
class UndoLog;

/// How a call is to run.
struct Call {
  /// Without one, only a failure stops it. Kernels always find one here.
  Interruption* interruption = nullptr;

  /// The caller's streams, for the first logical ones. The rest get the runtime's own.
  std::span<const std::shared_ptr<DeviceStream>> streams{};

  Observer* observer = nullptr;

  /// For the call's other threads. The executor sets it to that of its own.
  MemoryBudget* budget = nullptr;

  /// For the text of the strings that its kernels make.
  TextPool* text = nullptr;

  /// For a call with variables.
  UndoLog* undo_log = nullptr;
  const BlockReaders* blocks = nullptr;

  /// Its place among calls that run together, for errors.
  std::size_t number = 0;
};

/// One output of a call.
struct CallOutput {
  bool requested = true;

  /// Going in, the caller's buffer or no tensor. Coming out, the result if it was requested.
  Tensor tensor;

  /// Whether a result without a buffer is left on the program's device, if that is not the host.
  bool stays_on_device = false;
};

}  // namespace headrace
