#pragma once

#include <algorithm>
#include <array>

#include "cpu/gemm/epilogue.h"
#include "cpu/gemm/tasks.h"

namespace headrace::cpu {

/// Some of the depth of a block's rows, as a kernel finds them.
struct GemmRows {
  LeftRows rows;

  /// What the next block's rows will come from.
  simd::Prefetch upcoming{};
};

/// What one thread multiplies at a time: some rows, by some of a matrix's panels.
struct GemmBlock {
  enum class Prefetching : std::uint8_t {
    /// Both operands are in the cache.
    nothing,

    /// Each panel during the one before.
    weights,

    /// The weights are in the cache, and the next block's rows are not.
    rows,
  };

  std::int64_t rows;
  Range panels;

  /// Both begin with the block's first row and the matrix's first column.
  Tile result;
  simd::PostOps post_ops{};

  /// Whether the product is added to what the result holds.
  bool accumulates = false;

  /// Of the format's `scratch_bytes`.
  std::byte* scratch = nullptr;

  Prefetching prefetching = Prefetching::nothing;

  /// The weights that follow the last panel.
  simd::Prefetch next_weights{};

  /// As in `PanelProduct`.
  std::optional<std::int64_t> result_lead{};

  /// Unless null, the rest of this epilogue follows each strip of each panel.
  const Epilogue* epilogue = nullptr;
  const Launch* launch = nullptr;
};

/// The loops around a micro-kernel for one block, in any number format (see formats/format.h). It
/// takes the depth a pass at a time, and within that a panel at a time. docs/cpu.md has the
/// reasons.
///
/// `Gemm` cuts a whole product into blocks. A kernel for which products are one step among others,
/// such as attention, makes its own.
template <class Format>
class MacroKernel {
 public:
  using Right = typename Format::Right;

  explicit MacroKernel(const Format& format) : format_(format), blocking_(format.blocking()) {}

  const Format& format() const { return format_; }

  const GemmBlocking& blocking() const { return blocking_; }

  Range all_panels() const { return {0, blocking_.panels.count()}; }

  /// The most of `size_for(extent)` over the extents that `find_rows` is asked for, in blocks of up
  /// to so many rows.
  template <class SizeFor>
  std::int64_t most_for_left(std::int64_t rows, const SizeFor& size_for) const {
    const Partition& passes = blocking_.passes;
    return std::max(size_for(Extent{rows, passes.piece_size()}),
                    size_for(Extent{std::min(rows, blocking_.most_gemv_rows), passes.total()}));
  }

  std::int64_t scratch_bytes(std::int64_t rows) const {
    const auto bytes_for = [&](Extent left) { return format_.scratch_bytes(left); };
    return next_multiple(most_for_left(rows, bytes_for), cache_line_bytes);
  }

  /// Whether so many rows take their weights in the order that those are stored.
  bool is_gemv(std::int64_t rows) const { return rows <= blocking_.most_gemv_rows; }

  /// `find_rows(depth)` gives `GemmRows` for that range of the depth.
  template <class FindRows>
  [[gnu::always_inline]] void multiply(const GemmBlock& block, const Right& right,
                                       const FindRows& find_rows) const {
    const auto pack = [&](const GemmRows& found, Range depth) {
      return format_.pack_left({block.rows, depth.count}, found.rows, right, block.scratch);
    };

    if (block.prefetching != GemmBlock::Prefetching::nothing && is_gemv(block.rows)) {
      const Range depth{0, blocking_.passes.total()};
      multiply_as_gemv(block, right, pack(find_rows(depth), depth));
      return;
    }

    for (std::int64_t pass = 0; pass < pass_count(); ++pass) {
      if (pass > 0) {
        checkpoint();
      }

      const Range depth = blocking_.passes[pass];
      const GemmRows found = find_rows(depth);
      const auto left = pack(found, depth);

      for (std::int64_t panel = block.panels.first; panel < block.panels.end(); ++panel) {
        multiply_panel(block, right, panel, depth, left,
                       next_after(block, right, panel, pass, found.upcoming));
      }
    }
  }

  /// For float32 rows that begin `stride` floats apart.
  [[gnu::always_inline]] void multiply(const GemmBlock& block, const Right& right,
                                       const float* rows, std::int64_t stride) const {
    multiply(block, right,
             [&](Range depth) { return GemmRows{LeftRows::of(rows + depth.first, stride)}; });
  }

  /// The same for some steps of one pass, which are added to the result only if the block says so.
  /// Of all prefetching, it does only that of `next_weights`.
  void multiply_steps(const GemmBlock& block, const Right& right, const float* rows,
                      std::int64_t stride, Range depth) const {
    const auto left = format_.pack_left(
        {block.rows, depth.count}, LeftRows::of(rows + depth.first, stride), right, block.scratch);

    for (std::int64_t panel = block.panels.first; panel < block.panels.end(); ++panel) {
      simd::PanelProduct product =
          product_of(block, {0, block.rows}, blocking_.panels[panel], depth, block.next_weights);
      product.accumulates = block.accumulates;
      format_.multiply(left, 0, 0,
                       format_.open_panel(right, panel, depth, block.rows, block.scratch), product);
    }
  }

  /// The weights that a block takes after a pass of a panel.
  [[gnu::always_inline]] simd::Prefetch weights_after(const GemmBlock& block, const Right& right,
                                                      std::int64_t panel, std::int64_t pass) const {
    if (panel + 1 < block.panels.end()) {
      return format_.memory_of(right, panel + 1, blocking_.passes[pass]);
    }
    return pass + 1 < pass_count()
               ? format_.memory_of(right, block.panels.first, blocking_.passes[pass + 1])
               : block.next_weights;
  }

 private:
  /// A depth of zero still takes one, which writes zeros.
  std::int64_t pass_count() const { return std::max<std::int64_t>(blocking_.passes.count(), 1); }

  /// The product of some of a block's rows with a panel.
  [[gnu::always_inline]] simd::PanelProduct product_of(const GemmBlock& block, Range rows,
                                                       Range columns, Range depth,
                                                       simd::Prefetch upcoming) const {
    simd::PostOps post_ops = block.post_ops.from(rows.first, columns.first);
    post_ops.list =
        depth.end() == blocking_.passes.total() ? post_ops.list : post_ops.list.first(0);

    // With a member left out, GCC clears the whole first, which takes as long as a small product.
    return {.extent = {rows.count, columns.count},
            .depth = depth.count,
            .left = {},
            .panel = nullptr,
            .result = block.result.from(rows.first, columns.first),
            .accumulates = block.accumulates || depth.first > 0,
            .post_ops = post_ops,
            .upcoming = upcoming,
            .result_lead = block.result_lead,
            .terms = nullptr};
  }

  /// What to prefetch during a pass of a panel.
  [[gnu::always_inline]] simd::Prefetch next_after(const GemmBlock& block, const Right& right,
                                                   std::int64_t panel, std::int64_t pass,
                                                   simd::Prefetch next_rows) const {
    if (block.prefetching == GemmBlock::Prefetching::nothing) {
      return {};
    }
    if (block.prefetching == GemmBlock::Prefetching::rows) {
      const std::int64_t share = next_rows.bytes / block.panels.count;
      return {next_rows.start + (panel - block.panels.first) * share, share};
    }
    return weights_after(block, right, panel, pass);
  }

  template <class Left>
  void multiply_as_gemv(const GemmBlock& block, const Right& right, const Left& left) const {
    // Reading 400 MB on a Zen 5 core, this distance gave 33 GB/s, 2 KiB gave 31, and none 29.
    constexpr std::int64_t prefetch_distance_bytes = 8 << 10;

    for (std::int64_t panel = block.panels.first; panel < block.panels.end(); ++panel) {
      for (std::int64_t pass = 0; pass < pass_count(); ++pass) {
        const Range depth = blocking_.passes[pass];
        const simd::Prefetch weights = format_.memory_of(right, panel, depth);

        simd::PanelProduct product =
            product_of(block, {0, block.rows}, blocking_.panels[panel], depth,
                       {weights.start + prefetch_distance_bytes, weights.bytes});
        format_.multiply(left, 0, depth.first,
                         format_.open_panel(right, panel, depth, block.rows, block.scratch),
                         product);
      }
    }
  }

  template <class Left>
  [[gnu::always_inline]] void multiply_panel(const GemmBlock& block, const Right& right,
                                             std::int64_t panel, Range depth, const Left& left,
                                             simd::Prefetch next) const {
    const Range columns = blocking_.panels[panel];
    const auto opened = format_.open_panel(right, panel, depth, block.rows, block.scratch);

    if (block.epilogue != nullptr && depth.end() == blocking_.passes.total()) {
      multiply_in_strips(block, opened, columns, depth, left, next);
      return;
    }

    simd::PanelProduct product = product_of(block, {0, block.rows}, columns, depth, next);
    format_.multiply(left, 0, 0, opened, product);
  }

  template <class Panel, class Left>
  void multiply_in_strips(const GemmBlock& block, const Panel& panel, Range columns, Range depth,
                          const Left& left, simd::Prefetch next) const {
    const Epilogue& epilogue = *block.epilogue;
    const std::int64_t strip = GemmTasks::strip_rows(blocking_.uses_matrix_unit);
    const std::int64_t row_bytes = divide_up(next.bytes, block.rows);

    alignas(cache_line_bytes)
        std::array<std::byte, GemmTasks::strip_rows(true) * simd::most_panel_columns * word_bytes>
            staged;

    for (std::int64_t first = 0; first < block.rows; first += strip) {
      const std::int64_t count = std::min(strip, block.rows - first);
      simd::PanelProduct product = product_of(block, {first, count}, columns, depth,
                                              {next.start + first * row_bytes, count * row_bytes});

      if (epilogue.needs_staging()) {
        const std::int64_t bytes = epilogue.finished_bytes();
        product.result = {staged.data(), columns.count * bytes, bytes};
      }
      format_.multiply(left, first, 0, panel, product);
      epilogue.run_rest(*block.launch, {product.post_ops.row, count},
                        {product.post_ops.column, columns.count}, product.result);
    }
  }

  Format format_;
  GemmBlocking blocking_;
};

}  // namespace headrace::cpu
