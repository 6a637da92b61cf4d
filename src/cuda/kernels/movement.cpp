#include "primitives/movement.h"

#include "base/splice.h"
#include "cuda/kernels/pointwise.h"
#include "cuda/kernels/registrar.h"
#include "graph/shapes.h"

namespace headrace::cuda {
namespace {

class CopyKernel {
 public:
  CopyKernel(NoParameters /*parameters*/, const Operands& operands)
      : copy_(operands.input(0), dense_strides(operands.input(0).shape)) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    if (launch.input(0) != launch.output()) {
      copy_.launch(launch.input(0), launch.output(), stream);
    }
  }

 private:
  StridedCopy copy_;
};

class ConcatenateKernel {
 public:
  ConcatenateKernel(AxisParameters parameters, const Operands& operands) {
    const Layout& output = operands.output();
    const std::size_t axis = resolve_axis(parameters.axis, output.rank());

    std::int64_t position = 0;
    for (const Layout* piece : operands.inputs) {
      const auto element_bytes = static_cast<std::int64_t>(size_of(output.dtype));
      pieces_.push_back(
          {{*piece, output.strides}, position * output.strides[axis] * element_bytes});
      position += piece->shape[axis];
    }
  }

  void launch(const Launch& launch, GpuStream& stream) const {
    for (std::size_t index = 0; index < pieces_.size(); ++index) {
      std::byte* place = launch.output() + pieces_[index].byte_offset;
      if (launch.input(index) != place) {
        pieces_[index].copy.launch(launch.input(index), place, stream);
      }
    }
  }

 private:
  struct Piece {
    StridedCopy copy;
    std::int64_t byte_offset = 0;
  };

  std::vector<Piece> pieces_;
};

Picker pick_along(std::size_t axis, const Operands& operands) {
  const Layout& data = operands.input(0);
  const Layout& indices = operands.input(1);

  // The axes of the indices take the place of one of the data's.
  Strides in_data(data.strides.begin(), data.strides.begin() + axis);
  in_data.resize(axis + indices.rank(), 0);
  std::copy(data.strides.begin() + axis + 1, data.strides.end(), std::back_inserter(in_data));

  Strides in_indices;
  in_indices.resize(axis, 0);
  std::ranges::copy(dense_strides(indices.shape), std::back_inserter(in_indices));
  in_indices.resize(in_data.size(), 0);

  return {.walk = {operands.output().shape, {in_data, in_indices}},
          .indices = {.size = size_of(indices.dtype)},
          .depth = 1,
          .sizes = {data.shape[axis]},
          .strides = {data.strides[axis]}};
}

Picker pick_blocks(const IndexedBlocks& blocks) {
  Shape shape = blocks.positions;
  Strides in_data = blocks.position_strides;
  Strides in_indices = dense_strides(shape);
  for (std::int64_t& stride : in_indices) {
    stride *= std::ssize(blocks.sizes);
  }

  if (blocks.block_size != 1) {
    shape.push_back(blocks.block_size);
    in_data.push_back(1);
    in_indices.push_back(0);
  }

  Picker picker{.walk = {shape, {in_data, in_indices}},
                .indices = {.size = sizeof(std::int64_t)},
                .depth = blocks.sizes.size()};
  std::ranges::copy(blocks.sizes, picker.sizes.begin());
  std::ranges::copy(blocks.strides, picker.strides.begin());
  return picker;
}

class GatherKernel {
 public:
  GatherKernel(AxisParameters parameters, const Operands& operands)
      : GatherKernel(pick_along(resolve_axis(parameters.axis, operands.input(0).rank()), operands),
                     operands) {}

  GatherKernel(const IndexedBlocks& blocks, const Operands& operands)
      : GatherKernel(pick_blocks(blocks), operands) {}

  void launch(const Launch& launch, GpuStream& stream) const {
    GatherElements function{picker_, {launch.input(0), size_}, {launch.output(), size_}};
    function.picker.indices.start = launch.input(1);
    stream.launch(function, count_);
  }

 private:
  GatherKernel(const Picker& picker, const Operands& operands)
      : picker_(picker),
        size_(size_of(operands.output().dtype)),
        count_(operands.output().element_count()) {}

  Picker picker_;
  std::size_t size_;
  std::int64_t count_;
};

class ScatterKernel {
 public:
  ScatterKernel(const IndexedBlocks& blocks, const Operands& operands)
      : copy_(operands.input(0), operands.output().strides),
        picker_(pick_blocks(blocks)),
        size_(size_of(operands.output().dtype)),
        place_count_(operands.output().element_count()),
        update_count_(operands.input(2).element_count()) {}

  std::size_t workspace_bytes() const { return place_count_ * sizeof(*ScatterElements::claims); }

  void launch(const Launch& launch, GpuStream& stream) const {
    copy_.launch(launch.input(0), launch.output(), stream);

    ScatterElements function{picker_,
                             {launch.input(2), size_},
                             {launch.output(), size_},
                             reinterpret_cast<unsigned long long*>(launch.workspace)};
    function.picker.indices.start = launch.input(1);

    using enum ScatterElements::Pass;
    for (const ScatterElements::Pass pass : {clear, claim, write}) {
      function.pass = pass;
      stream.launch(function, update_count_);
    }
  }

 private:
  StridedCopy copy_;
  Picker picker_;
  std::size_t size_;
  std::int64_t place_count_;
  std::int64_t update_count_;
};

}  // namespace

void register_movement(KernelRegistry& registry) {
  add_kernel<CopyKernel>(registry, copy_primitive);
  add_kernel<ConcatenateKernel>(registry, concatenate_primitive);
  add_kernel<GatherKernel>(registry, gather_primitive);
  add_kernel<GatherKernel>(registry, gather_blocks_primitive);
  add_kernel<ScatterKernel>(registry, scatter_blocks_primitive);
}

}  // namespace headrace::cuda
