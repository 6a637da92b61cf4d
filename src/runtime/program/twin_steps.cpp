#include "runtime/program/twin_steps.h"

#include <numeric>

#include "base/layout.h"

namespace headrace {
namespace {

bool is_layout(const StepDetails::Twinning& twinning, std::size_t input) {
  return (twinning.layout_inputs >> input & 1) != 0;
}

}  // namespace

void TwinSteps::run(const Step& step, const KernelContext& context) {
  const std::optional<StepDetails::Twinning>& twinning = stage_.details[step.index].twinning;
  const Step* earlier =
      twinning ? first_by_hash_.try_emplace(hash_of(step, context), &step).first->second : &step;

  if (earlier == &step || !are_twins(step, context, *earlier)) {
    step.run(context);
    return;
  }

  const Slot* results = &stage_.slots[earlier->first_slot + earlier->input_count];
  for (std::size_t index = 0; index < step.output_count; ++index) {
    const ValueType& type = index == 0 ? *twinning->first_result : value_type_of<Layout>;
    type.copy(&context.frames.at<std::byte>(results[index]), &context.output<std::byte>(index));
  }
}

std::uint64_t TwinSteps::hash_of(const Step& step, const KernelContext& context) const {
  const StepDetails::Twinning& twinning = *stage_.details[step.index].twinning;
  std::uint64_t hash = twinning.family;

  for (std::size_t index = 0; index < step.input_count; ++index) {
    if (is_layout(twinning, index)) {
      const auto& layout = context.input<Layout>(index);
      hash = mix_hash(hash, std::transform_reduce(layout.shape.begin(), layout.shape.end(),
                                                  layout.strides.begin(), layout.byte_offset));
    }
  }
  return hash;
}

bool TwinSteps::are_twins(const Step& step, const KernelContext& context,
                          const Step& earlier) const {
  const StepDetails::Twinning& twinning = *stage_.details[step.index].twinning;
  if (stage_.details[earlier.index].twinning->family != twinning.family) {
    return false;
  }

  for (std::size_t index = 0; index < step.input_count; ++index) {
    const Slot other = stage_.slots[earlier.first_slot + index];
    if (is_layout(twinning, index) &&
        context.input<Layout>(index) != context.frames.at<Layout>(other)) {
      return false;
    }
  }
  return true;
}

}  // namespace headrace
