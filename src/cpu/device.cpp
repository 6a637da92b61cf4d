#include "cpu/device.h"

#include "base/memory.h"
#include "cpu/attention.h"
#include "cpu/block_matmul.h"
#include "cpu/concatenate.h"
#include "cpu/convolution.h"
#include "cpu/copy.h"
#include "cpu/dynamic_quantize.h"
#include "cpu/gather.h"
#include "cpu/grouped_matmul.h"
#include "cpu/integer_convolution.h"
#include "cpu/integer_matmul.h"
#include "cpu/linear_attention.h"
#include "cpu/matmul.h"
#include "cpu/normalize.h"
#include "cpu/pack_filters.h"
#include "cpu/pointwise.h"
#include "cpu/pool.h"
#include "cpu/recurrence.h"
#include "cpu/reduce.h"
#include "cpu/resample.h"
#include "cpu/separable_convolution.h"
#include "cpu/softmax.h"
#include "cpu/streams.h"
#include "cpu/transposed_convolution.h"

namespace headrace::cpu {
namespace {

class CpuDevice final : public Device {
 public:
  std::string_view name() const override { return "cpu"; }

  const Device& host() const override { return *this; }

  bool has_fast_integer_products() const override {
    return simd::integer_multipliers()[0].outruns_floats;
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
};

}  // namespace

const Device& device() {
  // Never destroyed: a model in a static variable may outlive it otherwise.
  static const auto* const instance = new CpuDevice();
  return *instance;
}

void register_kernels(KernelRegistry& registry) {
  const std::string_view name = device().name();

  registry.add<AttentionKernel>(name, attention_primitive);
  registry.add<BlockMatMulKernel>(name, block_matmul_primitive);
  registry.add<ConcatenateKernel>(name, concatenate_primitive);
  registry.add<ConvolutionKernel>(name, convolution_primitive);
  registry.add<CopyKernel>(name, copy_primitive);
  registry.add<DynamicQuantizeKernel>(name, dynamic_quantize_primitive);
  registry.add<GatherKernel>(name, gather_primitive);
  registry.add<GroupedMatMulKernel>(name, grouped_matmul_primitive);
  registry.add<IntegerConvolutionKernel>(name, integer_convolution_primitive);
  registry.add<IntegerMatMulKernel>(name, integer_matmul_primitive);
  registry.add<LinearAttentionKernel>(name, linear_attention_primitive);
  registry.add<MatMulKernel>(name, matmul_primitive);
  registry.add<NormalizeKernel>(name, normalize_primitive);
  registry.add<PackBlocksKernel>(name, pack_blocks_primitive);
  registry.add<PackFiltersKernel>(name, pack_filters_primitive);
  registry.add<PackIntegersKernel>(name, pack_integers_primitive);
  registry.add<PackMatrixKernel>(name, pack_matrix_primitive);
  registry.add<PackTransposedFiltersKernel>(name, pack_transposed_filters_primitive);
  registry.add<PointwiseKernel>(name, pointwise_primitive);
  registry.add<PoolKernel>(name, pool_primitive);
  registry.add<RecurrenceKernel>(name, recurrence_primitive);
  registry.add<ReduceKernel>(name, reduce_primitive);
  registry.add<ResampleKernel>(name, resample_primitive);
  registry.add<SeparableConvolutionKernel>(name, separable_convolution_primitive);
  registry.add<SoftmaxKernel>(name, softmax_primitive);
  registry.add<TransformFiltersKernel>(name, transform_filters_primitive);
  registry.add<TransposedConvolutionKernel>(name, transposed_convolution_primitive);
}

}  // namespace headrace::cpu
