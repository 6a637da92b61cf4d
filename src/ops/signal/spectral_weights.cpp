#include <cmath>
#include <numbers>

#include "base/data_types.h"
#include "ops/pointwise/pointwise.h"
#include "ops/registrar.h"

// The tables that go with a transform: windows and mel filters. They are made in float64.

namespace headrace {
namespace {

void set_table(Expansion& node, Value* table) {
  const DataType dtype = data_type_from_onnx(node.definition().integer("output_datatype", 1));
  node.set_output_as(dtype, table);
}

/// The weights of the cosines of 0, 1 and 2 times the angle.
Expander expand_cosine_window(const std::array<double, 3>& weights) {
  return [weights](Expansion& node) {
    Value* size = cast(node, node.input(0), DataType::int64);
    Value* steps =
        cast(node, node.apply("Range", {node.scalar(size, 0), size, node.scalar(size, 1)}),
             DataType::float64);

    Value* period = cast(node, size, DataType::float64);
    if (!node.definition().flag("periodic", true)) {
      period = apply(node, Function::subtract, {period, node.scalar(period, 1)});
    }

    const auto times = [&](Value* value, double factor) {
      return apply(node, Function::multiply, {value, node.scalar(value, factor)});
    };
    Value* angles = apply(node, Function::divide, {times(steps, 2 * std::numbers::pi), period});

    Value* sum = node.scalar(angles, weights[0]);
    for (const int multiple : {1, 2}) {
      Value* cosines = apply(node, Function::cosine, {times(angles, multiple)});
      sum = apply(node, Function::add, {sum, times(cosines, weights[multiple])});
    }
    set_table(node, sum);
  };
}

void expand_hamming_window(Expansion& node) {
  const Definition& definition = node.definition();
  expand_cosine_window({definition.number("alpha", 0.54F), -definition.number("beta", 0.46F), 0})(
      node);
}

/// Inputs, as float64: the transform's length, the sample rate, and the two edges in hertz.
class MelFiltersKernel {
 public:
  MelFiltersKernel(const NoParameters& /*parameters*/, const Operands& operands)
      : bins_(operands.output().shape[0]), filters_(operands.output().shape[1]) {}

  void launch(const Launch& launch) const {
    auto* output = launch.output<double>();
    std::fill_n(output, bins_ * filters_, 0.0);

    // Each is a triangle that rises from the peak of the one before, and falls to that of the next.
    for (std::int64_t filter = 0; filter < filters_; ++filter) {
      const std::int64_t low = corner(launch, filter);
      const std::int64_t peak = corner(launch, filter + 1);
      const std::int64_t high = corner(launch, filter + 2);

      output[peak * filters_ + filter] = 1;
      for (std::int64_t bin = low; bin < peak; ++bin) {
        output[bin * filters_ + filter] =
            static_cast<double>(bin - low) / static_cast<double>(peak - low);
      }
      for (std::int64_t bin = peak; bin < high; ++bin) {
        output[bin * filters_ + filter] =
            static_cast<double>(high - bin) / static_cast<double>(high - peak);
      }
    }
  }

 private:
  static double to_mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }

  static double to_hertz(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

  std::int64_t corner(const Launch& launch, std::int64_t index) const {
    const double length = *launch.input<double>(0);
    const double rate = *launch.input<double>(1);
    const double lowest = to_mel(*launch.input<double>(2));
    const double step =
        (to_mel(*launch.input<double>(3)) - lowest) / static_cast<double>(filters_ + 2);

    const double hertz = to_hertz(lowest + static_cast<double>(index) * step);
    const double bin = std::floor((length + 1) * hertz / rate);
    if (!(bin >= 0 && bin < static_cast<double>(bins_))) {
      fail<InputError>("{} Hz lies outside the spectrum at a sample rate of {}", hertz, rate);
    }
    return static_cast<std::int64_t>(bin);
  }

  std::int64_t bins_;
  std::int64_t filters_;
};

/// Inputs: the number of filters and the transform's length, then those of the kernel.
class MelFilters final : public Operation {
 public:
  static constexpr std::string_view type_name = "MelFilters";

  bool reads_elements(std::size_t input) const override { return input < 2; }

  void infer(Inference& rule) const override {
    for (std::size_t input = 0; input < rule.input_count(); ++input) {
      rule.require_one_element(input);
    }
    rule.set_type(DataType::float64);
    rule.set_shape({floor_divide(rule.scalar(1), 2) + 1, rule.scalar(0)});
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<MelFiltersKernel>("mel_filters", NoParameters(), {2, 3, 4, 5});
  }
};

void expand_mel_weight_matrix(Expansion& node) {
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  for (std::size_t input = 1; input <= 4; ++input) {
    inputs.push_back(cast(node, node.input(input), DataType::float64));
  }
  set_table(node, node.apply(MelFilters(), inputs));
}

}  // namespace

void register_spectral_weights(Registrar& registrar) {
  registrar.add_expansion("HannWindow", 17, expand_cosine_window({0.5, -0.5, 0}));
  registrar.add_expansion("HammingWindow", 17, expand_cosine_window({25.0 / 46, -21.0 / 46, 0}));
  registrar.add_expansion("HammingWindow", 29, &expand_hamming_window);
  registrar.add_expansion("BlackmanWindow", 17, expand_cosine_window({0.42, -0.5, 0.08}));

  registrar.add_expansion("MelWeightMatrix", 17, &expand_mel_weight_matrix);
}

}  // namespace headrace
