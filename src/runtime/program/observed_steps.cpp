#include "runtime/program/observed_steps.h"

#include <atomic>

namespace headrace {
namespace {

using Time = KernelEvent::Clock;

/// All the time that this thread has spent on observed steps, with no moment counted twice. What it
/// grows by during a step is not that step's own: it went to nested steps, or to those of another
/// lane that the thread took on while it waited.
thread_local Time::duration accounted_time{};

std::size_t worker_number() {
  static std::atomic<std::size_t> count = 0;
  thread_local const std::size_t number = count++;
  return number;
}

}  // namespace

ObservedSteps::ObservedSteps(const Call& call, std::size_t lane)
    : observer_(*call.observer), call_(call), lane_(lane) {
  call_.observer = this;
}

void ObservedSteps::run(const StepDetails& step, const KernelContext& context) {
  const Kernel& kernel = step.kernel;
  KernelEvent event{.kernel = kernel.name, .stream = lane_, .worker = worker_number()};
  const Time::duration accounted_before = accounted_time;

  event.start = Time::now();
  kernel.run(context);
  event.end = Time::now();
  event.own_time = event.end - event.start - (accounted_time - accounted_before);

  const std::string details = kernel.trace == nullptr ? "" : kernel.trace(context);
  event.details = details;

  if (step.origin != nullptr) {
    event.nodes = step.origin->nodes;
    event.operator_type = step.origin->operator_type;
  }
  if (kernel.cost != nullptr) {
    const Cost cost = kernel.cost(context);
    event.flops = cost.flops;
    event.bytes = cost.bytes;
  }

  observer_.on_kernel(event);
  accounted_time = accounted_before + (Time::now() - event.start);
}

void ObservedSteps::on_kernel(const KernelEvent& nested) {
  KernelEvent event = nested;
  ++event.depth;

  // A nested program's first lane is whichever called it.
  event.stream = event.stream == 0 ? lane_ : event.stream;
  observer_.on_kernel(event);
}

}  // namespace headrace
