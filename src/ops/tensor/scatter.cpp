#include "base/data_types.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "ops/tensor/scatter_mean.h"
#include "primitives/scalar/math.h"

namespace headrace {
namespace {

enum class Combination : std::uint8_t { replace, add, multiply, maximum, minimum, mean };

template <class T>
T combine(Combination combination, T old, T update) {
  switch (combination) {
    case Combination::add:
      return scalar::add(old, update);
    case Combination::multiply:
      return scalar::multiply(old, update);
    case Combination::maximum:
      return scalar::maximum(old, update);
    default:
      return scalar::minimum(old, update);
  }
}

using CombineBlock = void (*)(Combination, std::byte* target, const std::byte* updates,
                              std::int64_t count);

template <class T>
void combine_block(Combination combination, std::byte* target, const std::byte* updates,
                   std::int64_t count) {
  auto* values = reinterpret_cast<T*>(target);
  for (std::int64_t index = 0; index < count; ++index) {
    values[index] = combine(combination, values[index], reinterpret_cast<const T*>(updates)[index]);
  }
}

/// Null for replacing, which needs no arithmetic.
CombineBlock combiner_for(Combination combination, DataType dtype) {
  if (combination == Combination::replace) {
    return nullptr;
  }
  return visit_native_type(dtype,
                           []<class T>(T /*type*/) -> CombineBlock { return &combine_block<T>; });
}

struct ScatterParameters {
  Places places;
  Combination combination = Combination::replace;
};

ScatterParameters with_combination(const Places& places, const Combination& combination) {
  return {places, combination};
}

/// Updates apply in order, so where an index repeats, the last one counts.
class ScatterKernel {
 public:
  ScatterKernel(const ScatterParameters& parameters, const Operands& operands)
      : places_(parameters.places),
        combination_(parameters.combination),
        dtype_(operands.output().dtype),
        combine_(combiner_for(combination_, dtype_)),
        size_(operands.output().element_count()) {}

  std::size_t workspace_bytes() const {
    const auto of_tallies = [&]<class T>(T /*type*/) { return size_ * sizeof(Tally<T>); };
    return combination_ == Combination::mean ? visit_native_type(dtype_, of_tallies) : 0;
  }

  void launch(const Launch& launch) const {
    if (combination_ == Combination::mean) {
      visit_native_type(dtype_,
                        [&]<class T>(T /*type*/) { scatter_mean<T>(places_, size_, launch); });
      return;
    }

    const std::size_t element_bytes = size_of(dtype_);
    if (launch.input(0) != launch.output()) {
      std::copy_n(launch.input(0), size_ * element_bytes, launch.output());
    }

    const std::byte* updates = launch.input(2);

    places_.walk(launch.input<std::int64_t>(1), [&](Range block) {
      const std::size_t block_bytes = block.count * element_bytes;
      std::byte* target = launch.output() + block.first * element_bytes;
      if (combine_ == nullptr) {
        copy_block(updates, block_bytes, target);
      } else {
        combine_(combination_, target, updates, block.count);
      }
      updates += block_bytes;
    });
  }

 private:
  Places places_;
  Combination combination_;
  DataType dtype_;
  CombineBlock combine_;
  std::int64_t size_;
};

class Scatter final : public Indexing {
 public:
  explicit Scatter(const Definition& definition)
      : Indexing(definition),
        combination_(static_cast<Combination>(
            definition.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}))) {}

  static void expand(Expansion& node) {
    // Replacing only moves elements, so a cache of 16 bits need not be widened.
    const bool is_exact = Scatter(node.definition()).combination_ == Combination::replace;
    const auto input = [&](std::size_t index) {
      return is_exact ? node.exact_input(index) : node.input(index);
    };
    node.keep_as<Scatter>({input(0), cast(node, node.input(1), DataType::int64), input(2)});
  }

  void infer(Inference& rule) const override {
    rule.require_same_type(0, 2);
    combiner_for(combination_, rule.dtype(0));
    if (combination_ == Combination::mean && rule.dtype(0) == DataType::boolean) {
      fail<ModelError>("booleans have no mean");
    }

    rule.set_facts({.dtype = rule.dtype(0), .shape = rule.input(0).shape});
    if (combination_ != Combination::mean) {
      rule.mark_updated(0);
    }
    if (const auto picked = picked_shape(rule)) {
      require_rank(rule.shape(2), picked->size(), "the updates");
      for (std::size_t axis = 0; axis < picked->size(); ++axis) {
        require_equal((*picked)[axis], rule.shape(2)[axis],
                      "the sizes of the places and the updates");
      }
    }
  }

  void convert(Conversion& node, Emitter& emit) const override {
    // The other combinations must take the updates in order.
    if (!emit.device().is_host() && combination_ == Combination::replace) {
      launch_on_blocks(scatter_blocks_primitive, node, emit);
    } else {
      const auto parameters = emit.apply<&with_combination>(
          "with_combination", emit_places(node, emit), emit.constant(combination_));
      node.launch_on_host<ScatterKernel>("scatter", parameters, {0, 1, 2});
    }
  }

 private:
  Combination combination_;
};

void expand_tensor_scatter(Expansion& node) {
  const std::int64_t axis = node.definition().integer("axis", -2);
  Value* cache = node.exact_input(0);
  Value* update = node.exact_input(1);

  Term places = positions_along(node, update, axis);
  if (Value* starts = node.optional_input(2)) {
    places = places + along_axis(node, starts, update, 0);
  }
  if (node.definition().choice("mode", {"linear", "circular"}) == 1) {
    places = Term(node, node.apply("Mod", {places, size_along({node, cache}, axis)}));
  }

  Value* indices = node.apply("Expand", {places, sizes_of(node, update)});
  node.set_output(node.apply("ScatterElements", {cache, indices, update}, {{"axis", axis}}));
}

}  // namespace

void register_scatter(Registrar& registrar) {
  registrar.add_expansion("Scatter", 9, &Scatter::expand);
  registrar.add_expansion("ScatterElements", 11, &Scatter::expand);
  registrar.add_expansion("ScatterND", 11, &Scatter::expand);
  registrar.add_expansion("TensorScatter", 24, &expand_tensor_scatter);
}

}  // namespace headrace
