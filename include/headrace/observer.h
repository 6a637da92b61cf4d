#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace headrace {

/// A node of the file. One that has no name goes by its first output's.
struct NodeName {
  std::string name;
  std::string type;
};

/// One run of one kernel. Its texts are valid until the observer returns. Which kernels there are,
/// and what they say of themselves, are diagnostics and free to change.
struct KernelEvent {
  using Clock = std::chrono::steady_clock;

  std::string_view kernel;

  /// The kernel's own line, such as its operands' shapes. May be empty.
  std::string_view details;

  /// The file's nodes that it works for: several after a fusion, with the main one first, and none
  /// for the runtime's own kernels.
  std::span<const NodeName> nodes;

  /// The main node's operator, or the one that the nodes were fused into.
  std::string_view operator_type;

  /// The logical stream.
  std::size_t stream = 0;

  /// The thread that ran it, which others may have helped. Threads are numbered as they are first
  /// observed.
  std::size_t worker = 0;

  /// How many kernels it is nested in, such as loops and branches.
  std::size_t depth = 0;

  Clock::time_point start;
  Clock::time_point end;

  /// Its time, less that of the kernels that its thread ran meanwhile.
  Clock::duration own_time{};

  /// The multiplies and adds of its matrix products and convolutions, as they are defined.
  double flops = 0;

  /// The size of what it reads and writes, each element counted once.
  double bytes = 0;
};

/// The event as a line of a trace.
std::string to_string(const KernelEvent& event);

/// Watches the calls that have it as `RunOptions::observer`. Other calls pay nothing for this.
///
/// It is called on the thread that did the work, and so by several threads at once. An exception
/// that it throws fails the call, though one from `on_call` comes after variables are assigned.
class Observer {
 public:
  virtual ~Observer() = default;

  /// After each kernel of the run stage that succeeds. Nested ones come before the one they are in.
  virtual void on_kernel(const KernelEvent& event) = 0;

  /// After each call that succeeds. Besides its kernels, a call checks its inputs and plans for new
  /// shapes.
  virtual void on_call(KernelEvent::Clock::time_point /*start*/,
                       KernelEvent::Clock::time_point /*end*/) {}
};

}  // namespace headrace
