#include "base/data_types.h"
#include "cuda/kernels/pointwise.h"
#include "cuda/kernels/registrar.h"
#include "primitives/normalize.h"

namespace headrace::cuda {
namespace {

/// The elements from that axis on, which counts from the end when negative.
std::int64_t elements_from(std::int64_t axis, const Shape& shape) {
  return element_count({(axis < 0 ? shape.end() : shape.begin()) + axis, shape.end()});
}

/// Where neighbouring items are neighbours in memory, a thread each reads them best.
int team_size_along(std::int64_t length, std::int64_t item_count, bool are_items_neighbours) {
  return are_items_neighbours && item_count >= ample_items ? 1 : team_size_for(length, item_count);
}

class SoftmaxKernel {
 public:
  SoftmaxKernel(const SoftmaxParameters& parameters, const Operands& operands) {
    const Shape& shape = operands.input(0).shape;
    const std::int64_t axis = parameters.axis + (parameters.axis < 0 ? std::ssize(shape) : 0);

    function_ = {.length = shape[axis],
                 .inner = elements_from(axis + 1, shape),
                 .is_logarithmic = parameters.logarithmic};
    line_count_ = element_count(shape) / std::max<std::int64_t>(shape[axis], 1);
  }

  void launch(const Launch& launch, GpuStream& stream) const {
    SoftmaxLines function = function_;
    function.input = launch.input<float>(0);
    function.output = launch.output<float>();
    stream.launch(function, line_count_,
                  team_size_along(function.length, line_count_, function.inner > 1));
  }

 private:
  SoftmaxLines function_;
  std::int64_t line_count_;
};

class NormalizeKernel {
 public:
  NormalizeKernel(const NormalizeParameters& parameters, const Operands& operands)
      : epilogue_(parameters.epilogue, operands, operands.input(0).shape),
        length_(elements_from(parameters.first_axis, operands.input(0).shape)),
        row_count_(operands.input(0).element_count() / std::max<std::int64_t>(length_, 1)),
        epsilon_(parameters.epsilon),
        is_centered_(parameters.centered) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    stream.launch(NormalizeRows{launch.input<float>(0), launch.output<float>(), length_, epsilon_,
                                is_centered_, epilogue_.bind(launch)},
                  row_count_, team_size_for(length_, row_count_));
  }

 private:
  Epilogue epilogue_;
  std::int64_t length_;
  std::int64_t row_count_;
  float epsilon_;
  bool is_centered_;
};

class ReduceKernel {
 public:
  ReduceKernel(Reduction reduction, const Operands& operands)
      : item_count_(operands.output().element_count()) {
    const Layout& input = operands.input(0);
    const Shape& kept = operands.output().shape;

    Shape reduced = input.shape;
    bool are_items_neighbours = false;
    for (std::size_t axis = 0; axis < kept.size(); ++axis) {
      reduced[axis] = kept[axis] == 1 ? input.shape[axis] : 1;
      are_items_neighbours = are_items_neighbours || (kept[axis] > 1 && input.strides[axis] == 1);
    }
    team_size_ = team_size_along(element_count(reduced), item_count_, are_items_neighbours);

    visit_native_type(input.dtype, [&]<class T>(T /*zero*/) {
      using Widest = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      using Partial = std::conditional_t<std::is_floating_point_v<T>, T, Widest>;

      function_ = ReduceElements<Partial>{.items = {kept, {input.strides}},
                                          .terms = {reduced, {input.strides}},
                                          .term_count = element_count(reduced),
                                          .reduction = reduction,
                                          .identity = Partial{identity_of<T>(reduction)},
                                          .dtype = input.dtype,
                                          .input = {.size = sizeof(T)},
                                          .output = {.size = sizeof(T)}};
    });
  }

  void launch(const Launch& launch, GpuStream& stream) const {
    std::visit(
        [&](auto function) {
          function.input.start = launch.input(0);
          function.output.start = launch.output();
          stream.launch(function, item_count_, team_size_);
        },
        function_);
  }

 private:
  std::variant<ReduceElements<float>, ReduceElements<double>, ReduceElements<std::int64_t>,
               ReduceElements<std::uint64_t>>
      function_;
  std::int64_t item_count_;
  int team_size_;
};

}  // namespace

void register_rows(KernelRegistry& registry) {
  add_kernel<SoftmaxKernel>(registry, softmax_primitive);
  add_kernel<NormalizeKernel>(registry, normalize_primitive);
  add_kernel<ReduceKernel>(registry, reduce_primitive);
}

}  // namespace headrace::cuda
