#include "ops/neural/pool.h"

#include "base/data_types.h"
#include "base/elements.h"
#include "lowering/emit/channels_last.h"
#include "ops/neural/channels.h"
#include "ops/neural/indexed_max_pool.h"
#include "ops/neural/plain_windows.h"
#include "ops/neural/window.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"
#include "primitives/convolution.h"

namespace headrace {
namespace {

/// The part of a rule that all pools share, for each of their outputs.
void infer_pooled_shape(Inference& rule, const WindowGeometry& geometry) {
  const Dims taps = geometry.declared_taps();

  for (std::size_t output = 0; output < rule.output_count(); ++output) {
    if (rule.has_ranks()) {
      const Dims& input = rule.shape(0);
      const Dims sizes = geometry.output_sizes(spatial_sizes(input), taps);
      rule.set_shape(with_spatial_sizes(input[0], input[1], sizes), output);
    } else {
      rule.set_rank(2 + taps.size(), output);
    }
  }
}

Window window_of(const Inference& rule, const WindowGeometry& geometry) {
  return geometry.resolve(spatial_sizes(rule.shape(0)), geometry.declared_taps());
}

/// Whether the host's kernel pools a plane by itself sooner than a transposed tensor.
bool suits_planes(const Window& window) {
  constexpr std::int64_t least_width = 24;

  const WindowAxis& width = window.back();
  return window.size() <= 2 && width.output >= least_width && fits_plane_pool(window[0], width);
}

/// The input as a kernel takes it: with its channels last, or if it is stored in planes and that
/// saves a copy, each of them as a sample.
template <bool allows_planes>
Layout as_pixels(const Layout& input, const PoolParameters& parameters) {
  Shape planes(input.shape.begin() + 1, input.shape.end());
  planes[0] *= input.shape[0];
  planes.push_back(1);

  const bool takes_planes =
      allows_planes && input.strides.back() == 1 && suits_planes(parameters.window);
  return (takes_planes ? reshaped(input, planes) : std::nullopt).value_or(channels_last(input));
}

/// What the kernel writes for those pixels.
Layout pooled_pixels(const Layout& pixels, const Layout& result) {
  Shape shape = pixels.shape;
  std::copy(result.shape.begin() + row_axis, result.shape.end(), shape.begin() + 1);
  return Layout::dense(result.dtype, shape);
}

/// The same in the result's own shape.
Layout pooled_layout(const Layout& pixels, const Layout& shape) {
  return pixels.shape.back() == 1 ? shape : stored_as_nhwc(shape);
}

/// A sum or a mean of bytes gives floats, and has their zero point as a second input.
class Pool final : public Operation {
 public:
  static constexpr std::string_view type_name = "Pool";

  Pool(const Definition& definition, Pooling pooling) : geometry_(definition), pooling_(pooling) {}

  auto identity() const { return std::tie(geometry_, pooling_); }

  const WindowGeometry& geometry() const { return geometry_; }

  Pooling pooling() const { return pooling_; }

  void infer(Inference& rule) const override {
    if (pooling_ == Pooling::maximum) {
      rule.require_type(0, {DataType::float32, DataType::int8, DataType::uint8});
      rule.mark_moved(0);
    } else if (!rule.has_input(1)) {
      rule.require_type(0, {DataType::float32, DataType::float64});
    }
    require_window_rank(geometry_.declared_taps());

    rule.set_type(rule.has_input(1) ? DataType::float32 : rule.dtype(0));
    infer_pooled_shape(rule, geometry_);
    if (rule.has_ranks()) {
      rule.link_axis(0, 0, 0);
      rule.link_axis(0, 1, 1);
      rule.link(geometry_.row_link(geometry_.declared_taps()[0]));
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    const auto parameters = node.evaluate_with_halo<&Pool::parameters>("window");
    const DataType dtype = node.node().output()->facts.dtype;

    if (dtype == DataType::float64) {
      node.launch_on_host<PlainPoolKernel>("plain_pool", parameters, {0});
      return;
    }

    std::vector<TensorHandle> operands = node.inputs();
    const Handle<Layout> given = operands[0].layout;
    const Handle<Layout> pixels =
        node.node().inputs[0]->facts.dtype == DataType::float32 && emit.device().is_host()
            ? emit.apply<&as_pixels<true>>("as_pixels", given, parameters)
            : emit.apply<&as_pixels<false>>("as_pixels", given, parameters);
    operands[0] = emit.with_dense_rows(emit.view(operands[0], pixels));

    const Handle<Layout> shape = node.output_shape();
    const std::vector<TensorHandle> outputs = emit.launch(
        emit.kernel_for(dtype == DataType::float32 ? pool_primitive : byte_max_pool_primitive),
        parameters.id, operands,
        {{shape, emit.apply<&pooled_pixels>("pooled_pixels", pixels, shape)}});
    node.set_output(
        {shape, emit.apply<&pooled_layout>("pooled_layout", pixels, shape), outputs.front().data});
  }

 private:
  PoolParameters parameters(const Inference& rule) const {
    return {window_of(rule, geometry_), pooling_};
  }

  WindowGeometry geometry_;
  Pooling pooling_;
};

/// MaxPool in full. The indices count through the batch, so no axis passes independently.
class IndexedMaxPool final : public Operation {
 public:
  explicit IndexedMaxPool(const Definition& definition)
      : geometry_(definition), is_column_major_(definition.flag("storage_order")) {}

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64, DataType::int8, DataType::uint8});
    rule.set_type(rule.dtype(0));
    if (rule.output_count() > 1) {
      rule.set_type(DataType::int64, 1);
    }
    infer_pooled_shape(rule, geometry_);
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<IndexedMaxPoolKernel>(
        "indexed_max_pool", node.evaluate<&IndexedMaxPool::parameters>("window"), {0});
  }

 private:
  IndexedMaxPoolParameters parameters(const Inference& rule) const {
    return {window_of(rule, geometry_), is_column_major_};
  }

  WindowGeometry geometry_;
  bool is_column_major_;
};

void expand_max_pool(Expansion& node) {
  if (node.has_output(1)) {
    node.round_inputs();
  }
  Value* input = node.input(0);
  const DataType dtype = input->facts.dtype;

  if (node.has_output(1) || (dtype != DataType::float32 && size_of(dtype) > 1)) {
    node.keep_as<IndexedMaxPool>({input});
    return;
  }

  // It concerns only the indices.
  node.definition().ignore({"storage_order"});
  node.set_output(node.apply(Pool(node.definition(), Pooling::maximum), {input}));
}

void expand_average_pool(Expansion& node) {
  const bool counts_padding = node.definition().flag("count_include_pad");
  const Pool pool(node.definition(), counts_padding ? Pooling::padded_mean : Pooling::mean);
  node.set_output(node.apply(pool, {node.input(0)}));
}

void expand_lp_pool(Expansion& node) {
  node.set_output(lp_norm(node, node.input(0), [&](Value* powers) {
    return node.apply(Pool(node.definition(), Pooling::sum), {powers});
  }));
}

Value* reduce_planes(Expansion& node, std::string_view reduction, Value* value) {
  return node.apply(reduction, {value, spatial_axes(node, value)},
                    {{"noop_with_empty_axes", std::int64_t{1}}});
}

Expander expand_global_pool(std::string_view reduction) {
  return [reduction](Expansion& node) {
    node.set_output(reduce_planes(node, reduction, node.input(0)));
  };
}

void expand_global_lp_pool(Expansion& node) {
  node.set_output(lp_norm(node, node.input(0),
                          [&](Value* powers) { return reduce_planes(node, "ReduceSum", powers); }));
}

}  // namespace

const WindowGeometry* max_pool_geometry(const Node& node) {
  const auto* pool = node.as<Pool>();
  return pool != nullptr && pool->pooling() == Pooling::maximum ? &pool->geometry() : nullptr;
}

void register_pool(Registrar& registrar) {
  registrar.add_expansion("MaxPool", 1, &expand_max_pool);
  registrar.add_expansion("AveragePool", 7, &expand_average_pool);
  registrar.add_expansion("LpPool", 2, &expand_lp_pool);
  registrar.add_expansion("GlobalAveragePool", 1, expand_global_pool("ReduceMean"));
  registrar.add_expansion("GlobalMaxPool", 1, expand_global_pool("ReduceMax"));
  registrar.add_expansion("GlobalLpPool", 2, &expand_global_lp_pool);
}

}  // namespace headrace
