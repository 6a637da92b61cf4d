#include "cpu/gemm/formats/bytes.h"

#include <algorithm>
#include <array>

namespace headrace::cpu {
namespace {

IntegerPanels panels_of(const Layout& matrices) {
  return {matrices.shape[matrices.rank() - 2], matrices.shape.back()};
}

}  // namespace

IntegerPanels::IntegerPanels(std::int64_t depth, std::int64_t column_count)
    : depth(depth),
      columns(column_count, simd::integer_micro_kernels()[0].panel_columns),
      words_per_panel((1 + simd::panel_word_rows(depth)) * columns.piece_size()) {}

ByteGemmFormat::ByteGemmFormat(const IntegerPanels& panels, const PointwiseProgram& epilogue,
                               const Operands& operands,
                               const simd::IntegerMicroKernel& micro_kernel)
    : micro_kernel_(&micro_kernel),
      left_is_signed_(operands.input(left).dtype == DataType::int8),
      right_is_signed_(operands.input(right_zero_points).dtype == DataType::int8),
      gives_floats_(operands.output().dtype != DataType::int32 || epilogue.instruction_count > 0),
      panels_(panels),
      row_words_(micro_kernel.row_words(panels.depth)) {}

GemmBlocking ByteGemmFormat::blocking() const {
  // A row takes two to four cycles for each row of a panel.
  return {.panels = panels_.columns,
          .passes = Partition(panels_.depth, panels_.depth),
          .row_bytes = row_words_ * word_bytes,
          .least_block_rows = 24,
          .small_block_rows = 48,
          .packed_bytes = panels_.word_count() * word_bytes,
          .cycles_per_row = 3.0 * static_cast<double>(panels_.columns.count() * row_words_),
          .fetching_rows = 4,
          .stages_sums = true};
}

void ByteGemmFormat::multiply(Left rows, const Right& panel, const GemmStrip& strip) const {
  micro_kernel_->multiply({
      .extent = strip.extent,
      .depth = strip.depth,
      .left = rows + strip.left_row * row_words_,
      .left_stride = row_words_,
      .panel = panel.words,
      .right_zero_points = panel.zero_points,
      .right_is_signed = right_is_signed_,
      .bias = panel.bias,
      .result = strip.result.row<float>(0),
      .result_stride = strip.result.row_stride / float_bytes,
      .gives_floats = gives_floats_,
      .post_ops = strip.post_ops,
      .upcoming = strip.upcoming,
  });
}

Layout PackIntegersKernel::stored_layout(const Layout& dense) {
  Shape shape = axes_between(dense.shape, 0, dense.rank() - 2);
  shape.push_back(panels_of(dense).word_count());
  return Layout::dense(DataType::int32, shape);
}

PackIntegersKernel::PackIntegersKernel(const NoParameters& /*parameters*/, const Operands& operands)
    : is_signed_(operands.input(0).dtype == DataType::int8), panels_(panels_of(operands.input(0))) {
  const Layout& input = operands.input(0);
  const std::array strides = {byte_strides(input, input.rank())};

  matrices_ = LoopNest(axes_between(input.shape, 0, input.rank() - 2), strides);
  row_stride_ = strides[0][input.rank() - 2];
  column_stride_ = strides[0].back();
  work_ = SharedWork(matrices_.count() * panels_.columns.count(),
                     static_cast<double>(panels_.words_per_panel * simd::steps_per_word),
                     operands.threads);
}

void PackIntegersKernel::launch(const Launch& launch) const {
  const std::int64_t panel_count = panels_.columns.count();

  work_.run([&](Range range, int /*slot*/) {
    for (std::int64_t item = range.first; item < range.end(); ++item) {
      const Range columns = panels_.columns[item % panel_count];
      const ConstTile matrix{launch.input(0) + matrices_.offsets_at(item / panel_count)[0],
                             row_stride_, column_stride_};
      pack_panel(matrix.from(0, columns.first), columns.count,
                 launch.output<std::int32_t>() + item * panels_.words_per_panel);
    }
  });
}

void PackIntegersKernel::pack_panel(const ConstTile& source, std::int64_t columns,
                                    std::int32_t* panel) const {
  const std::uint8_t flip = is_signed_ ? simd::sign_bit : 0;
  const std::int64_t width = panels_.columns.piece_size();
  auto* sums = reinterpret_cast<std::uint32_t*>(panel);
  std::fill_n(sums, panels_.words_per_panel, 0);

  for (std::int64_t step = 0; step < panels_.depth; ++step) {
    std::uint32_t* words = sums + (1 + step / simd::steps_per_word) * width;
    const std::int64_t shift = 8 * (step % simd::steps_per_word);

    for (std::int64_t column = 0; column < columns; ++column) {
      const std::uint32_t weight = source.at<std::uint8_t>(step, column) ^ flip;
      words[column] |= weight << shift;
      sums[column] += weight;
    }
  }
}

}  // namespace headrace::cpu
