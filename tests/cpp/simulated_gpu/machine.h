#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

// Two GPUs, simulated on the host for all that the device asks of CUDA, cuBLASLt and cuDNN. They
// are as unforgiving as they can be: a stream does nothing until it is waited for, the host cannot
// touch their memory, and new memory holds NaN and ends at a forbidden page.
//
// They stand for our reading of NVIDIA's documentation, and so cannot show where that is wrong.

namespace headrace::simulation {

using Command = std::function<void()>;

struct Queue {
  std::deque<Command> commands;
  std::size_t finished = 0;

  /// While it is being captured, commands go here instead.
  std::optional<std::vector<Command>> captured;
};

/// A point in a queue.
struct Point {
  std::shared_ptr<Queue> queue;
  std::size_t position = 0;
};

/// Safe from many threads.
class Machine {
 public:
  static constexpr int gpu_count = 2;
  static constexpr std::size_t most_bytes_at_once = std::size_t{4} << 30;

  static Machine& instance();

  /// Null if it does not fit.
  void* allocate(std::size_t bytes);
  void free(void* start);

  const std::shared_ptr<Queue>& queue_of(cudaStream_t stream);

  bool holds(const void* address);

  void push(cudaStream_t stream, Command command);
  Point end_of(cudaStream_t stream);

  /// Runs that queue up to there, and others only as far as it waits for them.
  void reach(const Point& point);

 private:
  struct Mapping {
    std::byte* start = nullptr;
    std::size_t bytes = 0;
  };

  void protect_memory(int protection) const;

  std::recursive_mutex mutex_;
  std::map<const void*, Mapping, std::greater<>> mappings_;
  std::shared_ptr<Queue> default_queue_ = std::make_shared<Queue>();
  int depth_ = 0;
};

/// What the tests can ask of it.
struct Counts {
  std::int64_t kernels = 0;
  std::int64_t graph_launches = 0;
  std::int64_t copies_to_or_from_host = 0;
  std::int64_t library_products = 0;
  std::int64_t library_convolutions = 0;
  std::int64_t allocations_held = 0;
  std::int64_t captures = 0;
  std::array<std::int64_t, Machine::gpu_count> context_uses{};
};

/// What the tests can have it refuse, as a driver or a library may.
enum class Refusal : std::int32_t {
  nothing,
  begin_capture,
  launch_in_capture,
  end_capture,
  instantiate_graph,
  launch_graph,
  choose_convolution,
  convolve,
};

/// As most calls do: a thread that has no context gets that of GPU 0.
void use_context();

}  // namespace headrace::simulation

/// A handle of CUDA's is a pointer to one of these.
struct CUstream_st {  // NOLINT(readability-identifier-naming): CUDA chooses the name
  std::shared_ptr<headrace::simulation::Queue> queue =
      std::make_shared<headrace::simulation::Queue>();
};

extern "C" [[gnu::visibility("default")]] headrace::simulation::Counts simulated_counts;
extern "C" [[gnu::visibility("default")]] headrace::simulation::Refusal simulated_refusal;
