#include "base/data_types.h"
#include "ops/element_size.h"
#include "ops/registrar.h"
#include "ops/shape/sizes.h"
#include "ops/tensor/scatter_mean.h"
#include "primitives/scalar/math.h"

namespace headrace {
namespace {

enum class Combination : std::uint8_t { replace, add, multiply, maximum, minimum, mean };

/// Applies some of the updates to the output.
using ApplyUpdates = void (*)(const Places& places, Range items, const Launch& launch);

template <class T, T (*combine)(T, T)>
void combine_updates(const Places& places, Range items, const Launch& launch) {
  places.walk(items, launch.input<std::int64_t>(1),
              [updates = launch.input<T>(2), values = launch.output<T>()](
                  std::int64_t place, std::int64_t position, std::int64_t count) {
                for (std::int64_t index = 0; index < count; ++index) {
                  values[place + index] = combine(values[place + index], updates[position + index]);
                }
              });
}

/// Null for replacing, which needs no arithmetic.
ApplyUpdates combiner_for(Combination combination, DataType dtype) {
  if (combination == Combination::replace) {
    return nullptr;
  }

  return visit_native_type(dtype, [&]<class T>(T /*type*/) -> ApplyUpdates {
    switch (combination) {
      case Combination::add:
        return &combine_updates<T, scalar::add<T>>;
      case Combination::multiply:
        return &combine_updates<T, scalar::multiply<T>>;
      case Combination::maximum:
        return &combine_updates<T, scalar::maximum<T>>;
      default:
        return &combine_updates<T, scalar::minimum<T>>;
    }
  });
}

/// Into how many equal parts the updates can be cut, of which no two touch the same element. That
/// is along the leading axes of the positions that move through the data by themselves.
std::int64_t disjoint_parts(const Places& places) {
  const IndexedBlocks& blocks = places.blocks;
  std::int64_t parts = 1;
  for (std::size_t axis = 0; axis < blocks.positions.size() && blocks.position_strides[axis] != 0;
       ++axis) {
    parts *= blocks.positions[axis];
  }
  return places.runs == nullptr ? parts : 1;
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
        size_(operands.output().element_count()),
        threads_(operands) {}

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

    const std::size_t bytes = size_of(dtype_);
    if (launch.input(0) != launch.output()) {
      threads_.share(size_, work_of(bytes) / 16, [&](Range some, int /*slot*/) {
        std::copy_n(launch.input(0) + some.first * bytes, some.count * bytes,
                    launch.output() + some.first * bytes);
      });
    }

    const std::int64_t parts = disjoint_parts(places_);
    const std::int64_t items = parts == 0 ? 0 : places_.count() / parts;
    const double cycles = work_of(items, 8 + places_.blocks.block_size) / 2;

    threads_.share(parts, cycles, [&](Range some, int /*slot*/) {
      const Range range{some.first * items, some.count * items};
      if (combine_ != nullptr) {
        combine_(places_, range, launch);
      } else {
        replace(range, launch);
      }
    });
  }

 private:
  void replace(Range items, const Launch& launch) const {
    visit_element_size(size_of(dtype_), [&](auto bytes) {
      places_.walk(items, launch.input<std::int64_t>(1),
                   [bytes, updates = launch.input(2), result = launch.output()](
                       std::int64_t place, std::int64_t position, std::int64_t count) {
                     copy_block(updates + position * bytes, count, bytes, result + place * bytes);
                   });
    });
  }

  Places places_;
  Combination combination_;
  DataType dtype_;
  ApplyUpdates combine_;
  std::int64_t size_;
  HostThreads threads_;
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
