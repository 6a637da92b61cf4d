#pragma once

#include "lowering/emit/conversion.h"
#include "ops/host_threads.h"

namespace headrace {

class TextPool;

/// A launch whose operands are dense, with their layouts.
struct HostLaunch : Launch {
  /// The inputs', then the outputs'.
  std::span<const Layout> layouts;

  /// For the text of new strings. Only a call has one, so an operation that uses it `has_effect`.
  TextPool* text = nullptr;

  HostThreads threads;

  /// The first thread's scratch, and the distance to the next one's.
  std::byte* first_scratch = nullptr;
  std::size_t scratch_stride = 0;

  template <class T = std::byte>
  T* scratch(int slot) const {
    return reinterpret_cast<T*>(first_scratch + slot * scratch_stride);
  }

  const Layout& input_layout(std::size_t index) const { return layouts[index]; }

  const Layout& output_layout() const { return layouts[inputs.size()]; }

  template <class T>
  std::span<const T> input_elements(std::size_t index) const {
    return {input<T>(index), static_cast<std::size_t>(input_layout(index).element_count())};
  }

  template <class T>
  std::span<T> output_elements() const {
    return {output<T>(), static_cast<std::size_t>(output_layout().element_count())};
  }

  /// The elements of an input of any integer type, which has no more of them than a shape.
  Shape integers(std::size_t index) const;
};

/// An operation that is its own kernel: a plain loop on the host, which has nothing to decide in
/// the shape stage. Its operands are the node's inputs and outputs.
class HostOperation : public Operation {
 public:
  void convert(Conversion& node, Emitter& emit) const override;

 protected:
  /// Memory beside the workspace for each thread, where they share at most so many items.
  struct Scratch {
    std::size_t bytes = 0;
    std::int64_t items = 0;
  };

 private:
  class Adapter;

  /// As profiles show it.
  virtual std::string_view kernel_name() const = 0;

  virtual std::size_t workspace_bytes(const Operands& /*operands*/) const { return 0; }

  virtual Scratch scratch(const Operands& /*operands*/) const { return {}; }

  /// Many threads may call it at once, and it allocates nothing.
  virtual void compute(const HostLaunch& launch) const = 0;
};

}  // namespace headrace
