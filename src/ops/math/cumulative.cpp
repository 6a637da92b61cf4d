#include <array>
#include <cmath>
#include <limits>

#include "base/data_types.h"
#include "ops/host_operation.h"
#include "ops/math/lines.h"
#include "ops/registrar.h"
#include "platform/wide_vectors.h"
#include "primitives/scalar/math.h"

namespace headrace {
namespace {

/// Lines that lie side by side go together, in runs that the processor prefetches.
constexpr std::int64_t lines_at_once = 1024;

/// A sum of exponentials, as `exp(peak) * (1 + rest)`, so that nothing overflows and small terms
/// are not lost beside the largest.
struct ExponentialSum {
  double peak;
  double rest;

  static ExponentialSum empty() { return {-std::numeric_limits<double>::infinity(), 0}; }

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
    visit_native_type(launch.output_layout().dtype, [&]<class Number>(Number /*type*/) {
      // A sign makes no difference to sums and products that wrap.
      using T =
          typename std::conditional_t<std::signed_integral<Number>, std::make_unsigned<Number>,
                                      std::type_identity<Number>>::type;

      // In float32, a long sum of like terms would round the same way at every step.
      using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;

      if (multiplies_) {
        accumulate<T>(launch, Total(1), [](Total x, Total y) { return scalar::multiply(x, y); });
      } else if (!is_logarithmic_) {
        accumulate<T>(launch, Total(0), [](Total x, Total y) { return scalar::add(x, y); });
      } else if constexpr (std::floating_point<T>) {
        accumulate<T>(launch, ExponentialSum::empty(), std::plus());
      }
    });
  }

  template <class T, class Total>
  void accumulate(const HostLaunch& launch, Total start, auto combine) const {
    const Lines lines(launch.output_layout().shape, launch.integers(1)[0]);

    const std::int64_t bands = lines.length == 0 ? 0 : divide_up(lines.stride, lines_at_once);
    const double cycles = work_of(lines.length, std::min(lines.stride, lines_at_once),
                                  is_logarithmic_     ? 60
                                  : lines.stride == 1 ? 3
                                                      : 0.5);

    // An exclusive result is the inclusive one, a step later.
    const std::int64_t step = is_reversed_ ? -lines.stride : lines.stride;
    const std::int64_t origin = is_reversed_ ? (lines.length - 1) * lines.stride : 0;
    const std::int64_t delay = is_exclusive_ ? 1 : 0;

    if (lines.stride == 1) {
      launch.threads.share(lines.outer * bands, cycles, [&](Range some, int /*slot*/) {
        for (std::int64_t line = some.first; line < some.end(); ++line) {
          const std::int64_t offset = line * lines.length + origin;
          T* output = launch.output<T>() + offset;
          *output = static_cast<T>(start);
          if (lines.length > delay) {
            accumulate_line(lines.length - delay, step, launch.input<T>(0) + offset,
                            output + delay * step, start, combine);
          }
        }
      });
      return;
    }

    launch.threads.for_each(lines.outer * bands, cycles, [&](std::int64_t band, int /*slot*/) {
      const std::int64_t block = band / bands;
      const std::int64_t first = band % bands * lines_at_once;
      const std::int64_t width = std::min(lines_at_once, lines.stride - first);
      const std::int64_t offset = block * lines.length * lines.stride + first + origin;

      T* output = launch.output<T>() + offset;
      std::fill_n(output, delay * width, static_cast<T>(start));
      if (lines.length > delay) {
        accumulate_band(width, lines.length - delay, step, launch.input<T>(0) + offset,
                        output + delay * step, start, combine);
      }
    });
  }

  template <class T, class Total>
  static void accumulate_line(std::int64_t length, std::int64_t step, const T* input, T* output,
                              Total total, auto combine) {
    for (std::int64_t index = 0; index < length; ++index) {
      total = combine(total, input[index * step]);
      output[index * step] = static_cast<T>(total);
    }
  }

  template <class T, class Total>
  static void accumulate_band(std::int64_t width, std::int64_t length, std::int64_t step,
                              const T* input, T* output, Total start, auto combine) {
    with_wide_vectors([=] {
      std::array<Total, lines_at_once> totals;
      std::fill_n(totals.begin(), width, start);

      for (std::int64_t index = 0; index < length; ++index) {
        HEADRACE_INDEPENDENT_ROUNDS
        for (std::int64_t line = 0; line < width; ++line) {
          totals[line] = combine(totals[line], input[index * step + line]);
          output[index * step + line] = static_cast<T>(totals[line]);
        }
      }
    });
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
