// The CUDA runtime. NVIDIA chooses the names.

#include <cstdlib>
#include <cstring>
#include <utility>

#include "machine.h"

using headrace::simulation::Command;
using headrace::simulation::Machine;

namespace {

thread_local int current_gpu = 0;

Machine& machine() {
  return Machine::instance();
}

bool is_being_captured(cudaStream_t stream) {
  return machine().queue_of(stream)->captured.has_value();
}

}  // namespace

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
  *ordinal = current_gpu;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int ordinal) {
  current_gpu = ordinal;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  *pool = new CUmemPoolHandle_st();
  return cudaSuccess;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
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
  return posix_memalign(start, 256, bytes) == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFreeHost(void* start) {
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
  *event = new CUevent_st();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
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
  if (is_being_captured(stream)) {
    return cudaErrorIllegalState;
  }
  stream->queue->captured.emplace();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{std::exchange(stream->queue->captured, {}).value()};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  machine().push(stream, [] { ++simulated_counts.graph_launches; });
  for (const Command& command : executable->commands) {
    machine().push(stream, command);
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
