#include "lowering/slices/slice_plan.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory_budget.h"
#include "lowering/slices/slice_tuner.h"

namespace headrace {
namespace {

using Spans = std::vector<Range>;

Range hull(Range left, Range right) {
  if (left.count == 0) {
    return right;
  }
  return Range::between(std::min(left.first, right.first), std::max(left.end(), right.end()));
}

/// A rule with the shapes of one call.
class SlicePlanner {
 public:
  explicit SlicePlanner(const KernelContext& context)
      : context_(context),
        rule_(context.input<SliceRule>(0)),
        threads_(context.input<int>(1)),
        extent_(find_extent()) {}

  SlicePlan plan(ClosurePlans& closure) const {
    SlicePlan plain{.rule = &rule_,
                    .extent = extent_,
                    .bytes_per_index = rule_.bytes_per_index.value_or(
                        divide_up(most_held_bytes(), std::max<std::int64_t>(extent_, 1))),
                    .shared_bytes = rule_.shared_bytes.value_or(bytes_of(rule_.shared)),
                    .size = extent_};
    if (extent_ <= 1) {
      return plain;
    }

    const auto [size, window] = tune(plain);
    if (size >= extent_) {
      return plain;
    }

    SlicePlan sliced = plain;
    sliced.size = size;
    sliced.count = divide_up(extent_, size);
    sliced.window = static_cast<int>(std::min<std::int64_t>({window, threads_, sliced.count}));
    return add_slices(sliced, closure) ? sliced : plain;
  }

 private:
  const Layout& layout(std::uint32_t argument) const { return context_.input<Layout>(argument); }

  const void* parameters(const SliceRule::Read& read) const {
    return &context_.input<std::byte>(read.parameters);
  }

  std::int64_t size_of_stretch(std::size_t index) const {
    const SliceRule::Stretch& stretch = rule_.stretches[index];
    return layout(stretch.shape).shape[stretch.axis];
  }

  std::int64_t bytes_of(const SliceRule::Tally& tally) const {
    std::int64_t bytes = 0;
    for (const auto& [shape, count] : tally) {
      bytes += count * static_cast<std::int64_t>(layout(shape).byte_count());
    }
    return bytes;
  }

  std::int64_t most_held_bytes() const {
    std::int64_t bytes = 0;
    for (const SliceRule::Tally& moment : rule_.moments) {
      bytes = std::max(bytes, bytes_of(moment));
    }
    return bytes;
  }

  /// The most shares that every axis can be cut into, or 0 if a tensor is empty. Without halos,
  /// nothing makes up for a share that is not whole.
  std::int64_t find_extent() const {
    std::int64_t extent = 0;

    for (std::size_t index = 0; index < rule_.stretches.size(); ++index) {
      const SliceRule::Stretch& stretch = rule_.stretches[index];
      const std::int64_t size = size_of_stretch(index);
      if (layout(stretch.shape).element_count() == 0) {
        return 0;
      }

      if (stretch.is_shared_out && (size > 1 || !stretch.may_broadcast)) {
        extent =
            extent == 0 || rule_.reads.empty() ? std::gcd(extent, size) : std::min(extent, size);
      }
    }
    return extent;
  }

  std::pair<std::int64_t, int> tune(const SlicePlan& plain) const {
    if (!rule_.settings->tuner) {
      return tune_slices({.extent = extent_,
                          .bytes_per_index = plain.bytes_per_index,
                          .shared_bytes = plain.shared_bytes,
                          .written_bytes = bytes_of(rule_.written),
                          .halo = rule_.reads.empty() ? std::nullopt : std::optional(halo())},
                         rule_.settings->cache_bytes, threads_);
    }

    const auto [size, window] =
        rule_.settings->tuner(plain.bytes_per_index, plain.shared_bytes, extent_);
    require_slices(size, window);
    return {size, window};
  }

  /// How many indices' worth a slice in the middle holds beyond its share, on average.
  double halo() const {
    const Range share{extent_ / 2 / usual_rows * usual_rows, std::min(usual_rows, extent_ / 2)};
    Spans spans;
    find_spans(share, spans);

    double held_bytes = 0;
    double whole_bytes = 0;
    for (const SliceRule::Read& read : rule_.reads) {
      const auto bytes =
          static_cast<double>(layout(rule_.stretches[read.reader].shape).byte_count());
      whole_bytes += bytes;
      held_bytes += bytes * static_cast<double>(spans[read.reader].count) /
                    static_cast<double>(size_of_stretch(read.reader));
    }
    return held_bytes / whole_bytes * static_cast<double>(extent_) -
           static_cast<double>(share.count);
  }

  /// Returns false if a node would read nothing, as one does whose rows all lie in padding.
  bool find_spans(Range share, Spans& spans) const {
    spans.assign(rule_.stretches.size(), Range());

    for (std::size_t index = 0; index < spans.size(); ++index) {
      const std::int64_t size = size_of_stretch(index);
      const auto scaled = [&](std::int64_t position) {
        return position * (size / extent_) + position * (size % extent_) / extent_;
      };

      if (size == 1) {
        spans[index] = {0, 1};
      } else if (rule_.stretches[index].is_shared_out) {
        spans[index] = Range::between(scaled(share.first), scaled(share.end()));
      }
    }

    for (const SliceRule::Read& read : rule_.reads) {
      Range& computed = spans[read.reader];
      Range& wanted = spans[read.wanted];
      if (computed.count == 0) {
        return false;
      }

      if (read.halo != nullptr) {
        computed = read.halo->computed(parameters(read), computed);
        wanted = read.halo->needed(parameters(read), computed);
      } else if (size_of_stretch(read.wanted) > 1) {
        wanted = computed;
      }

      if (wanted.count <= 0) {
        return false;
      }
      spans[read.held] = hull(spans[read.held], wanted);
    }
    return true;
  }

  bool are_alike(const Spans& left, const Spans& right) const {
    const auto reads_alike = [&](const SliceRule::Read& read) {
      return left[read.wanted].first - left[read.held].first ==
                 right[read.wanted].first - right[read.held].first &&
             (read.halo == nullptr ||
              read.halo->are_alike(parameters(read), left[read.reader], right[read.reader]));
    };

    return std::ranges::equal(left, right, {}, &Range::count, &Range::count) &&
           std::ranges::all_of(rule_.reads, reads_alike);
  }

  bool add_slices(SlicePlan& plan, ClosurePlans& closure) const {
    MemoryBudget::require_room(
        extent_ / plan.size,
        (rule_.inputs.size() + rule_.outputs.size() + 1) * sizeof(std::int64_t));
    std::vector<Spans> variants;
    Spans spans;

    for (std::int64_t origin = 0; origin < extent_; origin += plan.size) {
      if (!find_spans({origin, std::min(plan.size, extent_ - origin)}, spans)) {
        return false;
      }

      const auto alike = std::ranges::find_if(
          variants, [&](const Spans& known) { return are_alike(known, spans); });
      plan.variants.push_back(static_cast<std::uint32_t>(alike - variants.begin()));
      if (alike == variants.end()) {
        variants.push_back(spans);
      }

      for (const auto* operands : {&rule_.inputs, &rule_.outputs}) {
        for (const auto& [argument, axis, stretch] : *operands) {
          const Layout& whole = layout(argument);
          const auto element_bytes = static_cast<std::int64_t>(size_of(whole.dtype));
          plan.byte_offsets.push_back(whole.byte_offset +
                                      spans[stretch].first * whole.strides[axis] * element_bytes);
        }
      }
    }

    plan.first_joined_variant = static_cast<std::uint32_t>(variants.size());
    if (rule_.is_ragged && !rule_.settings->tuner) {
      plan.most_joined =
          most_joined_slices(plan.size * plan.bytes_per_index, extent_ / plan.size, plan.window);
    }
    for (std::int64_t joined = 2; joined <= plan.most_joined; joined *= 2) {
      find_spans({0, joined * plan.size}, variants.emplace_back());
    }

    closure.arena_count = plan.window;
    for (Spans& variant : variants) {
      closure.variants.push_back(describe_slice(variant, threads_ / plan.window));
    }
    return true;
  }

  NestedPlan describe_slice(Spans& spans, int threads) const {
    const auto stand_in = [&](const SliceRule::Operand& operand) {
      Layout part = layout(operand.layout);
      part.shape[operand.axis] = spans[operand.stretch].count;
      return Tensor(part.dtype, part.shape, part.strides, nullptr);
    };

    NestedPlan slice{
        .inputs = {deep_copy(Tensor::view(DataType::int64, {std::ssize(spans), 2}, spans.data())),
                   Tensor::from(std::vector{threads}, {})}};
    std::ranges::transform(rule_.inputs, std::back_inserter(slice.inputs), stand_in);
    for (const SliceRule::Operand& output : rule_.outputs) {
      slice.outputs.push_back({.tensor = stand_in(output)});
    }
    if (rule_.is_ragged) {
      slice.outputs.push_back({.tensor = Tensor(DataType::int64, {}, {}, nullptr)});
    }
    return slice;
  }

  const KernelContext& context_;
  const SliceRule& rule_;
  int threads_;
  std::int64_t extent_;
};

void choose_slices(const KernelContext& context) {
  auto& plan = context.output<SlicePlan>(1);
  plan = SlicePlanner(context).plan(context.output<ClosurePlans>(0));
  context.output<bool>(2) = plan.count > 1;
}

/// Hands out the slices of one call.
class SliceRun {
 public:
  explicit SliceRun(const KernelContext& context)
      : context_(context),
        closure_(context.input<ClosurePlans>(0)),
        slices_(context.input<SlicePlan>(1)) {}

  /// Does nothing if all are taken.
  void run_next(int slot) const {
    const Range taken = take();
    if (taken.count == 0) {
      return;
    }

    const auto doublings = std::countr_zero(static_cast<std::uint64_t>(taken.count));
    const std::size_t variant = taken.count == 1 ? slices_.variants[taken.first]
                                                 : slices_.first_joined_variant + doublings - 1;

    std::int64_t live_rows = 0;
    run(taken.first, closure_.variants[variant], slot, live_rows);
    if (slices_.most_joined > 1) {
      wanted_ = std::min(slices_to_join(live_rows / taken.count), slices_.most_joined);
    }
  }

 private:
  /// The last slice to end stands for those to come. A guess costs only time, since results do not
  /// depend on the slices.
  Range take() const {
    const std::int64_t whole_slices = slices_.extent / slices_.size;
    Range taken{next_};

    do {
      // Toward the end they shrink, so that the threads finish together.
      const std::int64_t fair = divide_up(whole_slices - taken.first, slices_.window);
      const auto count = static_cast<std::uint64_t>(std::clamp<std::int64_t>(fair, 1, wanted_));
      taken.count =
          taken.first < slices_.count ? static_cast<std::int64_t>(std::bit_floor(count)) : 0;
    } while (!next_.compare_exchange_weak(taken.first, taken.end()));
    return taken;
  }

  void run(std::int64_t index, const NestedPlan& variant, int slot, std::int64_t& live_rows) const {
    const SliceRule& rule = *slices_.rule;
    const auto& [inputs, outputs, plan] = variant;
    Caller& caller = context_.output<SliceCallers>(0).slots[slot];

    const std::int64_t* offset =
        &slices_.byte_offsets[index * (rule.inputs.size() + rule.outputs.size())];
    const auto next_part = [&](const Tensor& stand_in, const Buffer& whole) {
      return Tensor(stand_in.dtype(), stand_in.shape(), stand_in.strides(),
                    whole.address + *offset++);
    };

    // The two plans stand where the closure has its two keys, so the other positions agree.
    for (std::size_t input = 2; input < inputs.size(); ++input) {
      caller.inputs()[input] = next_part(inputs[input], context_.input<Buffer>(input));
    }
    for (std::size_t output = 0; output < rule.outputs.size(); ++output) {
      caller.outputs()[output].tensor =
          next_part(outputs[output].tensor,
                    context_.output<Buffer>(ClosureCall::first_output_result + output));
    }
    if (rule.is_ragged) {
      caller.outputs().back().tensor = Tensor::view(DataType::int64, {}, &live_rows);
    }

    std::byte* arenas = context_.output<Buffer>(ClosureCall::workspace_result).address;
    caller.call(context_, plan.get(), arenas + slot * closure_.arena_bytes);
  }

  const KernelContext& context_;
  const ClosurePlans& closure_;
  const SlicePlan& slices_;

  mutable std::atomic<std::int64_t> next_ = 0;

  /// How many to join.
  mutable std::atomic<std::int64_t> wanted_ = 1;
};

void run_slices(const KernelContext& context) {
  const auto& slices = context.input<SlicePlan>(1);
  const Host& host = slices.rule->settings->host;
  std::vector<Caller>& callers = context.output<SliceCallers>(0).slots;

  while (std::ssize(callers) < slices.window) {
    callers.emplace_back(*context.input<ClosurePlans>(0).variants.front().plan, host);
  }

  const SliceRun run(context);
  const auto run_next = [](const void* shared, std::int64_t /*index*/, int slot) {
    static_cast<const SliceRun*>(shared)->run_next(slot);
  };
  host.parallel_for(slices.count, slices.window, run_next, &run);
}

std::string trace_slices(const KernelContext& context) {
  const auto& slices = context.input<SlicePlan>(1);
  return fmt::format("{} x {} of {} {}, {} in flight", slices.count, slices.size, slices.extent,
                     slices.rule->kind, slices.window);
}

}  // namespace

void require_slices(std::int64_t size, int window) {
  if (size < 1 || window < 1) {
    fail<InputError>("the size of a slice and the window must be at least 1, but are {} and {}",
                     size, window);
  }
}

const Kernel choose_slices_kernel{"choose_slices", &choose_slices};
const Kernel slices_kernel{"slices", &run_slices, nullptr, &trace_slices};

}  // namespace headrace
