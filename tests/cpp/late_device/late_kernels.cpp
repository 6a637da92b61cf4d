#include "api/devices/builtins.h"
#include "cpu/attention/attention.h"
#include "cpu/conv/convolution.h"
#include "cpu/conv/pack_filters.h"
#include "cpu/gemm/formats/bytes.h"
#include "cpu/gemm/matmul.h"
#include "cpu/movement/concatenate.h"
#include "cpu/movement/copy.h"
#include "cpu/movement/gather.h"
#include "cpu/pointwise/pointwise.h"
#include "cpu/reduce/normalize.h"
#include "cpu/reduce/reduce.h"
#include "cpu/reduce/softmax.h"
#include "late_device.h"

namespace headrace::testing {
namespace {

/// Queues a kernel of the CPU, to run on the device's memory.
template <class Inner>
class LateKernel : public Inner {
 public:
  template <class Parameters>
  LateKernel(const Parameters& parameters, const Operands& operands) : Inner(parameters, operands) {
    for (const auto layouts : {operands.inputs, operands.outputs}) {
      for (const Layout* layout : layouts) {
        is_empty_.push_back(layout->byte_count() == 0);
      }
    }
  }

  std::size_t workspace_bytes() const {
    if constexpr (detail::HasWorkspace<Inner>) {
      return Inner::workspace_bytes();
    }
    return 0;
  }

  void launch(const Launch& launch) const {
    std::vector<std::byte*> addresses;
    const auto add = [&](const std::byte* address) {
      addresses.push_back(is_empty_[addresses.size()] ? nullptr : LateDevice::reveal(address));
    };
    std::ranges::for_each(launch.inputs, add);
    std::ranges::for_each(launch.outputs, add);

    std::byte* workspace = workspace_bytes() == 0 ? nullptr : LateDevice::reveal(launch.workspace);
    LateDevice::launch(launch.stream, [this, addresses, workspace, count = launch.inputs.size()] {
      Inner::launch(
          {std::span(addresses).first(count), std::span(addresses).subspan(count), workspace});
    });
  }

 private:
  std::vector<bool> is_empty_;
};

Registries make_registries() {
  Registries registries = builtin_registries();
  KernelRegistry& kernels = registries.kernels;
  const std::string_view name = LateDevice::device_name;

  kernels.add<LateKernel<cpu::AttentionKernel>>(name, attention_primitive);
  kernels.add<LateKernel<cpu::ConcatenateKernel>>(name, concatenate_primitive);
  kernels.add<LateKernel<cpu::ConvolutionKernel>>(name, convolution_primitive);
  kernels.add<LateKernel<cpu::CopyKernel>>(name, copy_primitive);
  kernels.add<LateKernel<cpu::GatherKernel>>(name, gather_primitive);
  kernels.add<LateKernel<cpu::MatMulKernel<cpu::FloatGemmFormat>>>(name, matmul_primitive);
  kernels.add<LateKernel<cpu::NormalizeKernel>>(name, normalize_primitive);
  kernels.add<LateKernel<cpu::PackFiltersKernel>>(name, pack_filters_primitive);
  kernels.add<LateKernel<cpu::PackIntegersKernel>>(name, pack_integers_primitive);
  kernels.add<LateKernel<cpu::PackMatrixKernel>>(name, pack_matrix_primitive);
  kernels.add<LateKernel<cpu::PointwiseKernel>>(name, pointwise_primitive);
  kernels.add<LateKernel<cpu::ReduceKernel>>(name, reduce_primitive);
  kernels.add<LateKernel<cpu::SoftmaxKernel>>(name, softmax_primitive);
  return registries;
}

}  // namespace

const Registries& late_registries() {
  static const Registries registries = make_registries();
  return registries;
}

}  // namespace headrace::testing
