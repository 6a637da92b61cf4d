#include "cpu/attention/linear_attention.h"

#include <algorithm>

#include "base/checkpoint.h"

namespace headrace::cpu {

LinearAttentionKernel::LinearAttentionKernel(const LinearAttentionParameters& parameters,
                                             const Operands& operands)
    : corrects_(parameters.corrects),
      updater_(simd::state_updater()),
      tokens_(operands.input(query).shape[1]),
      query_heads_(operands.input(query).shape[2]),
      key_heads_(operands.input(key).shape[2]),
      state_heads_(operands.input(value).shape[2]),
      result_heads_(operands.output().shape[2]),
      depth_(operands.input(query).shape[3]),
      width_(operands.input(value).shape[3]),
      decay_strides_(operands.input(decay).strides),
      rate_strides_(operands.input(rate).strides),
      bands_(width_, updater_.band_columns) {
  // A pass over a row of a band takes about four cycles, and two more passes copy the state.
  const std::int64_t passes = result_heads_ / state_heads_ + (corrects_ ? 1 : 0);
  const double cycles = 4 * static_cast<double>(depth_) * static_cast<double>(tokens_ * passes + 4);
  work_ = SharedWork(operands.output().shape[0] * state_heads_ * bands_.count(), cycles,
                     operands.threads);
}

void LinearAttentionKernel::launch(const Launch& launch) const {
  work_.run([&](Range tasks, int slot) {
    float* band = reinterpret_cast<float*>(launch.workspace) + slot * band_floats();
    for (std::int64_t task = tasks.first; task < tasks.end(); ++task) {
      run_band(launch, task / bands_.count(), bands_[task % bands_.count()], band);
    }
  });
}

void LinearAttentionKernel::run_band(const Launch& launch, std::int64_t state_index, Range columns,
                                     float* band) const {
  const std::int64_t sample = state_index / state_heads_;
  const std::int64_t head = state_index % state_heads_;
  const std::int64_t group = result_heads_ / state_heads_;
  const std::int64_t query_head = head * group / (result_heads_ / query_heads_);
  const std::int64_t key_head = head / (state_heads_ / key_heads_);

  const auto offset_in_states = [&](std::int64_t index, std::int64_t row) {
    return (index * depth_ + row) * width_ + columns.first;
  };
  const auto save = [&](float* states, std::int64_t index) {
    for (std::int64_t row = 0; row < depth_; ++row) {
      std::copy_n(band + row * updater_.band_columns, columns.count,
                  states + offset_in_states(index, row));
    }
  };

  for (std::int64_t row = 0; row < depth_; ++row) {
    float* start = band + row * updater_.band_columns;
    std::copy_n(launch.input<float>(state) + offset_in_states(state_index, row), columns.count,
                start);
    std::fill(start + columns.count, start + updater_.band_columns, 0.0F);
  }

  Pacer pacer;
  for (std::int64_t token = 0; token < tokens_; ++token) {
    pacer.advance(band_floats() * group);
    const std::int64_t step = sample * tokens_ + token;
    const auto strided = [&](Input input, const Strides& strides) {
      return launch.input<float>(input) + sample * strides[0] + token * strides[1] +
             head * strides[2];
    };

    updater_.update({
        .depth = depth_,
        .columns = columns.count,
        .band = band,
        .key = launch.input<float>(key) + (step * key_heads_ + key_head) * depth_,
        .value = launch.input<float>(value) + (step * state_heads_ + head) * width_ + columns.first,
        .decay = strided(decay, decay_strides_),
        .decay_stride = decay_strides_[3],
        .rate = corrects_ ? strided(rate, rate_strides_) : nullptr,
        .queries = launch.input<float>(query) + (step * query_heads_ + query_head) * depth_,
        .query_count = group,
        .results =
            launch.output<float>() + (step * result_heads_ + head * group) * width_ + columns.first,
        .result_stride = width_,
    });

    if (launch.outputs.size() > 2) {
      save(launch.output<float>(2), step * state_heads_ + head);
    }
  }
  save(launch.output<float>(1), state_index);
}

}  // namespace headrace::cpu
