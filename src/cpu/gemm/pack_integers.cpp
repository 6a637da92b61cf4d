#include "cpu/gemm/pack_integers.h"

#include <algorithm>
#include <array>

#include "cpu/gemm/microkernels/integer_multiply.h"

namespace headrace::cpu {
namespace {

IntegerPanels panels_of(const Layout& matrices) {
  return {matrices.shape[matrices.rank() - 2], matrices.shape.back()};
}

}  // namespace

IntegerPanels::IntegerPanels(std::int64_t depth, std::int64_t column_count)
    : depth(depth),
      columns(column_count, simd::integer_multipliers()[0].panel_columns),
      words_per_panel((1 + simd::panel_word_rows(depth)) * columns.piece_size()) {}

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
