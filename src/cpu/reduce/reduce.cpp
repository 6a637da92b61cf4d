#include "cpu/reduce/reduce.h"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/data_types.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// Four of the widest vectors.
constexpr std::int64_t partial_count = 64;

/// After this many terms the partial results move to a second level, which bounds the rounding
/// error of a long sum.
constexpr std::int64_t terms_per_level = partial_count * 256;

/// So few terms are transposed first, since folding them where they lie would leave most lanes
/// idle.
constexpr std::int64_t most_transposed_terms = partial_count;

/// The partial results of one group of outputs.
constexpr std::int64_t buffer_bytes = 16 << 10;
using Buffer = std::array<std::byte, buffer_bytes>;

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
  if (terms_are_dense && !runs_along_terms_) {
    transpose_ = copy_routine(element_bytes_);
  }

  // Where an output's terms lie apart, each range of outputs is another pass over the input.
  outputs_ = SharedWork(kept_.count(), 4 + 0.25 * static_cast<double>(terms), operands.threads,
                        runs_along_terms_ ? 1 : group_size());
}

std::int64_t ReduceKernel::group_size() const {
  return buffer_bytes / (partial_count * partial_bytes_);
}

void ReduceKernel::launch(const Launch& launch) const {
  const std::int64_t input_step = kept_.innermost().strides[0];

  const auto reduce_run = [&](Range run, const LoopNest::Offsets& offsets) {
    for (std::int64_t done = 0; done < run.count; done += group_size()) {
      reduce_group(std::min(group_size(), run.count - done),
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

      for (std::int64_t done = 0; done < run.count;) {
        const std::int64_t partial = (run.first + done) % partial_count;
        const Extent extent{outputs, std::min(partial_count - partial, run.count - done)};

        ConstTile terms = all.from(0, done);
        if (partial_bytes_ != element_bytes_) {
          apply(to_partial_, extent, terms, terms, staged);
          terms = staged;
        } else if (transpose_ != nullptr) {
          transpose_({extent.columns, extent.rows}, terms.transposed(), staged.transposed());
          terms = staged;
        }
        combine(extent, partials.from(0, partial), terms);
        done += extent.columns;
      }
    });
  };

  const Partition levels(term_count, terms_per_level);
  accumulate(levels[0], totals);
  for (std::int64_t level = 1; level < levels.count(); ++level) {
    checkpoint();
    accumulate(levels[level], later_partials);
    combine(whole, totals, later_partials);
  }

  for (std::int64_t width = whole.columns; width > 1; width = divide_up(width, 2)) {
    combine({outputs, width / 2}, totals, totals.from(0, divide_up(width, 2)));
  }

  if (divide_ != nullptr) {
    apply(divide_, {outputs, 1}, totals, everywhere(divisor_), totals);
  }
  const ConstTile results = totals.transposed();
  from_partial_({1, outputs}, &results, {output, 0, element_bytes_});

  if (is_float32_mean_) {
    mend_means(outputs, input, reinterpret_cast<float*>(output));
  }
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
  if (runs_along_terms_) {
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
