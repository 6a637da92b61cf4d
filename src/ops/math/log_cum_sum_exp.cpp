#include <array>
#include <cmath>
#include <limits>

#include "ops/math/lines.h"
#include "ops/registrar.h"

namespace headrace {
namespace {

/// A sum of exponentials, as `exp(peak) * (1 + rest)`, so that nothing overflows and small terms
/// are not lost beside the largest.
class ExponentialSum {
 public:
  void add(double x) {
    if (x > peak_) {
      rest_ = (1 + rest_) * std::exp(peak_ - x);
      peak_ = x;
    } else if (!std::isinf(x)) {
      rest_ += std::exp(x - peak_);
    }
  }

  double logarithm() const { return peak_ + std::log1p(rest_); }

 private:
  double peak_ = -std::numeric_limits<double>::infinity();
  double rest_ = 0;
};

class LogCumSumExpKernel {
 public:
  LogCumSumExpKernel(const std::int64_t& axis, const Operands& operands)
      : dtype_(operands.output().dtype), lines_(operands.output().shape, axis) {}

  void launch(const Launch& launch) const {
    if (dtype_ == DataType::float32) {
      accumulate(launch.input<float>(0), launch.output<float>());
    } else {
      accumulate(launch.input<double>(0), launch.output<double>());
    }
  }

 private:
  /// Neighbouring lines share their cache lines, and this many floats fill one.
  static constexpr std::int64_t lines_at_once = 16;

  template <class T>
  void accumulate(const T* input, T* output) const {
    for (std::int64_t block = 0; block < lines_.outer && lines_.length > 0; ++block) {
      for (std::int64_t first = 0; first < lines_.stride; first += lines_at_once) {
        const std::int64_t count = std::min(lines_at_once, lines_.stride - first);
        std::array<ExponentialSum, lines_at_once> sums;

        for (std::int64_t step = 0; step < lines_.length; ++step) {
          const std::int64_t offset = (block * lines_.length + step) * lines_.stride + first;
          for (std::int64_t line = 0; line < count; ++line) {
            sums[line].add(input[offset + line]);
            output[offset + line] = static_cast<T>(sums[line].logarithm());
          }
        }
      }
    }
  }

  DataType dtype_;
  Lines lines_;
};

class LogCumSumExp final : public Operation {
 public:
  explicit LogCumSumExp(const Definition& definition) : axis_(definition.integer("axis", 0)) {}

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.set_facts({.dtype = rule.dtype(0), .shape = rule.input(0).shape});
    if (rule.has_ranks()) {
      rule.link_axes_but(0, resolve_axis(axis_, rule.shape(0).size()));
    }
  }

  void convert(Conversion& node, Emitter& /*emit*/) const override {
    node.launch_on_host<LogCumSumExpKernel>("log_cum_sum_exp", axis_, {0});
  }

 private:
  std::int64_t axis_;
};

}  // namespace

void register_log_cum_sum_exp(Registrar& registrar) {
  registrar.add<LogCumSumExp>("LogCumSumExp", 29);
}

}  // namespace headrace
