#pragma once

#include "lowering/emit/tensor_kernel.h"
#include "runtime/program/value_type.h"

namespace headrace {

/// Finds the operands among the arguments of `TensorKernel::launch`.
class LaunchArguments {
 public:
  LaunchArguments(const KernelContext& context, bool has_workspace)
      : context_(context),
        output_count_(context.output_count - (has_workspace ? 1 : 0)),
        input_count_((context.input_count - 1 - output_count_) / 2) {}

  const PreparedKernel& prepared() const { return context_.input<PreparedKernel>(0); }

  std::size_t input_count() const { return input_count_; }

  std::size_t output_count() const { return output_count_; }

  const Layout& input_layout(std::size_t index) const {
    return context_.input<Layout>(1 + 2 * index);
  }

  const Layout& output_layout(std::size_t index) const {
    return context_.input<Layout>(1 + 2 * input_count_ + index);
  }

  /// These two are of the first element.
  std::byte* input_address(std::size_t index) const {
    return context_.input<Buffer>(2 + 2 * index).address + input_layout(index).byte_offset;
  }

  std::byte* output_address(std::size_t index) const {
    return context_.output<Buffer>(index).address + output_layout(index).byte_offset;
  }

  LiveShare share() const {
    const std::size_t position = 1 + 2 * input_count_ + output_count_;
    return position < context_.input_count ? context_.input<LiveShare>(position) : LiveShare();
  }

  /// Of the inputs, and of the outputs.
  std::array<std::vector<const Layout*>, 2> layouts() const {
    std::array<std::vector<const Layout*>, 2> lists;
    for (std::size_t index = 0; index < input_count_; ++index) {
      lists[0].push_back(&input_layout(index));
    }
    for (std::size_t index = 0; index < output_count_; ++index) {
      lists[1].push_back(&output_layout(index));
    }
    return lists;
  }

 private:
  const KernelContext& context_;
  std::size_t output_count_;
  std::size_t input_count_;
};

}  // namespace headrace
