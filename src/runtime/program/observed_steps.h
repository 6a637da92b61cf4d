#pragma once

#include "headrace/observer.h"
#include "runtime/program/call.h"
#include "runtime/program/program.h"

namespace headrace {

/// Runs steps of one lane for a call that has an observer, and tells that of each.
///
/// The kernels get a call whose observer is this object. So whatever runs a nested program need
/// only pass its call's observer on, and the events come out with their depth and stream.
class ObservedSteps final : private Observer {
 public:
  ObservedSteps(const Call& call, std::size_t lane);
  ObservedSteps(const ObservedSteps&) = delete;
  ObservedSteps& operator=(const ObservedSteps&) = delete;

  const Call& call() const { return call_; }

  void run(const StepDetails& step, const KernelContext& context);

 private:
  void on_kernel(const KernelEvent& nested) override;

  Observer& observer_;
  Call call_;
  std::size_t lane_;
};

}  // namespace headrace
