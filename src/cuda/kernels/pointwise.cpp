#include "cuda/kernels/pointwise.h"

#include <numeric>

#include "cuda/kernels/registrar.h"

namespace headrace::cuda {
namespace {

/// The axes from the one with the largest stride to the one with the smallest.
PerAxis<std::int64_t> storage_order(const Layout& layout) {
  PerAxis<std::int64_t> order;
  order.resize(layout.rank());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::int64_t axis) { return layout.strides[axis]; });
  return order;
}

class PointwiseKernel {
 public:
  PointwiseKernel(const PointwiseProgram& program, const Operands& operands)
      : count_(operands.output().element_count()) {
    const Layout& output = operands.output();

    std::vector<Layout> inputs;
    for (const Layout* input : operands.inputs) {
      inputs.push_back(permuted(broadcast_to(*input, output.shape), storage_order(output)));
    }
    function_ = {prepare_program(program, inputs), {.size = size_of(output.dtype)}};
  }

  void launch(const Launch& launch, GpuStream& stream) const {
    ApplyProgram function = function_;
    function.output.start = launch.output();
    for (std::size_t index = 0; index < launch.inputs.size(); ++index) {
      function.program.inputs[index].start = launch.input(index);
    }
    stream.launch(function, count_);
  }

 private:
  ApplyProgram function_;
  std::int64_t count_;
};

}  // namespace

BoundProgram prepare_program(const PointwiseProgram& program, std::span<const Layout> inputs) {
  BoundProgram prepared{program.input_count, program.instruction_count};
  std::vector<DataType> register_types;
  std::vector<Strides> strides;

  for (const Layout& input : inputs) {
    prepared.inputs[strides.size()].size = size_of(input.dtype);
    register_types.push_back(input.dtype);
    strides.push_back(input.strides);
  }
  prepared.walk = {inputs.front().shape, strides};

  TypedInstruction* next = prepared.instructions.data();
  for (Instruction instruction : program.instructions()) {
    // A thread reads operands before it looks at the function.
    std::ranges::fill(std::span(instruction.operands).subspan(arity_of(instruction.function)), 0);

    *next++ = {instruction, instruction.overload(register_types)};
    register_types.push_back(instruction.dtype);
  }
  return prepared;
}

Epilogue::Epilogue(const PointwiseProgram& program, const Operands& operands, const Shape& shape)
    : Epilogue(prepare_program(program, inputs_of(program, operands, shape))) {}

std::vector<Layout> Epilogue::inputs_of(const PointwiseProgram& program, const Operands& operands,
                                        const Shape& shape) {
  // The kernel's own value has no strides, so it keeps no axes from being joined.
  std::vector<Layout> inputs = {broadcast_to(Layout::dense(DataType::float32, {}), shape)};

  for (const Layout* operand : program.operands_in(operands.inputs)) {
    inputs.push_back(broadcast_to(*operand, shape));
  }
  return inputs;
}

BoundProgram Epilogue::bind(const Launch& launch) const {
  BoundProgram bound = prepared_;
  const auto addresses = launch.inputs.last(bound.input_count - 1);

  for (std::size_t index = 0; index < addresses.size(); ++index) {
    bound.inputs[index + 1].start = addresses[index];
  }
  return bound;
}

DenseCopy::DenseCopy(const Layout& source, DataType dtype) : count_(source.element_count()) {
  PointwiseProgram cast;
  cast.append({Function::cast, dtype});
  function_ = {prepare_program(cast, {&source, 1}), {.size = size_of(dtype)}};
}

void DenseCopy::launch(const std::byte* source, std::byte* destination, GpuStream& stream) const {
  ApplyProgram function = function_;
  function.program.inputs[0].start = source;
  function.output.start = destination;
  stream.launch(function, count_);
}

StridedCopy::StridedCopy(const Layout& source, const Strides& destination)
    : count_(source.element_count()) {
  // Neighbouring threads write neighbouring elements.
  const Layout target{source.dtype, source.shape, destination};
  const Layout from = permuted(source, storage_order(target));
  const Layout to = permuted(target, storage_order(target));

  const std::size_t size = size_of(source.dtype);
  function_ = {{to.shape, {from.strides, to.strides}}, {.size = size}, {.size = size}};
}

void StridedCopy::launch(const std::byte* source, std::byte* destination, GpuStream& stream) const {
  CopyElements function = function_;
  function.source.start = source;
  function.destination.start = destination;
  stream.launch(function, count_);
}

void register_pointwise(KernelRegistry& registry) {
  add_kernel<PointwiseKernel>(registry, pointwise_primitive);
}

}  // namespace headrace::cuda
