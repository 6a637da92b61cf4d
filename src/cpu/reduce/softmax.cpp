#include "cpu/reduce/softmax.h"

#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// A band stays in the first-level cache, unless it must be transposed and a line across is more.
constexpr std::int64_t band_floats = 2048;

}  // namespace

SoftmaxKernel::SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands)
    : copy_(copy_routine(float_bytes)) {
  const Shape& shape = operands.input(0).shape;
  const std::size_t axis = resolve_axis(parameters.axis, shape.size());
  const std::int64_t before = element_count(axes_between(shape, 0, axis));
  const std::int64_t after = element_count(axes_between(shape, axis + 1, shape.size()));

  length_ = shape[axis];
  is_short_ = length_ <= simd::longest_softmax_column;

  const simd::RowRoutines& routines = simd::row_routines();
  const auto [of_rows, of_columns] =
      parameters.logarithmic ? routines.log_softmax : routines.softmax;
  routine_ = is_short_ ? of_columns : of_rows;

  const bool is_last_axis = after == 1;
  const std::int64_t matrices = is_last_axis ? 1 : before;
  const std::int64_t positions = is_last_axis ? before : after;
  position_stride_ = (is_last_axis ? length_ : 1) * float_bytes;
  term_stride_ = after * float_bytes;

  const std::int64_t band_rows =
      next_multiple(band_floats / (length_ + 1) + 1, is_last_axis && !is_short_ ? 1 : line_floats);
  bands_ = Partition(positions, std::min(positions, band_rows));
  work_ = SharedWork(length_ == 0 ? 0 : matrices * bands_.count(),
                     static_cast<double>(bands_.piece_size() * (length_ + (is_short_ ? 2 : 30))),
                     operands.threads);
}

std::int64_t SoftmaxKernel::slot_floats() const {
  const bool lies_right = (is_short_ ? position_stride_ : term_stride_) == float_bytes;
  return lies_right ? 0 : whole_lines(bands_.piece_size() * length_);
}

std::size_t SoftmaxKernel::workspace_bytes() const {
  return work_.threads() * slot_floats() * float_bytes;
}

void SoftmaxKernel::launch(const Launch& launch) const {
  work_.run([&](Range bands, int slot) {
    for (std::int64_t band = bands.first; band < bands.end(); ++band) {
      run_band(launch, band, slot);
    }
  });
}

void SoftmaxKernel::run_band(const Launch& launch, std::int64_t band, int slot) const {
  const Range positions = bands_[band % bands_.count()];
  const std::int64_t offset =
      band / bands_.count() * length_ * term_stride_ + positions.first * position_stride_;

  Extent extent{positions.count, length_};
  ConstTile input{launch.input(0) + offset, position_stride_, term_stride_};
  Tile output{launch.output() + offset, position_stride_, term_stride_};
  if (is_short_) {
    extent = {length_, positions.count};
    input = input.transposed();
    output = output.transposed();
  }

  if (slot_floats() == 0) {
    routine_(extent, input, output);
    return;
  }

  const Tile dense =
      float_tile(reinterpret_cast<float*>(launch.workspace) + slot * slot_floats(), extent.columns);
  copy_(extent, input, dense);
  routine_(extent, dense, dense);
  copy_({extent.columns, extent.rows}, dense.transposed(), output.transposed());
}

}  // namespace headrace::cpu
