#include <bit>

#include "primitives/attention.h"

#include "cuda/kernels/pointwise.h"
#include "cuda/kernels/registrar.h"

namespace headrace::cuda {
namespace {

/// It computes in float32 whatever the precision, since it does not use the tensor cores.
class AttentionKernel {
 public:
  static Layout stored_layout(const Layout& dense) { return with_heads_inside(dense); }

  AttentionKernel(const AttentionParameters& parameters, const Operands& operands) {
    const Layout& output = operands.output();
    const Layout& values = operands.input(AttentionProblem::value);
    const Shape batch(output.shape.begin(), output.shape.end() - 2);

    problem_.query_count = output.shape[batch.size()];
    problem_.key_count = values.shape[values.rank() - 2];
    problem_.depth = operands.input(AttentionProblem::query).shape.back();
    problem_.width = output.shape.back();
    problem_.scale = parameters.scale;
    problem_.damping =
        1 / static_cast<float>(std::bit_ceil(static_cast<std::uint64_t>(problem_.key_count)));
    problem_.zeroes_nan_weights = parameters.zeroes_nan_weights;
    row_count_ = element_count(batch) * problem_.query_count;

    place_rows(batch, operands);
    place_scores(parameters.scores, operands);
  }

  void launch(const Launch& launch, GpuStream& stream) const {
    AttentionProblem problem = problem_;
    problem.queries = launch.input<float>(AttentionProblem::query);
    problem.keys = launch.input<float>(AttentionProblem::key);
    problem.values = launch.input<float>(AttentionProblem::value);
    problem.results = launch.output<float>();
    problem.scores = Epilogue(problem.scores).bind(launch);

    if (std::max(problem.depth, problem.width) <= 32) {
      attend(Attend<32>{problem}, stream);
    } else {
      attend(Attend<64>{problem}, stream);
    }
  }

 private:
  void place_rows(const Shape& batch, const Operands& operands) {
    const std::array layouts = {operands.inputs[0], operands.inputs[1], operands.inputs[2],
                                operands.outputs[0]};
    const std::array row_counts = {problem_.query_count, problem_.key_count, problem_.key_count,
                                   problem_.query_count};
    std::vector<Strides> strides;

    for (std::size_t index = 0; index < layouts.size(); ++index) {
      Shape shape = batch;
      shape.push_back(row_counts[index]);
      shape.push_back(layouts[index]->shape.back());

      strides.push_back(broadcast_to(*layouts[index], shape).strides);
      problem_.strides[index] = {strides.back()[batch.size()], strides.back().back()};
    }
    problem_.batch = {batch, strides};
  }

  void place_scores(const PointwiseProgram& program, const Operands& operands) {
    Shape shape = operands.output().shape;
    shape.back() = problem_.key_count;

    std::vector<Layout> inputs = Epilogue::inputs_of(program, operands, shape);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      problem_.key_steps[index] = inputs[index].strides.back();
      inputs[index].shape.back() = 1;
    }
    problem_.scores = prepare_program(program, inputs);
  }

  template <class Function>
  void attend(const Function& function, GpuStream& stream) const {
    const std::int64_t items = row_count_ * function.part_count();
    stream.launch(function, items,
                  items >= ample_items ? 1 : team_size_for(function.key_count, items));
  }

  AttentionProblem problem_;
  std::int64_t row_count_ = 0;
};

}  // namespace

void register_attention(KernelRegistry& registry) {
  add_kernel<AttentionKernel>(registry, attention_primitive);
}

}  // namespace headrace::cuda
