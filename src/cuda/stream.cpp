#include "cuda/stream.h"

#include <thread>
#include <utility>

#include "base/errors.h"

namespace headrace::cuda {
namespace {

using namespace std::chrono_literals;

/// CUDA has no wait with a timeout, so a waiter polls. It stays awake as long as a small model
/// takes, since a sleep would add about this nap to each of its calls.
constexpr auto time_awake = 2ms;
constexpr auto nap = 50us;

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using ExecutableGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

struct GraphRecording final : Recording {
  /// Null for launches that are made plainly.
  ExecutableGraph executable;
};

Graph capture(cudaStream_t stream, const std::function<void()>& launch) {
  // In this mode, what other threads do meanwhile is their own affair.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a capture");

  cudaGraph_t graph = nullptr;
  try {
    launch();
  } catch (...) {
    static_cast<void>(cudaStreamEndCapture(stream, &graph));
    static_cast<void>(cudaGetLastError());
    const Graph dropped(graph);
    throw;
  }

  check(cudaStreamEndCapture(stream, &graph), "end a capture");
  return Graph(graph);
}

/// Null if anything fails. A capture runs nothing, so a plain launch can follow, and will meet any
/// failure again that is not the capture's own.
ExecutableGraph try_to_record(cudaStream_t stream, const std::function<void()>& launch) {
  try {
    return create<ExecutableGraph>("instantiate a graph", cudaGraphInstantiateWithFlags,
                                   capture(stream, launch).get(), 0);
  } catch (const Error&) {
    return nullptr;
  }
}

bool try_to_launch(const ExecutableGraph& graph, cudaStream_t stream) {
  if (graph == nullptr) {
    return false;
  }
  if (cudaGraphLaunch(graph.get(), stream) != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    return false;
  }
  return true;
}

InputError error_of(const Fault& fault) {
  if (fault.kind == Fault::Kind::division_by_zero) {
    return InputError("an integer is divided by zero");
  }
  return InputError(fmt::format("the index {} is outside the range [{}, {}]", fault.value,
                                -fault.size, fault.size - 1));
}

}  // namespace

Owned<std::byte*, cudaFreeHost> allocate_pinned(std::size_t bytes) {
  void* start = nullptr;
  check(cudaHostAlloc(&start, bytes, cudaHostAllocPortable | cudaHostAllocMapped), "pin memory");
  return Owned<std::byte*, cudaFreeHost>(static_cast<std::byte*>(start));
}

GpuEvent::GpuEvent(int ordinal) : ordinal_(ordinal) {
  const CurrentGpu current(ordinal);
  event_ =
      create<decltype(event_)>("make an event", cudaEventCreateWithFlags, cudaEventDisableTiming);
}

void GpuEvent::record_on(cudaStream_t stream) noexcept {
  try {
    const CurrentGpu current(ordinal_);
    recording_ = cudaEventRecord(handle(), stream);
  } catch (const std::exception&) {
    recording_ = cudaErrorDevicesUnavailable;
  }
}

bool GpuEvent::wait_until(Deadline deadline) {
  check_recording();
  const CurrentGpu current(ordinal_);
  const Deadline start = Deadline::clock::now();

  while (true) {
    if (const cudaError_t status = cudaEventQuery(handle()); status != cudaErrorNotReady) {
      check(status, "finish its work");
      return true;
    }

    const Deadline now = Deadline::clock::now();
    if (now >= deadline) {
      return false;
    }
    if (now - start > time_awake) {
      std::this_thread::sleep_for(nap);
    }
  }
}

GpuStream::GpuStream(int ordinal, cublasLtHandle_t products)
    : ordinal_(ordinal), products_(products) {
  const CurrentGpu current(ordinal);

  // A blocking stream would wait for the default one, and could not be captured beside it.
  stream_ =
      create<decltype(stream_)>("make a stream", cudaStreamCreateWithFlags, cudaStreamNonBlocking);
  fault_ = decltype(fault_)(new (allocate_pinned(sizeof(Fault)).release()) Fault());
}

void GpuStream::issue(const Work& work) {
  const CurrentGpu current(ordinal_);
  work.run(work.context, work.argument);
}

void GpuStream::record(DeviceEvent& event) {
  static_cast<GpuEvent&>(event).record_on(handle());
}

void GpuStream::wait(const DeviceEvent& event) {
  const auto& awaited = static_cast<const GpuEvent&>(event);
  awaited.check_recording();

  const CurrentGpu current(ordinal_);
  check(cudaStreamWaitEvent(handle(), awaited.handle(), cudaEventWaitDefault), "wait for an event");
}

void GpuStream::repeat(std::unique_ptr<Recording>& recording, const std::function<void()>& launch) {
  std::unique_ptr<Recording> kept = std::move(recording);
  if (kept == nullptr) {
    kept = std::make_unique<GraphRecording>();
    static_cast<GraphRecording&>(*kept).executable = try_to_record(handle(), launch);
  }

  // If this throws too, as at a timeout, the graph was not to blame, and the next call tries again.
  if (auto& graph = static_cast<GraphRecording&>(*kept).executable;
      !try_to_launch(graph, handle())) {
    graph = nullptr;
    launch();
  }
  recording = std::move(kept);
}

void GpuStream::report_failure() {
  if (static_cast<volatile Fault&>(*fault_).kind == Fault::Kind::none) {
    return;
  }

  // The kernel may still be writing it.
  synchronize();
  const Fault fault = std::exchange(*fault_, {});

  InputError error = error_of(fault);
  if (fault.node_description != nullptr) {
    add_context(error, *fault.node_description);
  }
  throw InputError(error);
}

void GpuStream::synchronize() const {
  const CurrentGpu current(ordinal_);
  check(cudaStreamSynchronize(handle()), "finish its work");
}

void GpuStream::launch(const GridFunction& function, std::int64_t item_count, int team_size) {
  if (item_count > 0) {
    check(
        launch_grid(function, {item_count, team_size, {fault_.get(), node_description}}, handle()),
        "launch a kernel");
  }
}

void GpuStream::fill_with_zeros(void* start, std::size_t bytes) const {
  check(cudaMemsetAsync(start, 0, bytes, handle()), "clear memory");
}

cudnnHandle_t GpuStream::convolutions() {
  if (convolutions_ == nullptr) {
    auto made = create<decltype(convolutions_)>("start", cudnnCreate);
    check(cudnnSetStream(made.get(), handle()), "take a stream");
    convolutions_ = std::move(made);
  }
  return convolutions_.get();
}

}  // namespace headrace::cuda
