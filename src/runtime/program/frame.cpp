#include "runtime/program/frame.h"

#include <algorithm>
#include <ranges>

#include "base/errors.h"
#include "base/memory_budget.h"
#include "headrace/error_code.h"
#include "runtime/program/observed_steps.h"
#include "runtime/program/twin_steps.h"

namespace headrace {

static_assert(value_alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);

Frame::Frame(const Program& program, Stage stage, const Frames& earlier)
    : program_(program.stage(stage)),
      index_(index_of(stage)),
      frames_(earlier),
      cursors_(program_.lane_count) {
  reservation_.add(program_.frame_bytes);
  memory_.reset(new std::byte[program_.frame_bytes]);
  frames_.starts[index_] = memory_.get();

  for (Cursor& cursor : cursors_) {
    cursor.addresses.resize(program_.most_slots_per_step + sizeof(cursor.gap) / sizeof(void*));
  }
  for (const FrameValue& value : program_.values) {
    value.type->construct(&memory_[value.offset]);
  }
}

Frame::~Frame() {
  release();

  // Last first, since a value may refer to an earlier one, as a nested plan does to its program.
  for (const auto& value : std::views::reverse(program_.values)) {
    if (value.type->destroy != nullptr) {
      value.type->destroy(&memory_[value.offset]);
    }
  }
}

void Frame::use(const Frame& earlier) {
  frames_.starts[earlier.index_] = earlier.frames_.starts[earlier.index_];
}

void Frame::capture(const Frames& enclosing) {
  for (const auto& [outer, inner, type] : program_.captures) {
    // Memory is only borrowed, so a closure neither counts it nor keeps it alive.
    if (type == &value_type_of<Buffer>) {
      frames_.at<Buffer>(inner).address = enclosing.at<Buffer>(outer).address;
    } else {
      type->copy(&enclosing.at<std::byte>(outer), &frames_.at<std::byte>(inner));
    }
  }
}

KernelContext Frame::context_for(std::size_t lane) {
  return {.frames = frames_, .addresses = cursors_[lane].addresses.data()};
}

KernelContext Frame::context_for(const Step& step, const Call& call) {
  KernelContext context = context_for(program_.details[step.index].lane);
  context.call = &call;
  select(step, context);
  raise_redzones(step);
  return context;
}

void Frame::raise_redzones([[maybe_unused]] const Step& step) const {
  if constexpr (has_address_sanitizer) {
    auto redzone = std::ranges::lower_bound(redzones_, step.index, {}, &Redzone::step);
    for (; redzone != redzones_.end() && redzone->step == step.index; ++redzone) {
      redzone->raise(arena_);
    }
  }
}

void Frame::select(const Step& step, KernelContext& context) const {
  context.slots = program_.slots.data() + step.first_slot;
  context.input_count = step.input_count;
  context.output_count = step.output_count;
}

void Frame::create_outputs() {
  KernelContext context = context_for(0);

  for (const Step& step : program_.steps) {
    if (const KernelFunction create = program_.details[step.index].kernel.create_outputs) {
      select(step, context);
      create(context);
    }
  }
}

template <class RunStep>
void Frame::run_steps(std::span<const Step> steps, Cursor& cursor, KernelContext& context,
                      const RunStep& run_step) const {
  for (const Step& step : steps) {
    raise_redzones(step);

    try {
      select(step, context);
      run_step(step);
      cursor.finished = step.index + 1;
    } catch (Error& error) {
      if (const auto& origin = program_.details[step.index].origin) {
        add_context(error, origin->description);

        // One from a nested program has its node already.
        if (typeid(error) == typeid(InputError) && !origin->nodes.empty()) {
          throw NodeFailure(error.what(), origin->nodes.front().type);
        }
      }
      throw;
    }
  }
}

void Frame::run() {
  KernelContext context = context_for(0);
  TwinSteps twins(program_);
  run_steps(program_.steps, cursors_[0], context,
            [&](const Step& step) { twins.run(step, context); });
}

void Frame::run(std::span<const Step> steps, const Call& call, std::size_t lane,
                DeviceStream* stream) {
  KernelContext context = context_for(lane);
  context.call = &call;
  context.stream = stream;
  Interruption& interruption = *call.interruption;
  const MemoryBudget::Scope charging(call.budget);

  const auto begin_step = [&](const Step& step) {
    interruption.check();
    if (stream != nullptr) {
      const auto& origin = program_.details[step.index].origin;
      stream->node_description = origin == nullptr ? nullptr : &origin->description;
    }
  };

  if (call.observer == nullptr) {
    run_steps(steps, cursors_[lane], context, [&](const Step& step) {
      begin_step(step);
      step.run(context);
    });
    return;
  }

  ObservedSteps observed(call, lane);
  context.call = &observed.call();

  run_steps(steps, cursors_[lane], context, [&](const Step& step) {
    begin_step(step);
    observed.run(program_.details[step.index], context);
  });
}

void Frame::release() noexcept {
  for (std::size_t index = program_.releases.size(); index-- > 0;) {
    const Release& release = program_.releases[index];
    const Cursor& cursor = cursors_[program_.details[release.acquiring_step].lane];

    if (release.acquiring_step < cursor.finished) {
      KernelContext context = context_for(0);
      select(release.step, context);
      release.step.run(context);
    }
  }

  for (Cursor& cursor : cursors_) {
    cursor.finished = 0;
  }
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
