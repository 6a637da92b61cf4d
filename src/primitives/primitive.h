#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "base/layout.h"
#include "base/range.h"
#include "primitives/cost.h"

// A primitive is a computation that every device implements in its own way, and that operators
// are lowered to. The headers in this folder are the contracts between the two sides.
//
// A device implements a primitive as a class with two phases:
//
//     class SoftmaxKernel {
//      public:
//       // Shape stage: decides everything that follows from the layouts. It has microseconds.
//       SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands);
//
//       // Computes. Many threads may call it at once, and it allocates nothing.
//       void launch(const Launch& launch) const;
//
//       // Optional: temporary memory that one launch needs.
//       std::size_t workspace_bytes() const;
//
//       // Optional: the FLOPs, where the primitive's rule cannot tell them from the layouts.
//       double flops() const;
//
//       // Optional, with ragged rows: a launch's share of the primitive's FLOPs, if that is not
//       // its `LiveShare`.
//       double share_of_flops(const Launch& launch) const;
//
//       // Optional: how several calls can share one launch, as `primitives/stacking.h` describes.
//       static std::optional<Stacking> stacking(const SoftmaxParameters&, const Operands&);
//
//       // Optional: how the first output is stored, given its dense layout. By default, dense.
//       // It may take the parameters too.
//       static Layout stored_layout(const Layout& dense);
//     };
//
// The operator's rule has checked types and shapes before a kernel sees them. Any size may be zero.
//
// Each input has a fixed position, as in ONNX. An optional one that is left out keeps its position,
// with a layout of no type and a null address, unless nothing follows it. An epilogue's operands
// come after all the others.

namespace headrace {

class Device;
class DeviceStream;

/// Names a primitive, and ties it to the type of its parameters.
template <class Parameters>
struct Primitive {
  std::string_view name;
  CostRule cost = &cost_of_pass;
};

struct NoParameters {};

/// What a kernel knows when it is prepared. The layouts do not outlive the constructor.
struct Operands {
  std::span<const Layout* const> inputs;
  std::span<const Layout* const> outputs;

  /// The most threads that a launch may use, the caller's included.
  int threads = 1;

  /// Whether products may round float32 operands to TF32's ten bits of fraction.
  bool allows_tf32 = false;

  /// The model's, for a kernel of a kind of device that a machine may have several of.
  const Device* device = nullptr;

  bool has_input(std::size_t index) const {
    return index < inputs.size() && inputs[index]->dtype != DataType::undefined;
  }

  const Layout& input(std::size_t index) const { return *inputs[index]; }

  const Layout& output(std::size_t index = 0) const { return *outputs[index]; }
};

/// How much of a launch's first output is wanted, from its start in memory. With ragged rows the
/// plan has only a capacity, and this comes with the call. A kernel may leave the rest alone.
struct LiveShare {
  std::int64_t live = 1;
  std::int64_t capacity = 1;

  bool is_whole() const { return live == capacity; }

  /// How many are wanted of so many equal items, such as the output's rows.
  std::int64_t of(std::int64_t items) const {
    return is_whole() ? items
                      : items / capacity * live + divide_up(items % capacity * live, capacity);
  }
};

/// The addresses of one launch. Each is that of the operand's first element, so the layout's
/// `byte_offset` is already in it, and is aligned to the element's size and no more.
struct Launch {
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;

  /// Aligned to `buffer_alignment`, with undefined contents.
  std::byte* workspace = nullptr;

  /// A kernel of a device other than the host queues its work here, and returns at once. Without a
  /// stream, it returns when the work is done.
  DeviceStream* stream = nullptr;

  LiveShare share{};

  template <class T = std::byte>
  const T* input(std::size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }

  /// Null if it is left out.
  template <class T = std::byte>
  const T* optional_input(std::size_t index) const {
    return index < inputs.size() ? input<T>(index) : nullptr;
  }

  template <class T = std::byte>
  T* output(std::size_t index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

}  // namespace headrace
