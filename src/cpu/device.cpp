#include "cpu/device.h"

#include "base/memory.h"
#include "cpu/attention/attention.h"
#include "cpu/attention/linear_attention.h"
#include "cpu/attention/live_tokens.h"
#include "cpu/conv/byte_max_pool.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/conv/pack_integer_filters.h"
#include "cpu/conv/pool.h"
#include "cpu/conv/separable_convolution.h"
#include "cpu/conv/transposed_convolution.h"
#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/formats/halves.h"
#include "cpu/gemm/formats/nbits.h"
#include "cpu/gemm/formats/nbits_dots.h"
#include "cpu/gemm/formats/quantized_rows.h"
#include "cpu/gemm/grouped_matmul.h"
#include "cpu/gemm/matmul.h"
#include "cpu/gemm/nbits_gather.h"
#include "cpu/movement/concatenate.h"
#include "cpu/movement/copy.h"
#include "cpu/movement/gather.h"
#include "cpu/movement/ragged_rows.h"
#include "cpu/pointwise/dynamic_quantize.h"
#include "cpu/pointwise/look_up.h"
#include "cpu/pointwise/pointwise.h"
#include "cpu/recurrent/recurrence.h"
#include "cpu/reduce/normalize.h"
#include "cpu/reduce/reduce.h"
#include "cpu/reduce/softmax.h"
#include "cpu/resize/resample.h"
#include "cpu/threads/detached_tasks.h"
#include "cpu/threads/streams.h"
#include "cpu/trees/forest.h"
#include "cpu/unpacked/double_matmul.h"
#include "cpu/unpacked/unpacked_matmul.h"

namespace headrace::cpu {
namespace {

class CpuDevice final : public Host {
 public:
  std::string_view name() const override { return "cpu"; }

  bool has_fast_integer_products() const override {
    return simd::integer_micro_kernels()[0].outruns_floats;
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Place /*place*/) const override {
    return allocate_pages(bytes);
  }

  void copy(Address destination, Address source, std::size_t bytes,
            DeviceStream* /*stream*/) const override {
    std::copy_n(static_cast<const std::byte*>(source.pointer), bytes,
                static_cast<std::byte*>(destination.pointer));
  }

  DeviceStreams make_streams(std::size_t count, int threads) const override {
    return make_call_streams(count, threads);
  }

  std::unique_ptr<DeviceEvent> make_event() const override { return cpu::make_event(); }

  std::shared_ptr<DeviceStream> make_queue() const override { return cpu::make_queue(); }

  void require_worker() const override { cpu::require_worker(); }

  void parallel_for(std::int64_t count, int threads, Task task,
                    const void* context) const override {
    cpu::parallel_for(count, threads,
                      [&](std::int64_t index, int slot) { task(context, index, slot); });
  }

  void share(std::int64_t items, double cycles_per_item, int threads, RangeTask task,
             const void* context) const override {
    SharedWork(items, cycles_per_item, threads).run([&](Range range, int slot) {
      task(context, range, slot);
    });
  }

  void run_as_team(int threads, const std::function<void()>& action) const override {
    const auto team = std::make_shared<Team>(threads);
    const Team::Membership membership(team.get());
    action();
  }

  Copy prepare_copy(const Shape& shape, const Strides& byte_strides, std::int64_t element_bytes,
                    int threads) const override {
    Strides dense = dense_strides(shape);
    for (std::int64_t& stride : dense) {
      stride *= element_bytes;
    }

    const StridedCopy copy(LoopNest(shape, std::array{byte_strides, dense}), element_bytes,
                           threads);
    return
        [copy](const std::byte* source, std::byte* destination) { copy.run(source, destination); };
  }
};

}  // namespace

const Host& device() {
  // Never destroyed: a model in a static variable may outlive it otherwise.
  static const auto* const instance = new CpuDevice();
  return *instance;
}

void register_kernels(KernelRegistry& registry) {
  const std::string_view name = device().name();

  registry.add<AttentionKernel>(name, attention_primitive);
  registry.add<MatMulKernel<NBitsGemmFormat>>(name, nbits_matmul_primitive);
  registry.add<ByteMaxPoolKernel>(name, byte_max_pool_primitive);
  registry.add<ConcatenateKernel>(name, concatenate_primitive);
  registry.add<ConvolutionKernel>(name, convolution_primitive);
  registry.add<CopyKernel>(name, copy_primitive);
  registry.add<DoubleMatMulKernel>(name, double_matmul_primitive);
  registry.add<DynamicQuantizeKernel>(name, dynamic_quantize_primitive);
  registry.add<FindRowsKernel>(name, find_rows_primitive);
  registry.add<ForestKernel<float>>(name, forest_primitive<float>);
  registry.add<ForestKernel<double>>(name, forest_primitive<double>);
  registry.add<GatherKernel>(name, gather_primitive);
  registry.add<GroupedMatMulKernel<FloatGemmFormat>>(name, grouped_matmul_primitive);
  registry.add<GroupedMatMulKernel<NBitsGemmFormat>>(name, grouped_nbits_matmul_primitive);
  registry.add<GroupedMatMulKernel<NBitsDotsGemmFormat>>(name,
                                                         grouped_quantizing_nbits_matmul_primitive);
  registry.add<MatMulKernel<HalfGemmFormat>>(name, half_matmul_primitive);
  registry.add<ConvolutionKernel>(name, integer_convolution_primitive);
  registry.add<MatMulKernel<ByteGemmFormat>>(name, integer_matmul_primitive);
  registry.add<LinearAttentionKernel>(name, linear_attention_primitive);
  registry.add<LiveTokensKernel>(name, live_tokens_primitive);
  registry.add<LookUpKernel>(name, look_up_primitive);
  registry.add<MatMulKernel<FloatGemmFormat>>(name, matmul_primitive);
  registry.add<NBitsGatherKernel>(name, nbits_gather_primitive);
  registry.add<NormalizeKernel>(name, normalize_primitive);
  registry.add<PackBlocksKernel>(name, pack_blocks_primitive);
  registry.add<PackFiltersKernel>(name, pack_filters_primitive);
  registry.add<PackHalvesKernel>(name, pack_halves_primitive);
  registry.add<PackIntegerFiltersKernel>(name, pack_integer_filters_primitive);
  registry.add<PackIntegersKernel>(name, pack_integers_primitive);
  registry.add<PackMatrixKernel>(name, pack_matrix_primitive);
  registry.add<PackRowsKernel>(name, pack_rows_primitive);
  registry.add<PackTransposedFiltersKernel>(name, pack_transposed_filters_primitive);
  registry.add<PointwiseKernel>(name, pointwise_primitive);
  registry.add<PoolKernel>(name, pool_primitive);
  registry.add<QuantizeWeightsKernel>(name, quantize_weights_primitive);
  registry.add<MatMulKernel<QuantizedRowsGemmFormat>>(name, quantizing_matmul_primitive);
  registry.add<AttentionKernel>(name, ragged_attention_primitive);
  registry.add<MatMulKernel<NBitsDotsGemmFormat>>(name, quantizing_nbits_matmul_primitive);
  registry.add<RecurrenceKernel>(name, recurrence_primitive);
  registry.add<ReduceKernel>(name, reduce_primitive);
  registry.add<ResampleKernel>(name, resample_primitive);
  registry.add<SeparableConvolutionKernel>(name, separable_convolution_primitive);
  registry.add<SoftmaxKernel>(name, softmax_primitive);
  registry.add<TransposedConvolutionKernel>(name, transposed_convolution_primitive);
  registry.add<UnpackedMatMulKernel>(name, unpacked_matmul_primitive);
  registry.add<UnpackRowsKernel>(name, unpack_rows_primitive);
}

}  // namespace headrace::cpu
