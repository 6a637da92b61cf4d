#include <cmath>
#include <numbers>
#include <utility>

#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/pointwise/term.h"
#include "ops/registrar.h"

// The tables that go with a transform: windows and mel filters. They are made in float64.

namespace headrace {
namespace {

DataType table_type(const Expansion& node) {
  return data_type_from_onnx(node.definition().integer("output_datatype", 1));
}

/// The weights of the cosines of 0, 1 and 2 times the angle.
Expander expand_cosine_window(const std::array<double, 3>& weights) {
  return [weights](Expansion& node) {
    const Term size = Term(node, node.input(0)).to(DataType::int64);
    const Term period =
        size.to(DataType::float64) - (node.definition().flag("periodic", true) ? 0 : 1);
    const Term steps = size.like(0).apply("Range", {size, size.like(1)}).to(DataType::float64);
    const Term angles = steps * (2 * std::numbers::pi) / period;

    const auto wave = [&](int multiple) {
      return (angles * multiple).then(Function::cosine) * weights[multiple];
    };
    node.set_output_as(table_type(node), angles.like(weights[0]) + wave(1) + wave(2));
  };
}

void expand_hamming_window(Expansion& node) {
  const Definition& definition = node.definition();
  expand_cosine_window({definition.number("alpha", 0.54F), -definition.number("beta", 0.46F), 0})(
      node);
}

/// Inputs: the number of filters and the transform's length; then, as float64, that length, the
/// sample rate, and the two edges in hertz.
class MelFilters final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "MelFilters";

  /// The result is float32 if that is wanted, and else float64.
  explicit MelFilters(DataType wanted)
      : dtype_(wanted == DataType::float32 ? wanted : DataType::float64) {}

  auto identity() const { return std::tie(dtype_); }

  bool reads_elements(std::size_t input) const override { return input < 2; }

  void infer(Inference& rule) const override {
    for (std::size_t input = 0; input < rule.input_count(); ++input) {
      rule.require_one_element(input);
    }
    rule.set_type(dtype_);
    rule.set_shape({floor_divide(rule.scalar(1), 2) + 1, rule.scalar(0)});
  }

 private:
  std::string_view kernel_name() const override { return "mel_filters"; }

  void compute(const HostLaunch& launch) const override {
    if (dtype_ == DataType::float32) {
      compute_as<float>(launch);
    } else {
      compute_as<double>(launch);
    }
  }

  template <class T>
  static void compute_as(const HostLaunch& launch) {
    const std::int64_t filters = launch.output_layout().shape[1];
    const std::span output = launch.output_elements<T>();
    std::ranges::fill(output, T());

    // Each is a triangle that rises from the peak of the one before, and falls to that of the next.
    std::int64_t peak = filters == 0 ? 0 : corner(launch, 0);
    std::int64_t high = filters == 0 ? 0 : corner(launch, 1);

    for (std::int64_t filter = 0; filter < filters; ++filter) {
      const std::int64_t low = std::exchange(peak, std::exchange(high, corner(launch, filter + 2)));

      output[peak * filters + filter] = 1;
      for (std::int64_t bin = low; bin < peak; ++bin) {
        output[bin * filters + filter] =
            static_cast<T>(static_cast<double>(bin - low) / static_cast<double>(peak - low));
      }
      for (std::int64_t bin = peak; bin < high; ++bin) {
        output[bin * filters + filter] =
            static_cast<T>(static_cast<double>(high - bin) / static_cast<double>(high - peak));
      }
    }
  }

  static double to_mel(double hertz) { return 2595 * std::log10(1 + hertz / 700); }

  static double to_hertz(double mel) { return 700 * (std::pow(10, mel / 2595) - 1); }

  static std::int64_t corner(const HostLaunch& launch, std::int64_t index) {
    const Shape& shape = launch.output_layout().shape;
    const double length = *launch.input<double>(2);
    const double rate = *launch.input<double>(3);
    const double lowest = to_mel(*launch.input<double>(4));
    const double step =
        (to_mel(*launch.input<double>(5)) - lowest) / static_cast<double>(shape[1] + 2);

    const double hertz = to_hertz(lowest + static_cast<double>(index) * step);
    const double bin = std::floor((length + 1) * hertz / rate);
    if (!(bin >= 0 && bin < static_cast<double>(shape[0]))) {
      fail<InputError>("{} Hz lies outside the spectrum at a sample rate of {}", hertz, rate);
    }
    return static_cast<std::int64_t>(bin);
  }

  DataType dtype_;
};

void expand_mel_weight_matrix(Expansion& node) {
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  for (std::size_t input = 1; input <= 4; ++input) {
    inputs.push_back(cast(node, node.input(input), DataType::float64));
  }
  node.set_output_as(table_type(node), node.apply(MelFilters(table_type(node)), inputs));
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
