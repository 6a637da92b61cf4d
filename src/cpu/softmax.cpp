#include "cpu/softmax.h"

#include "cpu/loop_nest.h"
#include "cpu/simd/routines.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {
namespace {

/// One cache line across.
constexpr std::int64_t band_width = cache_line_bytes / float_bytes;

}  // namespace

SoftmaxKernel::SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands)
    : routine_(parameters.logarithmic ? simd::row_routines().log_softmax
                                      : simd::row_routines().softmax),
      copy_(copy_routine(float_bytes)) {
  const Shape& shape = operands.input(0).shape;
  const std::size_t axis = resolve_axis(parameters.axis, shape.size());
  const std::int64_t before = element_count(axes_between(shape, 0, axis));
  const std::int64_t after = element_count(axes_between(shape, axis + 1, shape.size()));

  length_ = shape[axis];
  bands_ = Partition(after, std::min(after, band_width));
  work_ = SharedWork(length_ == 0 ? 0 : before * bands_.count(),
                     static_cast<double>(bands_.piece_size() * (length_ + 50)), operands.threads);
}

std::size_t SoftmaxKernel::workspace_bytes() const {
  return bands_.total() > 1 ? work_.threads() * band_width * length_ * float_bytes : 0;
}

void SoftmaxKernel::launch(const Launch& launch) const {
  work_.run([&](Range range, int slot) {
    if (bands_.total() == 1) {
      run_rows(launch, range);
      return;
    }
    for (std::int64_t band = range.first; band < range.end(); ++band) {
      run_band(launch, band, slot);
    }
  });
}

void SoftmaxKernel::run_rows(const Launch& launch, Range rows) const {
  const ConstTile input{launch.input(0), length_ * float_bytes, float_bytes};
  const Tile output = float_tile(launch.output<float>(), length_);
  routine_({rows.count, length_}, input.from(rows.first, 0), output.from(rows.first, 0));
}

void SoftmaxKernel::run_band(const Launch& launch, std::int64_t band, int slot) const {
  const Range positions = bands_[band % bands_.count()];
  const std::int64_t stride = bands_.total() * float_bytes;
  const std::int64_t offset =
      band / bands_.count() * length_ * stride + positions.first * float_bytes;

  const ConstTile input{launch.input(0) + offset, stride, float_bytes};
  const Tile output{launch.output() + offset, stride, float_bytes};
  const Tile rows =
      float_tile(reinterpret_cast<float*>(launch.workspace) + slot * band_width * length_, length_);

  copy_({positions.count, length_}, input.transposed(), rows);
  routine_({positions.count, length_}, rows, rows);
  copy_({length_, positions.count}, rows.transposed(), output);
}

}  // namespace headrace::cpu
