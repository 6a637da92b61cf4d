#include "cpu/attention/live_tokens.h"

#include <cstring>

namespace headrace::cpu {
namespace {

constexpr std::int64_t queries_between_checkpoints = 64;

/// The scores' shape, with a 1 for each axis of heads or queries along which no operand varies.
Shape distinct_scores(std::span<const Layout* const> operands, std::size_t rank,
                      const Shape& tokens) {
  Shape shape;
  shape.resize(rank, 1);

  for (const Layout* operand : operands) {
    const std::size_t first = rank - operand->rank();
    for (std::size_t axis = 0; axis < operand->rank(); ++axis) {
      if (operand->shape[axis] != 1 && operand->strides[axis] != 0) {
        shape[first + axis] = operand->shape[axis];
      }
    }
  }

  shape[0] = tokens[0];
  shape.back() = tokens[1];
  return shape;
}

/// NaN is passed over. Several running maxima let the compiler use vectors.
float highest_of(std::span<const float> numbers) {
  constexpr std::size_t lanes = 8;
  std::array<float, lanes> highest;
  highest.fill(-std::numeric_limits<float>::infinity());

  std::size_t first = 0;
  for (; first + lanes <= numbers.size(); first += lanes) {
    for (std::size_t lane = 0; lane < lanes; ++lane) {
      highest[lane] = std::max(highest[lane], numbers[first + lane]);
    }
  }
  for (const float number : numbers.subspan(first)) {
    highest[0] = std::max(highest[0], number);
  }
  return std::ranges::max(highest);
}

bool has_flag(std::span<const std::uint8_t> flags, bool flag) {
  return std::memchr(flags.data(), flag ? 1 : 0, flags.size()) != nullptr;
}

}  // namespace

struct LiveTokensKernel::Sample {
  const Launch& launch;
  std::int64_t index;
  std::span<std::uint8_t> is_live;

  /// Scratch: a row of scores, and whether each token's query has been looked at.
  std::span<float> scores;
  std::span<std::uint8_t> is_followed;
};

LiveTokensKernel::LiveTokensKernel(const LiveTokensParameters& parameters, const Operands& operands)
    : tokens_(operands.output().shape[1]),
      seed_strides_(byte_strides(operands.input(0), 2)),
      is_absolute_(parameters.is_absolute),
      fills_empty_samples_(parameters.fills_empty_samples) {
  if (operands.output().element_count() == 0) {
    return;
  }

  Range inputs{0, 1};
  double rows = 1;

  for (const LiveTokensParameters::Mask& mask : parameters.masks) {
    inputs = {inputs.end(), mask.scores.input_count - 1};
    const auto layouts = operands.inputs.subspan(inputs.first, inputs.count);
    const Shape shape = distinct_scores(layouts, mask.rank, operands.output().shape);

    masks_.push_back({TileProgram(mask.scores, layouts, shape, TileProgram::Parts::blocks), inputs,
                      element_count(axes_between(shape, 1, mask.rank - 2)), shape[mask.rank - 2],
                      mask.queries_are_tokens});
    rows += static_cast<double>(masks_.back().heads * masks_.back().queries);
  }

  work_ =
      SharedWork(operands.output().shape[0], rows * static_cast<double>(tokens_), operands.threads);
}

std::int64_t LiveTokensKernel::slot_bytes() const {
  return next_multiple(tokens_ * (float_bytes + 1), cache_line_bytes);
}

void LiveTokensKernel::launch(const Launch& launch) const {
  const auto count = static_cast<std::size_t>(tokens_);

  work_.run([&](Range samples, int slot) {
    auto* scores = reinterpret_cast<float*>(launch.workspace + slot * slot_bytes());
    auto* is_followed = reinterpret_cast<std::uint8_t*>(scores + count);

    for (std::int64_t index = samples.first; index < samples.end(); ++index) {
      decide({launch,
              index,
              {launch.output<std::uint8_t>() + index * tokens_, count},
              {scores, count},
              {is_followed, count}});
    }
  });
}

void LiveTokensKernel::decide(const Sample& sample) const {
  const auto* seeds = sample.launch.input<std::uint8_t>(0) + sample.index * seed_strides_[0];
  for (std::int64_t token = 0; token < tokens_; ++token) {
    sample.is_live[token] = seeds[token * seed_strides_[1]];
  }

  for (const Mask& mask : masks_) {
    for (std::int64_t query = 0;
         !mask.queries_are_tokens && query < mask.queries && has_flag(sample.is_live, false);
         ++query) {
      add_visible_keys(sample, mask, query);
    }
  }

  if (has_flag(sample.is_live, true)) {
    follow_live_queries(sample);
  } else if (fills_empty_samples_) {
    std::ranges::fill(sample.is_live, 1);
  }
}

void LiveTokensKernel::follow_live_queries(const Sample& sample) const {
  std::ranges::fill(sample.is_followed, 0);
  std::int64_t followed = 0;

  // A query may bring earlier tokens to life, so this goes round until a whole turn finds none.
  for (std::int64_t token = 0, idle = 0; idle < tokens_; token = (token + 1) % tokens_, ++idle) {
    if (sample.is_live[token] == 0 || sample.is_followed[token] != 0) {
      continue;
    }
    if (!has_flag(sample.is_live, false)) {
      return;
    }

    for (const Mask& mask : masks_) {
      if (mask.queries_are_tokens && (mask.queries > 1 || followed == 0)) {
        add_visible_keys(sample, mask, mask.queries > 1 ? token : 0);
      }
    }
    sample.is_followed[token] = 1;
    ++followed;
    idle = 0;
  }
}

void LiveTokensKernel::add_visible_keys(const Sample& sample, const Mask& mask,
                                        std::int64_t query) const {
  const auto operands = sample.launch.inputs.subspan(mask.inputs.first, mask.inputs.count);
  const std::span<float> scores = sample.scores;
  std::uint8_t* is_live = sample.is_live.data();

  if (query % queries_between_checkpoints == queries_between_checkpoints - 1) {
    checkpoint();
  }

  for (std::int64_t head = 0; head < mask.heads; ++head) {
    const std::int64_t row = (sample.index * mask.heads + head) * mask.queries + query;
    std::ranges::fill(scores, 0.0F);
    mask.program.run_block({row, 1}, {0, tokens_}, operands, float_tile(scores.data(), tokens_));

    // Far below zero this is the highest itself, so keys that are all masked alike all stay.
    const float lowest_visible = (is_absolute_ ? 0 : highest_of(scores)) - hiding_distance;
    for (std::size_t key = 0; key < scores.size(); ++key) {
      is_live[key] |= scores[key] < lowest_visible ? 0 : 1;
    }
  }
}

}  // namespace headrace::cpu
