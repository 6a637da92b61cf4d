#include "cpu/movement/ragged_rows.h"

#include <algorithm>

#include "base/data_types.h"
#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

/// At 10 bytes a cycle, as for other copies.
SharedWork share_samples(const Operands& operands) {
  const Layout& output = operands.output();
  const auto bytes = static_cast<double>(output.byte_count());
  const std::int64_t samples = bytes == 0 ? 0 : output.shape[0];
  return {samples, 0.1 * bytes / static_cast<double>(std::max<std::int64_t>(samples, 1)),
          operands.threads};
}

}  // namespace

FindRowsKernel::FindRowsKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : extent_{operands.input(0).shape[0], operands.input(0).shape[1]},
      strides_(byte_strides(operands.input(0), 2)) {}

void FindRowsKernel::launch(const Launch& launch) const {
  const ConstTile live{launch.input(0), strides_[0], strides_[1]};
  std::int64_t first_row = 0;

  for (std::int64_t sample = 0; sample < extent_.rows; ++sample) {
    auto* entry = launch.output<std::int64_t>() + sample * (RaggedRows::header + extent_.columns);

    std::int64_t count = 0;
    for (std::int64_t token = 0; token < extent_.columns; ++token) {
      entry[RaggedRows::header + count] = token;
      count += live.at<std::uint8_t>(sample, token) != 0 ? 1 : 0;
    }

    entry[0] = first_row;
    entry[1] = count;
    first_row += count;
  }
}

PackRowsKernel::PackRowsKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : tokens_(operands.input(0).shape[1]),
      columns_(operands.input(0).shape[2]),
      element_bytes_(static_cast<std::int64_t>(size_of(operands.input(0).dtype))),
      strides_(byte_strides(operands.input(0), 3)),
      copy_(copy_routine(element_bytes_)),
      samples_(share_samples(operands)) {}

void PackRowsKernel::launch(const Launch& launch) const {
  const RaggedRows rows(launch.input(1), tokens_);
  const Tile packed{launch.output(), columns_ * element_bytes_, element_bytes_};

  samples_.run([&](Range samples, int /*slot*/) {
    for (std::int64_t index = samples.first; index < samples.end(); ++index) {
      const RaggedSample sample = rows[index];
      const ConstTile source{launch.input(0) + index * strides_[0], strides_[1], strides_[2]};

      sample.for_each_run({0, sample.rows.count}, [&](Range run, std::int64_t position) {
        copy_({run.count, columns_}, source.from(position, 0),
              packed.from(sample.rows.first + run.first, 0));
      });
    }
  });
}

UnpackRowsKernel::UnpackRowsKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : tokens_(operands.input(0).shape[1]),
      row_bytes_(operands.input(0).shape[2] *
                 static_cast<std::int64_t>(size_of(operands.input(0).dtype))),
      samples_(share_samples(operands)) {}

void UnpackRowsKernel::launch(const Launch& launch) const {
  const RaggedRows rows(launch.input(1), tokens_);

  samples_.run([&](Range samples, int /*slot*/) {
    for (std::int64_t index = samples.first; index < samples.end(); ++index) {
      const RaggedSample sample = rows[index];
      const std::byte* packed = launch.input(0) + sample.rows.first * row_bytes_;
      std::byte* start = launch.output() + index * tokens_ * row_bytes_;
      std::byte* next = start;

      sample.for_each_run({0, sample.rows.count}, [&](Range run, std::int64_t position) {
        std::byte* place = start + position * row_bytes_;
        std::fill(next, place, std::byte{0});
        next = std::copy_n(packed + run.first * row_bytes_, run.count * row_bytes_, place);
      });
      std::fill(next, start + tokens_ * row_bytes_, std::byte{0});
    }
  });
}

}  // namespace headrace::cpu
