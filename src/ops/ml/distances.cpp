#include "ops/ml/distances.h"

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

/// Inputs: the points as rows, and the others as columns, so that the loops run along those.
class SquaredDistances final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "SquaredDistances";

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::float32, DataType::float64});
    rule.require_same_type(0, 1);
    rule.set_type(rule.dtype(0));
    if (!rule.has_ranks()) {
      rule.set_rank(2);
      return;
    }

    require_rank(rule.shape(0), 2, "the points");
    require_rank(rule.shape(1), 2, "the other points");
    rule.set_depth({require_equal(rule.shape(0)[1], rule.shape(1)[0], "the counts of features")});
    rule.set_shape({rule.shape(0)[0], rule.shape(1)[1]});
    rule.link_axis(0, 0, 0);
  }

 private:
  std::string_view kernel_name() const override { return "squared_distances"; }

  void compute(const HostLaunch& launch) const override {
    if (launch.output_layout().dtype == DataType::float32) {
      compute_as<float>(launch);
    } else {
      compute_as<double>(launch);
    }
  }

  template <class T>
  static void compute_as(const HostLaunch& launch) {
    // So many sums stay in registers, and their columns in the cache while the rows pass.
    constexpr std::int64_t strip = 128 / sizeof(T);
    constexpr std::int64_t band = 3;

    const Shape& shape = launch.output_layout().shape;
    const double cycles = work_of(shape[1], launch.input_layout(0).shape[1] + 1, sizeof(T)) / 32;

    launch.threads.share(shape[0], cycles, [&](Range rows, int /*slot*/) {
      with_wide_vectors([&] {
        std::int64_t first = 0;
        for (; first + strip <= shape[1]; first += strip) {
          const Range banded{rows.first, rows.count / band * band};
          compute_strip<T, band, strip>(launch, banded, first);
          compute_strip<T, 1, strip>(launch, Range::between(banded.end(), rows.end()), first);
        }
        for (; first < shape[1]; ++first) {
          compute_strip<T, 1, 1>(launch, rows, first);
        }
      });
    });
  }

  template <class T, std::int64_t height, std::int64_t width>
  static void compute_strip(const HostLaunch& launch, Range rows, std::int64_t first) {
    const std::int64_t features = launch.input_layout(0).shape[1];
    const std::int64_t columns = launch.output_layout().shape[1];
    Pacer pacer;

    for (std::int64_t top = rows.first; top < rows.end(); top += height) {
      pacer.advance(1 + height * features * width);
      std::array<std::array<T, width>, height> sums{};

      for (std::int64_t feature = 0; feature < features; ++feature) {
        const T* others = launch.input<T>(1) + feature * columns + first;
#pragma GCC unroll 4
        for (std::int64_t row = 0; row < height; ++row) {
          const T own = launch.input<T>(0)[(top + row) * features + feature];
          for (std::int64_t column = 0; column < width; ++column) {
            sums[row][column] += (own - others[column]) * (own - others[column]);
          }
        }
      }

      for (std::int64_t row = 0; row < height; ++row) {
        std::ranges::copy(sums[row], launch.output<T>() + (top + row) * columns + first);
      }
    }
  }
};

void expand_cdist(Expansion& node) {
  const bool takes_root = node.definition().choice("metric", {"sqeuclidean", "euclidean"}) == 1;
  const Term squares = squared_distances({node, node.input(0)}, {node, node.input(1)});
  node.set_output(takes_root ? squares.then(Function::square_root) : squares);
}

}  // namespace

Term squared_distances(const Term& rows, const Term& others) {
  return {rows.node(), rows.node().apply(SquaredDistances(), {rows, permute_axes(others, {1, 0})})};
}

void register_distances(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).add_expansion("CDist", 1, &expand_cdist);
}

}  // namespace headrace
