#include "ops/host_operation.h"

#include "base/data_types.h"
#include "base/memory.h"
#include "runtime/program/call.h"

namespace headrace {

Shape HostLaunch::integers(std::size_t index) const {
  return visit_native_type(input_layout(index).dtype, [&]<class T>(T /*type*/) {
    const std::span elements = input_elements<T>(index);
    return Shape(elements.begin(), elements.end());
  });
}

/// Gives the operation the two phases of a kernel.
class HostOperation::Adapter {
 public:
  using Parameters = std::shared_ptr<const HostOperation>;

  Adapter(Parameters operation, const Operands& operands)
      : operation_(std::move(operation)),
        threads_(operands),
        shared_bytes_(in_whole_lines(operation_->workspace_bytes(operands))) {
    const auto [bytes, items] = operation_->scratch(operands);
    scratch_stride_ = in_whole_lines(bytes);
    workspace_bytes_ =
        shared_bytes_ + scratch_stride_ * std::min<std::int64_t>(items, operands.threads);

    layouts_.reserve(operands.inputs.size() + operands.outputs.size());
    for (const std::span side : {operands.inputs, operands.outputs}) {
      for (const Layout* layout : side) {
        layouts_.push_back(*layout);
      }
    }
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  void launch(const Launch& launch, const Call* call) const {
    operation_->compute({launch, layouts_, call == nullptr ? nullptr : call->text, threads_,
                         launch.workspace + shared_bytes_, scratch_stride_});
  }

 private:
  /// So that threads share none of the cache's.
  static std::size_t in_whole_lines(std::size_t bytes) {
    return next_multiple(static_cast<std::int64_t>(bytes), buffer_alignment);
  }

  Parameters operation_;
  HostThreads threads_;
  std::size_t shared_bytes_;
  std::size_t scratch_stride_;
  std::size_t workspace_bytes_;
  std::vector<Layout> layouts_;
};

void HostOperation::convert(Conversion& node, Emitter& emit) const {
  // With one handle for each operation, its nodes share their shape work.
  const auto self = emit.graph().once<Adapter::Parameters>(bytes_of(this), [&] {
    return emit.constant(Adapter::Parameters(node.node().op->operation, this));
  });

  TensorKernel kernel = make_tensor_kernel<Adapter, Adapter::Parameters>(kernel_name());
  kernel.launch.has_effect = has_effect();
  node.launch(kernel, self.id, node.dense_inputs());
}

}  // namespace headrace
