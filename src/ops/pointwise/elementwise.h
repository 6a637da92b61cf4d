#pragma once

#include <array>

#include "base/elements.h"
#include "base/errors.h"
#include "ops/host_operation.h"

namespace headrace {

/// A function of one element from each input, which no pointwise program can compute.
class ElementwiseOperation : public HostOperation {
 public:
  void infer(Inference& rule) const final {
    if (rule.input_count() != arity()) {
      fail<ModelError>("it needs {} inputs", arity());
    }

    rule.set_type(result_type(rule));
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape;
    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      shape = broadcast(shape, rule.shape(index));
    }
    rule.set_shape(shape);

    for (std::size_t index = 0; index < rule.input_count(); ++index) {
      rule.link_broadcast_axes(index);
    }
  }

 protected:
  /// Sets each element of the output to `function` of the inputs', which have these types.
  template <class... Inputs, class Function>
  static void map_elements(const HostLaunch& launch, const Function& function) {
    map_elements<Inputs...>(launch, function, std::index_sequence_for<Inputs...>());
  }

 private:
  virtual std::size_t arity() const { return 1; }

  /// It checks the inputs' types too.
  virtual DataType result_type(const Inference& rule) const = 0;

  template <class... Inputs, class Function, std::size_t... Index>
  static void map_elements(const HostLaunch& launch, const Function& function,
                           std::index_sequence<Index...> /*indices*/) {
    const Shape& shape = launch.output_layout().shape;
    auto* output = launch.output<std::invoke_result_t<Function, Inputs...>>();
    const std::array strides = {broadcast_to(launch.input_layout(Index), shape).strides...};

    for_each_index(shape, [&](const Shape& position) {
      *output++ = function(launch.input<Inputs>(Index)[offset_of(position, strides[Index])]...);
    });
  }
};

}  // namespace headrace
