#include "cpu/reduce/reduce.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/data_types.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// Two of the widest vectors. More would hide more latency, but each output must fold them.
constexpr std::int64_t partial_count = 32;

/// After this many terms the partial results move to a second level, which bounds the rounding
/// error of a long sum.
constexpr std::int64_t terms_per_level = partial_count * 256;

/// So few terms are transposed first, since folding them where they lie would leave most lanes
/// idle.
constexpr std::int64_t most_transposed_terms = partial_count;

/// For the same reason, partial results are transposed once they have been folded to so few.
constexpr std::int64_t fewest_folded_lanes = 8;

/// A strip of registers goes down so many rounds that lie apart. The processor must prefetch each.
constexpr std::int64_t most_streams = 8;

/// The partial results of one group of outputs.
constexpr std::int64_t buffer_bytes = 16 << 10;
using Buffer = std::array<std::byte, buffer_bytes>;

/// Depth first, a group needs only a row for each level of the tree. With rows of 512 bytes, a sum
/// over tokens took 1.6 times as long on Zen 3, whose prefetcher runs past their ends.
constexpr std::int64_t depth_first_row_bytes = 4 << 10;
constexpr std::int64_t tree_levels = std::bit_width<std::uint64_t>(partial_count);

Function function_of(Reduction reduction) {
  switch (reduction) {
    case Reduction::product:
      return Function::multiply;
    case Reduction::maximum:
      return Function::maximum;
    case Reduction::minimum:
      return Function::minimum;
    default:
      return Function::add;
  }
}

DataType partial_type_of(Reduction reduction, DataType dtype) {
  if (reduction == Reduction::mean && is_integer(dtype)) {
    return is_signed_integer(dtype) ? DataType::int64 : DataType::uint64;
  }
  return dtype;
}

ConstTile everywhere(const std::uint64_t& bits) {
  return {reinterpret_cast<const std::byte*>(&bits), 0, 0};
}

}  // namespace

ReduceKernel::ReduceKernel(const Reduction& reduction, const Operands& operands) {
  const Layout& input = operands.input(0);
  const Shape& kept_shape = operands.output().shape;

  Shape reduced_shape = input.shape;
  for (std::size_t axis = 0; axis < input.rank(); ++axis) {
    reduced_shape[axis] = kept_shape[axis] == 1 ? input.shape[axis] : 1;
  }

  const std::array strides = {byte_strides(input, input.rank())};
  kept_ = LoopNest(kept_shape, strides);
  reduced_ = LoopNest(reduced_shape, strides);

  // No order rounds an extreme, so those take their terms as they lie.
  if (reduction == Reduction::maximum || reduction == Reduction::minimum) {
    const Layout sorted =
        permuted({input.dtype, reduced_shape, input.strides}, memory_order(input));
    reduced_ = LoopNest(sorted.shape, std::array{byte_strides(sorted, sorted.rank())});
  }
  const std::int64_t terms = reduced_.count();

  const DataType partial_type = partial_type_of(reduction, input.dtype);
  element_bytes_ = static_cast<std::int64_t>(size_of(input.dtype));
  partial_bytes_ = static_cast<std::int64_t>(size_of(partial_type));
  to_partial_ = cast_routine(input.dtype, partial_type);
  from_partial_ = cast_routine(partial_type, input.dtype);

  // A boolean orders as its byte does.
  combine_ = function_routine(function_of(reduction),
                              partial_type == DataType::boolean ? DataType::uint8 : partial_type);
  if (reduction == Reduction::mean && (terms > 0 || is_floating(partial_type))) {
    divide_ = function_routine(Function::divide, partial_type);
    is_float32_mean_ = partial_type == DataType::float32 && terms > 0;
  }

  visit_native_type(partial_type, [&]<class T>(T /*zero*/) {
    const T identity = identity_of<T>(reduction);
    const auto divisor = static_cast<T>(terms);
    std::memcpy(&identity_, &identity, sizeof(T));
    std::memcpy(&divisor_, &divisor, sizeof(T));
  });

  const bool terms_are_dense = reduced_.innermost().strides[0] == element_bytes_;
  runs_along_terms_ = terms_are_dense && terms > most_transposed_terms;
  transposes_terms_ = terms_are_dense && !runs_along_terms_;
  transpose_ = copy_routine(partial_bytes_);
  if (partial_type == input.dtype && !transposes_terms_ &&
      (runs_along_terms_ || kept_.innermost().strides[0] == element_bytes_)) {
    fold_ = simd::fold_routine(function_of(reduction), partial_type);
  }

  const std::int64_t line_outputs = cache_line_bytes / partial_bytes_;
  const std::int64_t partials = std::clamp<std::int64_t>(terms, 1, partial_count);
  group_size_ = buffer_bytes / (partials * cache_line_bytes) * line_outputs;

  goes_depth_first_ = fold_ != nullptr && !runs_along_terms_ &&
                      kept_.innermost().size > group_size_ && terms >= partial_count &&
                      terms <= terms_per_level && terms == reduced_.innermost().size;
  if (goes_depth_first_) {
    group_size_ = depth_first_row_bytes / partial_bytes_;
  }

  // Where an output's terms lie apart, each range of outputs is another pass over the input.
  const double cycles_per_term = 0.25 * static_cast<double>(divide_up(partial_bytes_, float_bytes));
  outputs_ = SharedWork(kept_.count(), 4 + cycles_per_term * static_cast<double>(terms),
                        operands.threads, runs_along_terms_ ? 1 : 4 * line_outputs);
}

void ReduceKernel::launch(const Launch& launch) const {
  const std::int64_t input_step = kept_.innermost().strides[0];

  const auto reduce_run = [&](Range run, const LoopNest::Offsets& offsets) {
    for (std::int64_t done = 0; done < run.count; done += group_size_) {
      reduce_group(std::min(group_size_, run.count - done),
                   launch.input(0) + offsets[0] + done * input_step,
                   launch.output() + (run.first + done) * element_bytes_);
    }
  };
  outputs_.within(launch.share).run([&](Range range, int /*slot*/) {
    kept_.for_each_run(range, reduce_run);
  });
}

void ReduceKernel::reduce_group(std::int64_t outputs, const std::byte* input,
                                std::byte* output) const {
  if (goes_depth_first_) {
    alignas(cache_line_bytes) std::array<std::byte, tree_levels * depth_first_row_bytes> rows;
    const Tile totals{rows.data(), partial_bytes_, depth_first_row_bytes};
    reduce_subtree(outputs, input, 0, 1, totals);
    finish(outputs, totals, input, output);
    return;
  }

  // Terms with no gaps between them pass as one long row, if their partial results have none
  // either. Other rows get whole lines, since a load must wait for a partial store that it
  // overlaps.
  const bool has_gaps = reduced_.innermost().strides[0] != outputs * element_bytes_;
  const std::int64_t row_bytes =
      next_multiple(outputs * partial_bytes_, has_gaps ? cache_line_bytes : 1);

  const auto tile_in = [&](Buffer& buffer) {
    return runs_along_terms_ ? Tile{buffer.data(), partial_count * partial_bytes_, partial_bytes_}
                             : Tile{buffer.data(), partial_bytes_, row_bytes};
  };
  alignas(cache_line_bytes) std::array<Buffer, 3> buffers;
  const Tile totals = tile_in(buffers[0]);
  const Tile later_partials = tile_in(buffers[1]);
  const Tile staged = tile_in(buffers[2]);

  const std::int64_t term_count = reduced_.count();
  const Extent whole{outputs, std::clamp<std::int64_t>(term_count, 1, partial_count)};

  const auto accumulate = [&](Range level, const Tile& partials) {
    apply(combine_, whole, everywhere(identity_), everywhere(identity_), partials);

    reduced_.for_each_run(level, [&](Range run, const LoopNest::Offsets& offsets) {
      const ConstTile all{input + offsets[0], kept_.innermost().strides[0],
                          reduced_.innermost().strides[0]};
      deal(run.first, {outputs, run.count}, all, partials, staged);
    });
  };

  const Partition levels(term_count, terms_per_level);
  accumulate(levels[0], totals);
  for (std::int64_t level = 1; level < levels.count(); ++level) {
    checkpoint();
    accumulate(levels[level], later_partials);
    combine(whole, totals, later_partials);
  }

  finish(outputs, fold_halves(whole, totals, staged.data), input, output);
}

void ReduceKernel::reduce_subtree(std::int64_t outputs, const std::byte* input, std::int64_t first,
                                  std::int64_t step, const Tile& rows) const {
  if (step < partial_count) {
    reduce_subtree(outputs, input, first, 2 * step, rows);
    reduce_subtree(outputs, input, first + step, 2 * step, rows.from(0, 1));
    fold_({{1, outputs}, rows.from(0, 1), rows.data});
    return;
  }

  const std::int64_t stride = reduced_.innermost().strides[0];
  const ConstTile terms{input + first * stride, partial_count * stride, element_bytes_};
  const Partition bands(divide_up(reduced_.innermost().size - first, partial_count), most_streams);

  for (std::int64_t band = 0; band < bands.count(); ++band) {
    fold_({{bands[band].count, outputs},
           terms.from(bands[band].first, 0),
           rows.data,
           band == 0 ? &identity_ : nullptr});
  }
}

void ReduceKernel::finish(std::int64_t outputs, const Tile& totals, const std::byte* input,
                          std::byte* output) const {
  if (divide_ != nullptr) {
    apply(divide_, {outputs, 1}, totals, everywhere(divisor_), totals);
  }
  const ConstTile results = totals.transposed();
  from_partial_({1, outputs}, &results, {output, 0, element_bytes_});

  if (is_float32_mean_) {
    mend_means(outputs, input, reinterpret_cast<float*>(output));
  }
}

void ReduceKernel::deal(std::int64_t first, Extent extent, const ConstTile& terms,
                        const Tile& partials, const Tile& staged) const {
  for (std::int64_t done = 0; done < extent.columns;) {
    const std::int64_t partial = (first + done) % partial_count;
    const std::int64_t rounds = (extent.columns - done) / partial_count;
    ConstTile next = terms.from(0, done);

    if (fold_ != nullptr && partial == 0 && rounds > 1) {
      deal_rounds(extent.rows, rounds, next, partials);
      done += rounds * partial_count;
      continue;
    }

    const Extent some{extent.rows, std::min(partial_count - partial, extent.columns - done)};
    if (partial_bytes_ != element_bytes_) {
      apply(to_partial_, some, next, next, staged);
      next = staged;
    } else if (transposes_terms_) {
      transpose_({some.columns, some.rows}, next.transposed(), staged.transposed());
      next = staged;
    }
    combine(some, partials.from(0, partial), next);
    done += some.columns;
  }
}

void ReduceKernel::deal_rounds(std::int64_t outputs, std::int64_t rounds, const ConstTile& terms,
                               const Tile& partials) const {
  const std::int64_t round_stride = partial_count * terms.column_stride;
  const auto rounds_from = [&](std::int64_t first) {
    return ConstTile{terms.data + first * round_stride, round_stride, element_bytes_};
  };

  if (runs_along_terms_) {
    fold_({{rounds, partial_count},
           rounds_from(0),
           partials.data,
           nullptr,
           outputs,
           terms.row_stride,
           partials.row_stride});
    return;
  }

  const Partition bands(rounds, most_streams);
  const bool is_one_row = terms.column_stride == partials.column_stride &&
                          terms.column_stride == outputs * element_bytes_;
  const std::int64_t joined = is_one_row ? partial_count : 1;

  for (std::int64_t band = 0; band < bands.count(); ++band) {
    fold_({{bands[band].count, joined * outputs},
           rounds_from(bands[band].first),
           partials.data,
           nullptr,
           partial_count / joined,
           terms.column_stride,
           partials.column_stride});
  }
}

Tile ReduceKernel::fold_halves(Extent extent, Tile partials, std::byte* spare) const {
  for (std::int64_t width = extent.columns; width > 1; width = divide_up(width, 2)) {
    if (runs_along_terms_ && width == fewest_folded_lanes) {
      const Tile across{spare, partial_bytes_,
                        next_multiple(extent.rows * partial_bytes_, cache_line_bytes)};
      transpose_({width, extent.rows}, partials.transposed(), across.transposed());
      partials = across;
    }
    combine({extent.rows, width / 2}, partials, partials.from(0, divide_up(width, 2)));
  }
  return partials;
}

void ReduceKernel::mend_means(std::int64_t outputs, const std::byte* input, float* means) const {
  const std::int64_t term_stride = reduced_.innermost().strides[0];

  for (std::int64_t output = 0; output < outputs; ++output) {
    const std::byte* first = input + output * kept_.innermost().strides[0];
    const float mean = means[output];

    // A level's 256 additions keep the mean of equal terms this close to them.
    const float distance = std::abs(mean - *reinterpret_cast<const float*>(first));
    if (std::isfinite(mean) && (distance == 0 || distance > std::abs(mean) * 0x1p-15F)) {
      continue;
    }

    double sum = 0;
    reduced_.for_each_run({0, reduced_.count()}, [&](Range run, const LoopNest::Offsets& offsets) {
      for (std::int64_t term = 0; term < run.count; ++term) {
        sum += *reinterpret_cast<const float*>(first + offsets[0] + term * term_stride);
      }
    });
    means[output] = static_cast<float>(sum / static_cast<double>(reduced_.count()));
  }
}

void ReduceKernel::apply(TileRoutine routine, Extent extent, ConstTile first, ConstTile second,
                         Tile result) const {
  if (result.row_stride != partial_bytes_) {
    routine(extent, std::array{first, second}.data(), result);
  } else {
    routine({extent.columns, extent.rows},
            std::array{first.transposed(), second.transposed()}.data(), result.transposed());
  }
}

void ReduceKernel::combine(Extent extent, const Tile& partials, const ConstTile& terms) const {
  apply(combine_, extent, partials, terms, partials);
}

}  // namespace headrace::cpu
