#include "cpu/unpacked/unpacked_matmul.h"

namespace headrace::cpu {
namespace {

/// With more rows, the packed product makes up for its packing.
constexpr std::int64_t most_unpacked_rows = 4;

/// The sums of those rows and a band of the right operand then share the first-level cache.
constexpr std::int64_t most_streamed_columns = 1024;

constexpr std::size_t most_matmul_inputs = 1 + PointwiseProgram::max_inputs;

/// The left operand's rows are then the dense columns of the transposed product.
bool is_by_a_column(const MatrixStack& stack) {
  return stack.extent().columns == 1 && stack.strides().right.row_stride == float_bytes;
}

Layout packed_layout(const Layout& right) {
  return PackMatrixKernel::stored_layout(Layout::dense(right.dtype, right.shape));
}

PackMatrixKernel packing_into(const Layout* packed, const Operands& operands) {
  return {{}, {operands.inputs.subspan(1, 1), {&packed, 1}, operands.threads}};
}

MatMulKernel<FloatGemmFormat> product_by(const Layout* packed, const MatMulParameters& parameters,
                                         Operands operands) {
  std::array<const Layout*, most_matmul_inputs> inputs{};
  std::ranges::copy(operands.inputs, inputs.begin());
  inputs[1] = packed;
  operands.inputs = {inputs.data(), operands.inputs.size()};
  return {parameters, operands};
}

}  // namespace

bool GemvKernel::suits(const MatrixStack& stack) {
  const ConstTile& right = stack.strides().right;
  const bool has_dense_axis = right.column_stride == float_bytes || right.row_stride == float_bytes;
  return stack.depth() > 0 &&
         (is_by_a_column(stack) || (has_dense_axis && stack.extent().rows <= most_unpacked_rows));
}

GemvKernel::GemvKernel(MatrixStack stack, const PointwiseProgram& epilogue,
                       const Operands& operands)
    : stack_(std::move(stack)),
      dots_(&simd::gemv_micro_kernel(DataType::float32)),
      streamed_(simd::streamed_product(DataType::float32)),
      passes_(FloatGemmFormat(Panels(stack_.depth(), 1)).blocking().passes),
      epilogue_(epilogue, operands.inputs.subspan(2), operands.output().shape,
                TileProgram::Parts::ranges),
      elements_(epilogue_.empty() ? 0 : operands.output().element_count(),
                epilogue_.cycles_per_element(), operands.threads, line_floats) {
  const auto [rows, columns] = stack_.extent();
  const std::int64_t outputs = is_by_a_column(stack_) ? rows : columns;
  const double cycles_per_output =
      static_cast<double>(stack_.depth() * (is_by_a_column(stack_) ? 2 : rows + 1)) / 8;

  const int threads = useful_threads(
      operands.threads, cycles_per_output * static_cast<double>(outputs * stack_.count()));
  const std::int64_t parts = next_multiple(divide_up(outputs, most_streamed_columns),
                                           stack_.count() >= 2 * threads ? 1 : threads);
  strips_ = Partition::into(parts, outputs, line_floats);
  work_ = SharedWork(
      stack_.count() * strips_.count(),
      50 + cycles_per_output * static_cast<double>(std::min(outputs, strips_.piece_size())),
      operands.threads);
}

void GemvKernel::launch(const Launch& launch) const {
  work_.run([&](Range items, int /*slot*/) {
    for (std::int64_t item = items.first; item < items.end(); ++item) {
      multiply(stack_.product(launch, item / strips_.count()), strips_[item % strips_.count()]);
    }
  });

  elements_.run([&](Range elements, int /*slot*/) {
    epilogue_.run_range(elements, launch.inputs.subspan(2), launch.output());
  });
}

void GemvKernel::multiply(const MatrixStack::Product& product, Range outputs) const {
  const bool is_transposed = is_by_a_column(stack_);
  if (!is_transposed && product.right.column_stride == float_bytes) {
    stream_rows(product, outputs);
    return;
  }

  const ConstTile few = is_transposed ? product.right.transposed() : product.left;
  const ConstTile many = is_transposed ? product.left.transposed() : product.right;

  // A few columns at a time go through all passes, so that memory is read in order.
  const Partition groups(outputs.count, 4 * line_floats);
  for (std::int64_t group = 0; group < groups.count(); ++group) {
    const std::int64_t first = outputs.first + groups[group].first;

    for (std::int64_t pass = 0; pass < passes_.count(); ++pass) {
      const auto [step, depth] = passes_[pass];
      dots_->by_dense_columns({
          .extent = {is_transposed ? 1 : stack_.extent().rows, groups[group].count},
          .depth = depth,
          .left = &few.at<float>(0, step),
          .left_stride = few.row_stride / float_bytes,
          .right = many.from(step, first).data,
          .right_stride = many.column_stride / float_bytes,
          .result = product.result.row<float>(0) + first,
          .result_stride = stack_.extent().columns,
          .accumulates = pass > 0,
          .lines = outputs.end() - first,
          .next = many.from(step, first).data,
      });
    }
  }
}

void GemvKernel::stream_rows(const MatrixStack::Product& product, Range columns) const {
  alignas(cache_line_bytes) std::array<float, most_unpacked_rows * most_streamed_columns> buffer;
  const Extent extent{stack_.extent().rows, columns.count};
  const Tile sums = float_tile(buffer.data(), whole_lines(columns.count));

  for (std::int64_t pass = 0; pass < passes_.count(); ++pass) {
    const auto [step, depth] = passes_[pass];
    std::fill(sums.row<float>(0), sums.row<float>(extent.rows), 0.0F);
    streamed_(extent, depth, product.left.from(0, step), product.right.from(step, columns.first),
              sums);

    for (std::int64_t row = 0; row < extent.rows; ++row) {
      const auto* fresh = sums.row<float>(row);
      float* result = product.result.row<float>(row) + columns.first;
      if (pass == 0) {
        std::copy_n(fresh, columns.count, result);
      } else {
        std::transform(fresh, fresh + columns.count, result, result, std::plus());
      }
    }
  }
}

PackingMatMulKernel::PackingMatMulKernel(const MatMulParameters& parameters,
                                         const Operands& operands)
    : PackingMatMulKernel(parameters, operands, packed_layout(operands.input(1))) {}

PackingMatMulKernel::PackingMatMulKernel(const MatMulParameters& parameters,
                                         const Operands& operands, const Layout& packed)
    : packed_bytes_(
          next_multiple(static_cast<std::int64_t>(packed.byte_count()), cache_line_bytes)),
      packing_(packing_into(&packed, operands)),
      product_(product_by(&packed, parameters, operands)) {}

void PackingMatMulKernel::launch(const Launch& launch) const {
  packing_.launch({launch.inputs.subspan(1, 1), {&launch.workspace, 1}});

  std::array<const std::byte*, most_matmul_inputs> inputs{};
  std::ranges::copy(launch.inputs, inputs.begin());
  inputs[1] = launch.workspace;
  product_.launch({.inputs = {inputs.data(), launch.inputs.size()},
                   .outputs = launch.outputs,
                   .workspace = launch.workspace + packed_bytes_,
                   .share = launch.share});
}

UnpackedMatMulKernel::UnpackedMatMulKernel(const MatMulParameters& parameters,
                                           const Operands& operands)
    : method_(choose(parameters, operands)) {}

UnpackedMatMulKernel::Method UnpackedMatMulKernel::choose(const MatMulParameters& parameters,
                                                          const Operands& operands) {
  MatrixStack stack(operands);
  if (GemvKernel::suits(stack)) {
    return GemvKernel(std::move(stack), parameters.epilogue, operands);
  }
  return PackingMatMulKernel(parameters, operands);
}

std::size_t UnpackedMatMulKernel::workspace_bytes() const {
  return std::visit([](const auto& method) { return method.workspace_bytes(); }, method_);
}

void UnpackedMatMulKernel::launch(const Launch& launch) const {
  std::visit([&](const auto& method) { method.launch(launch); }, method_);
}

}  // namespace headrace::cpu
