#include <array>
#include <cmath>
#include <limits>

#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/math/lines.h"
#include "ops/registrar.h"
#include "primitives/scalar/math.h"

namespace headrace {
namespace {

/// Neighbouring lines share their cache lines, and this many floats fill one.
constexpr std::int64_t lines_at_once = 16;

/// A sum of exponentials, as `exp(peak) * (1 + rest)`, so that nothing overflows and small terms
/// are not lost beside the largest.
struct ExponentialSum {
  double peak = -std::numeric_limits<double>::infinity();
  double rest = 0;

  /// Adds `exp(x)`.
  ExponentialSum operator+(double x) const {
    if (x > peak) {
      return {x, (1 + rest) * std::exp(peak - x)};
    }
    return {peak, std::isinf(x) ? rest : rest + std::exp(x - peak)};
  }

  /// The logarithm.
  template <std::floating_point T>
  explicit operator T() const {
    return static_cast<T>(peak + std::log1p(rest));
  }
};

/// CumSum, CumProd and LogCumSumExp. Inputs: the data and the axis.
class Cumulative final : public HostOperation {
 public:
  explicit Cumulative(const Definition& definition)
      : is_logarithmic_(definition.type == "LogCumSumExp"),
        multiplies_(definition.type == "CumProd"),
        is_exclusive_(!is_logarithmic_ && definition.flag("exclusive")),
        is_reversed_(!is_logarithmic_ && definition.flag("reverse")) {}

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    if (is_logarithmic_) {
      rule.require_type(0, {DataType::float32, DataType::float64});
    }
    visit_native_type(rule.dtype(0), [](auto /*type*/) {});

    rule.set_facts({.dtype = rule.dtype(0), .shape = rule.input(0).shape});
    if (const Dim axis = rule.scalar(1); axis.is_number() && rule.has_ranks()) {
      rule.link_axes_but(0, resolve_axis(axis.value(), rule.shape(0).size()));
    }
  }

 private:
  std::string_view kernel_name() const override { return "accumulate"; }

  void compute(const HostLaunch& launch) const override {
    visit_native_type(launch.output_layout().dtype, [&]<class T>(T /*type*/) {
      // In float32, a long sum of like terms would round the same way at every step.
      using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

      if (!is_logarithmic_) {
        accumulate<T>(
            launch, Total(multiplies_), [multiplies = multiplies_](Total total, Total term) {
              return multiplies ? scalar::multiply(total, term) : scalar::add(total, term);
            });
      } else if constexpr (std::floating_point<T>) {
        accumulate<T>(launch, ExponentialSum(), std::plus());
      }
    });
  }

  template <class T>
  void accumulate(const HostLaunch& launch, auto start, auto combine) const {
    const Lines lines(launch.output_layout().shape, launch.integers(1)[0]);

    for (std::int64_t block = 0; block < lines.outer && lines.length > 0; ++block) {
      const T* input = launch.input<T>(0) + block * lines.length * lines.stride;
      T* output = launch.output<T>() + block * lines.length * lines.stride;

      std::int64_t line = 0;
      for (; line + lines_at_once <= lines.stride; line += lines_at_once) {
        accumulate_lines<lines_at_once>(lines, input + line, output + line, start, combine);
      }
      for (; line < lines.stride; ++line) {
        accumulate_lines<1>(lines, input + line, output + line, start, combine);
      }
    }
  }

  template <std::int64_t count, class T, class Total>
  void accumulate_lines(Lines lines, const T* __restrict input, T* __restrict output, Total start,
                        auto combine) const {
    const bool is_exclusive = is_exclusive_;
    std::array<Total, count> totals;
    totals.fill(start);

    for (std::int64_t step = 0; step < lines.length; ++step) {
      const std::int64_t offset = (is_reversed_ ? lines.length - 1 - step : step) * lines.stride;
      for (std::int64_t line = 0; line < count; ++line) {
        const Total before = totals[line];
        totals[line] = combine(before, input[offset + line]);
        output[offset + line] = static_cast<T>(is_exclusive ? before : totals[line]);
      }
    }
  }

  bool is_logarithmic_;
  bool multiplies_;
  bool is_exclusive_;
  bool is_reversed_;
};

}  // namespace

void register_cumulative(Registrar& registrar) {
  registrar.add<Cumulative>("CumSum", 11);
  registrar.add<Cumulative>("CumProd", 26);
  registrar.add_expansion("LogCumSumExp", 29, [](Expansion& node) {
    node.keep_as<Cumulative>(
        {node.input(0), node.integers({node.definition().integer("axis", 0)})});
  });
}

}  // namespace headrace
