// The CUDA runtime. NVIDIA chooses the names.

#include <cuda.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "machine.h"

using headrace::simulation::Command;
using headrace::simulation::Machine;
using headrace::simulation::Refusal;
using headrace::simulation::use_context;

// NOLINTNEXTLINE(readability-identifier-naming): CUDA chooses the name
struct CUctx_st {
  int ordinal = 0;
};

namespace {

std::array<CUctx_st, Machine::gpu_count> primary_contexts = {{{0}, {1}}};
thread_local CUcontext current_context = nullptr;

CUresult get_current_context(CUcontext* context) {
  *context = current_context;
  return CUDA_SUCCESS;
}

CUresult set_current_context(CUcontext context) {
  current_context = context;
  return CUDA_SUCCESS;
}

Machine& machine() {
  use_context();
  return Machine::instance();
}

bool is_being_captured(cudaStream_t stream) {
  return machine().queue_of(stream)->captured.has_value();
}

}  // namespace

void headrace::simulation::use_context() {
  if (current_context == nullptr) {
    current_context = primary_contexts.data();
  }
  ++std::atomic_ref(simulated_counts.context_uses.at(current_context->ordinal));
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

struct CUevent_st {
  headrace::simulation::Point point;
};

struct CUgraph_st {
  std::vector<Command> commands;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUmemPoolHandle_st {};

const char* cudaGetErrorString(cudaError_t /*error*/) {
  return "the simulation refused";
}

cudaError_t cudaGetLastError() {
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = Machine::gpu_count;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* ordinal) {
  *ordinal = current_context == nullptr ? 0 : current_context->ordinal;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  current_context = &primary_contexts.at(ordinal);
  use_context();
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  const std::map<std::string_view, void*> functions = {
      {"cuCtxGetCurrent", reinterpret_cast<void*>(&get_current_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(&set_current_context)}};
  *function = functions.at(symbol);
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  use_context();
  *pool = new CUmemPoolHandle_st();
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  use_context();
  delete pool;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** start, std::size_t bytes, cudaMemPool_t /*pool*/,
                                    cudaStream_t /*stream*/) {
  *start = machine().allocate(bytes);
  return *start == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFreeAsync(void* start, cudaStream_t stream) {
  machine().reach(machine().end_of(stream));
  machine().free(start);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** start, std::size_t bytes, unsigned /*flags*/) {
  use_context();
  return posix_memalign(start, 256, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* start) {
  use_context();
  std::free(start);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, std::size_t bytes,
                            cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  const bool crosses = !machine().holds(destination) || !machine().holds(source);
  machine().push(stream, [=] {
    simulated_counts.copies_to_or_from_host += crosses ? 1 : 0;
    std::memcpy(destination, source, bytes);
  });
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* start, int value, std::size_t bytes, cudaStream_t stream) {
  machine().push(stream, [=] { std::memset(start, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  use_context();
  *stream = new CUstream_st();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  delete stream;
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (is_being_captured(stream)) {
    return cudaErrorStreamCaptureUnsupported;
  }
  machine().reach(machine().end_of(stream));
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (is_being_captured(stream)) {
    return cudaErrorStreamCaptureIsolation;
  }
  machine().push(stream, [point = event->point] { machine().reach(point); });
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  use_context();
  *event = new CUevent_st();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  use_context();
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  event->point = machine().end_of(stream);
  return is_being_captured(stream) ? cudaErrorCapturedEvent : cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  machine().reach(event->point);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  ++simulated_counts.captures;
  if (is_being_captured(stream) || simulated_refusal == Refusal::begin_capture) {
    return cudaErrorIllegalState;
  }
  stream->queue->captured.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::vector<Command> commands = std::exchange(stream->queue->captured, {}).value();
  if (simulated_refusal == Refusal::launch_in_capture ||
      simulated_refusal == Refusal::end_capture) {
    *graph = nullptr;
    return cudaErrorStreamCaptureInvalidated;
  }

  *graph = new CUgraph_st{std::move(commands)};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  if (simulated_refusal == Refusal::instantiate_graph) {
    return cudaErrorMemoryAllocation;
  }
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (simulated_refusal == Refusal::launch_graph) {
    return cudaErrorMemoryAllocation;
  }

  machine().push(stream, [] { ++simulated_counts.graph_launches; });
  for (const Command& command : executable->commands) {
    machine().push(stream, command);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  use_context();
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  use_context();
  delete executable;
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
