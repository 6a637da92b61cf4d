#include "runtime/plans/loaded_program.h"

#include <algorithm>
#include <utility>

#include "runtime/memory/shared_weights.h"

namespace headrace {
namespace {

/// A variable that grows has a new shape in each call, so its plans only serve again while other
/// sessions are just as long.
std::size_t plan_bytes_for(const Program& program) {
  return PlanCache::default_byte_limit /
         (std::ranges::any_of(program.inputs, &ProgramInput::is_extended) ? 4 : 1);
}

}  // namespace

LoadedProgram::LoadedProgram(Program program, const Device& device)
    : program_(std::move(program)),
      device_(device),
      frame_(program_, Stage::load, {}),
      plans_(plan_bytes_for(program_)) {
  for (const Program::Constant& constant : std::exchange(program_.constants, {})) {
    constant.hand_over(&frame_.frames().at<std::byte>(constant.slot));
  }

  frame_.create_outputs();
  frame_.run();

  // Bytes decide what is shared, and the host cannot read those of another device.
  if (device.is_host()) {
    for (const FrameValue& value : program_.stage(Stage::load).values) {
      if (value.type == &value_type_of<Buffer>) {
        auto& buffer = frame_.frames().at<Buffer>({value.offset, Stage::load});
        buffer = share_weights(std::move(buffer));
      }
    }
  }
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
