#include "extension/plugin_converter.h"

#include "base/data_types.h"
#include "base/errors.h"
#include "lowering/emit/conversion.h"

namespace headrace {
namespace {

using extension::Array;

template <class Item>
const Item& item_at(const std::vector<Item>& items, std::size_t index, std::string_view role) {
  if (index >= items.size()) {
    fail<ModelError>("its plugin asks for {} {}, but there are only {}", role, index, items.size());
  }
  return items[index];
}

struct KernelSetup {
  SharedNode node;
  extension::Kernel kernel;
};

class PluginKernel {
 public:
  PluginKernel(std::shared_ptr<const KernelSetup> setup, const Operands& operands)
      : setup_(std::move(setup)) {
    std::ranges::transform(operands.inputs, std::back_inserter(inputs_), describe);
    std::ranges::transform(operands.outputs, std::back_inserter(outputs_), describe);
  }

  void launch(const Launch& launch) const {
    call_plugin([&] { setup_->kernel.run(PluginLaunch(*this, launch)); });
  }

 private:
  class PluginLaunch final : public extension::Launch {
   public:
    PluginLaunch(const PluginKernel& kernel, const headrace::Launch& launch)
        : kernel_(kernel), launch_(launch) {}

    const extension::Node& node() const override { return *kernel_.setup_->node; }

    std::size_t input_count() const override { return kernel_.inputs_.size(); }

    Array input(std::size_t index) const override {
      Array array = item_at(kernel_.inputs_, index, "input");
      array.data = const_cast<std::byte*>(launch_.input(index));
      return array;
    }

    std::size_t output_count() const override { return kernel_.outputs_.size(); }

    Array output(std::size_t index) const override {
      Array array = item_at(kernel_.outputs_, index, "output");
      array.data = launch_.output(index);
      return array;
    }

   private:
    const PluginKernel& kernel_;
    const headrace::Launch& launch_;
  };

  static Array describe(const Layout* layout) { return {layout->dtype, layout->shape}; }

  std::shared_ptr<const KernelSetup> setup_;
  std::vector<Array> inputs_;
  std::vector<Array> outputs_;
};

struct Derivation {
  DataType dtype = DataType::undefined;
  std::function<Shape(const std::vector<Shape>&)> derive;
};

/// Inputs: a `Derivation`, then the tensors' shapes.
void run_derivation(const KernelContext& context) {
  std::vector<Shape> shapes;
  for (std::size_t index = 1; index < context.input_count; ++index) {
    shapes.push_back(context.input<Layout>(index).shape);
  }

  const auto& derivation = context.input<Derivation>(0);
  context.output<Layout>(0) =
      Layout::dense(derivation.dtype, call_plugin([&] { return derivation.derive(shapes); }));
}

void require_ruled_shape(const Layout& given, const Layout& ruled) {
  if (given.dtype != ruled.dtype || given.shape != ruled.shape) {
    fail<ModelError>("its converter gives {}, where its rules give {}", to_string(given),
                     to_string(ruled));
  }
}

class PluginLowering final : public extension::Lowering {
 public:
  PluginLowering(SharedNode node, bool has_effect, Conversion& conversion, Emitter& emit)
      : node_(std::move(node)), has_effect_(has_effect), conversion_(conversion), emit_(emit) {
    for (std::size_t index = 0; index < node_->input_types.size(); ++index) {
      inputs_.push_back(conversion.has_input(index) ? add(conversion.input(index))
                                                    : TensorHandle{});
    }
  }

  const extension::Node& node() const override { return *node_; }

  TensorHandle input(std::size_t index) override { return item_at(inputs_, index, "input"); }

  ShapeHandle output_shape(std::size_t index) override {
    return add(item_at(conversion_.output_shapes(), index, "output"));
  }

  ShapeHandle shape_of(TensorHandle tensor) override { return add(find(tensor).shape); }

  ShapeHandle derive_shape(DataType dtype, const std::vector<TensorHandle>& tensors,
                           std::function<Shape(const std::vector<Shape>&)> derive) override {
    require_computable(dtype);
    KernelCall call{.kernel = {"derive_shape", &run_derivation},
                    .inputs = {emit_.constant(Derivation{dtype, std::move(derive)}).id},
                    .results = {Result::of<Layout>()}};
    for (const TensorHandle tensor : tensors) {
      call.inputs.push_back(find(tensor).shape.id);
    }
    return add(emit_.graph().result<Layout>(emit_.graph().emit(std::move(call))));
  }

  std::vector<TensorHandle> launch(extension::Kernel kernel,
                                   const std::vector<TensorHandle>& inputs,
                                   const std::vector<ShapeHandle>& shapes) override {
    const auto setup = std::make_shared<const KernelSetup>(KernelSetup{node_, std::move(kernel)});

    std::vector<Lowered> operands;
    operands.reserve(inputs.size());
    for (const TensorHandle input : inputs) {
      operands.push_back(input == TensorHandle{} ? Lowered() : emit_.dense(find(input)));
    }

    std::vector<Lowered> outputs;
    outputs.reserve(shapes.size());
    for (const ShapeHandle shape : shapes) {
      outputs.push_back({find(shape), find(shape)});
    }

    // The program holds the setup, and with it the kernel's name.
    using Setup = std::shared_ptr<const KernelSetup>;
    TensorKernel launcher = make_tensor_kernel<PluginKernel, Setup>(setup->kernel.name);
    launcher.launch.has_effect = has_effect_;

    std::vector<TensorHandle> results;
    for (const Lowered& result :
         emit_.launch(launcher, emit_.constant(setup).id, operands, std::move(outputs))) {
      results.push_back(add(result));
    }
    return results;
  }

  void set_output(std::size_t index, TensorHandle tensor) override {
    const Handle<Layout> ruled = item_at(conversion_.output_shapes(), index, "output");
    if (find(tensor).shape != ruled) {
      emit_.check<&require_ruled_shape>("check_output", find(tensor).shape, ruled);
    }
    conversion_.set_output(find(tensor), index);
  }

 private:
  using Lowered = headrace::TensorHandle;

  // A handle is a position in one of the lists, counted from 1.

  TensorHandle add(const Lowered& tensor) {
    tensors_.push_back(tensor);
    return static_cast<TensorHandle>(tensors_.size());
  }

  ShapeHandle add(Handle<Layout> shape) {
    shapes_.push_back(shape);
    return static_cast<ShapeHandle>(shapes_.size());
  }

  Lowered find(TensorHandle tensor) const { return find_in(tensors_, tensor); }

  Handle<Layout> find(ShapeHandle shape) const { return find_in(shapes_, shape); }

  template <class Item, class Key>
  static Item find_in(const std::vector<Item>& items, Key handle) {
    const auto number = static_cast<std::size_t>(handle);
    if (number == 0 || number > items.size()) {
      fail<ModelError>("its converter uses an input that is left out, or another node's handle");
    }
    return items[number - 1];
  }

  SharedNode node_;
  bool has_effect_;
  Conversion& conversion_;
  Emitter& emit_;

  std::vector<Lowered> tensors_;
  std::vector<Handle<Layout>> shapes_;
  std::vector<TensorHandle> inputs_;
};

}  // namespace

Converter plugin_converter(extension::Converter converter, SharedNode node, bool has_effect) {
  return [converter = std::move(converter), node = std::move(node), has_effect](
             Conversion& conversion, Emitter& emit) {
    PluginLowering lowering(node, has_effect, conversion, emit);
    call_plugin([&] { converter(lowering); });

    for (std::size_t index = 0; index < conversion.output_count(); ++index) {
      if (std::holds_alternative<std::monostate>(conversion.output(index))) {
        fail<ModelError>("its converter does not set output {}", index);
      }
    }
  };
}

}  // namespace headrace
