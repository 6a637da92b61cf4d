#include "runtime/loaded_program.h"

#include <utility>

namespace headrace {

LoadedProgram::LoadedProgram(Program program, const Device& device)
    : program_(std::move(program)), device_(device), frame_(program_, Stage::load, {}) {
  for (const Program::Constant& constant : std::exchange(program_.constants, {})) {
    constant.hand_over(&frame_.frames().at<std::byte>(constant.slot));
  }

  frame_.create_outputs();
  frame_.run();
}

std::shared_ptr<const ShapePlan> LoadedProgram::plan(const PlanKey& key,
                                                     std::span<const Tensor> inputs,
                                                     std::span<const CallOutput> outputs) const {
  std::shared_ptr<const ShapePlan> plan = plans_.find(key);
  if (plan == nullptr) {
    plan = std::make_shared<const ShapePlan>(program_, frame_.frames(), key, inputs, outputs);
    plans_.insert(plan);
  }
  return plan;
}

}  // namespace headrace
