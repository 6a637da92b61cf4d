#include "runtime/frame.h"

#include "base/errors.h"

namespace headrace {

static_assert(value_alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);

Frame::Frame(const Program& program, Stage stage, const Frames& earlier)
    : program_(program.stage(stage)),
      stage_(stage),
      memory_(new std::byte[program_.frame_bytes]),
      addresses_(program_.most_slots_per_step),
      context_{.frames = earlier, .addresses = addresses_.data()} {
  context_.frames.starts[index_of(stage)] = memory_.get();

  for (const FrameValue& value : program_.values) {
    value.type->construct(&memory_[value.offset]);
  }
}

Frame::~Frame() {
  release();

  for (const FrameValue& value : program_.values) {
    if (value.type->destroy != nullptr) {
      value.type->destroy(&memory_[value.offset]);
    }
  }
}

void Frame::use(const Frame& earlier) {
  const std::size_t index = index_of(earlier.stage_);
  context_.frames.starts[index] = earlier.frames().starts[index];
}

void Frame::select(const Step& step) {
  context_.slots = program_.slots.data() + step.first_slot;
  context_.input_count = step.input_count;
  context_.output_count = step.output_count;
}

void Frame::create_outputs() {
  for (const Step& step : program_.steps) {
    if (const KernelFunction create = program_.details[step.index].kernel.create_outputs) {
      select(step);
      create(context_);
    }
  }
}

template <class AfterStep>
void Frame::run_steps(std::span<const Step> steps, const AfterStep& after_step) {
  try {
    for (const Step& step : steps) {
      finished_ = step.index;
      select(step);
      step.run(context_);
      after_step(step);
    }
    finished_ = program_.steps.size();
  } catch (Error& error) {
    if (const std::string& origin = program_.details[finished_].origin; !origin.empty()) {
      add_context(error, origin);
    }
    throw;
  }
}

void Frame::run(std::span<const Step> steps) {
  run_steps(steps, [](const Step& /*step*/) {});
}

void Frame::run(std::span<const Step> steps, const Tracer& tracer) {
  run_steps(steps, [&](const Step& step) {
    const Kernel& kernel = program_.details[step.index].kernel;
    tracer(kernel.trace == nullptr ? std::string(kernel.name)
                                   : fmt::format("{} {}", kernel.name, kernel.trace(context_)));
  });
}

void Frame::release() noexcept {
  for (std::size_t index = program_.releases.size(); index-- > 0;) {
    const Release& release = program_.releases[index];
    if (release.acquiring_step < finished_) {
      select(release.step);
      release.step.run(context_);
    }
  }
  finished_ = 0;
}

std::size_t Frame::held_bytes() const {
  std::size_t bytes = program_.frame_bytes;
  for (const FrameValue& value : program_.values) {
    if (value.type->held_bytes != nullptr) {
      bytes += value.type->held_bytes(&memory_[value.offset]);
    }
  }
  return bytes;
}

}  // namespace headrace
