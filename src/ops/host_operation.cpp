#include "ops/host_operation.h"

#include "base/data_types.h"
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
      : operation_(std::move(operation)), workspace_bytes_(operation_->workspace_bytes(operands)) {
    layouts_.reserve(operands.inputs.size() + operands.outputs.size());
    for (const std::span side : {operands.inputs, operands.outputs}) {
      for (const Layout* layout : side) {
        layouts_.push_back(*layout);
      }
    }
  }

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  void launch(const Launch& launch, const Call* call) const {
    operation_->compute({launch, layouts_, call == nullptr ? nullptr : call->text});
  }

 private:
  Parameters operation_;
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
