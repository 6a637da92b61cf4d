#include "cpu/conv/pack_filters.h"

#include <array>

#include "cpu/gemm/microkernels/subnormals.h"
#include "cpu/tiles/loop_nest.h"
#include "cpu/tiles/tile_routines.h"

namespace headrace::cpu {
namespace {

enum Axis : std::uint8_t { group_axis, filter_axis, channel_axis, first_tap_axis };

constexpr std::int64_t block_side = simd::most_panel_columns;

bool is_joined(const Shape& shape, DataType dtype) {
  return PackFiltersKernel::joins_groups(shape[group_axis],
                                         {shape[channel_axis], shape[filter_axis]}, dtype);
}

std::int64_t taps_of(const Shape& shape) {
  return element_count(axes_between(shape, first_tap_axis, shape.size()));
}

Panels panels_of(const Shape& shape, DataType dtype) {
  return {taps_of(shape) * shape[channel_axis],
          shape[filter_axis] * (is_joined(shape, dtype) ? shape[group_axis] : 1),
          simd::micro_kernel_for(dtype)};
}

std::optional<WinogradFilters> winograd_of(const Shape& shape, DataType dtype,
                                           const FilterPacking& parameters) {
  const WinogradFilters filters(shape[channel_axis], shape[filter_axis], dtype);
  const bool suits = parameters.has_unit_steps && shape[group_axis] == 1 &&
                     axes_between(shape, first_tap_axis, shape.size()) == Shape{3, 3};
  return suits && filters.stores_terms() ? std::optional(filters) : std::nullopt;
}

}  // namespace

bool PackFiltersKernel::joins_groups(std::int64_t groups, const simd::Group& group,
                                     DataType dtype) {
  return dtype == DataType::float32 && (groups > 1 || group.filters == 1) &&
         group.fits(simd::micro_kernel().lanes);
}

Layout PackFiltersKernel::stored_layout(const Layout& dense, const FilterPacking& parameters) {
  const Panels panels = panels_of(dense.shape, dense.dtype);
  const std::optional winograd = winograd_of(dense.shape, dense.dtype, parameters);
  const std::int64_t bytes = panels.byte_count() + (winograd ? winograd->terms.byte_count() : 0);
  const std::int64_t elements = bytes / word_bytes * elements_per_word(dense.dtype);
  const std::int64_t columns = panels.depth() == 0 ? 0 : divide_up(elements, panels.depth());

  return Layout::dense(
      dense.dtype,
      {is_joined(dense.shape, dense.dtype) ? 1 : dense.shape[group_axis], panels.depth(), columns});
}

PackFiltersKernel::PackFiltersKernel(const FilterPacking& parameters, const Operands& operands)
    : holds_weights_(parameters.holds_weights),
      joins_groups_(is_joined(operands.input(0).shape, operands.output().dtype)),
      channels_(operands.input(0).shape[channel_axis]),
      taps_(taps_of(operands.input(0).shape)),
      panels_(panels_of(operands.input(0).shape, operands.output().dtype)),
      winograd_(winograd_of(operands.input(0).shape, operands.output().dtype, parameters)),
      copy_(copy_routine(float_bytes)),
      work_(operands.output().shape[0] * panels_.count(),
            0.5 * static_cast<double>(panels_.depth() * panels_.width(0)), operands.threads) {}

std::int64_t PackFiltersKernel::slot_floats() const {
  return panels_.micro_kernel().rounding == nullptr ? 0 : panels_.depth() * panels_.width(0);
}

void PackFiltersKernel::launch(const Launch& launch) const {
  work_.run([&](Range items, int slot) {
    for (std::int64_t item = items.first; item < items.end(); ++item) {
      const std::int64_t matrix = item / panels_.count();
      pack_panel(launch.input<float>(0) + matrix * panels_.columns().total() * panels_.depth(),
                 item % panels_.count(), launch.output() + matrix * panels_.byte_count(),
                 reinterpret_cast<float*>(launch.workspace) + slot * slot_floats());
    }
  });
}

void PackFiltersKernel::pack_panel(const float* filters, std::int64_t panel, std::byte* matrix,
                                   float* scratch) const {
  const std::int64_t first_column = panels_.columns()[panel].first;
  const std::int64_t width = panels_.width(panel);
  const auto floats_at = [&](std::int64_t offset) {
    return reinterpret_cast<float*>(matrix + offset);
  };

  if (joins_groups_) {
    reorder(filters, panel, floats_at(first_column * float_bytes),
            next_multiple(panels_.columns().total(), panels_.micro_kernel().lanes));
  } else if (panels_.micro_kernel().rounding == nullptr) {
    reorder(filters, panel, floats_at(panels_.byte_offset(panel)), width);
  } else {
    reorder(filters, panel, scratch, width);
    panels_.pack(panel, float_tile(scratch, width).from(0, -first_column), matrix);
  }

  if (winograd_) {
    winograd_->transform(panel, matrix,
                         floats_at(panels_.byte_count() + winograd_->terms.byte_offset(panel)));
  }
}

void PackFiltersKernel::reorder(const float* filters, std::int64_t panel, float* target,
                                std::int64_t stride) const {
  const Range columns = panels_.columns()[panel];
  const std::int64_t depth = panels_.depth();
  const std::int64_t width = panels_.width(panel);
  const ConstTile transposed{reinterpret_cast<const std::byte*>(filters + columns.first * depth),
                             float_bytes, depth * float_bytes};

  if (taps_ == 1 && columns.count == width) {
    copy_({depth, width}, transposed, float_tile(target, stride));
  } else {
    place_taps(transposed, panel, float_tile(target, stride));
  }

  if (holds_weights_) {
    simd::flush_negligible_weights({depth, width}, float_tile(target, stride));
  }
}

void PackFiltersKernel::place_taps(const ConstTile& transposed, std::int64_t panel,
                                   const Tile& target) const {
  const std::int64_t filters = panels_.columns()[panel].count;
  const std::int64_t depth = panels_.depth();
  const std::int64_t width = panels_.width(panel);

  // A block is transposed with vectors, and then its rows go from the order [channel, tap] to their
  // places. The columns past the last filter stay zero.
  alignas(cache_line_bytes) std::array<float, block_side * block_side> block{};
  std::int64_t channel = 0;
  std::int64_t tap = 0;

  for (std::int64_t first = 0; first < depth; first += block_side) {
    const std::int64_t rows = std::min(block_side, depth - first);
    copy_({rows, filters}, transposed.from(first, 0), float_tile(block.data(), width));

    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(block.data() + row * width, width, target.row<float>(tap * channels_ + channel));
      if (++tap == taps_) {
        tap = 0;
        ++channel;
      }
    }
  }
}

}  // namespace headrace::cpu
