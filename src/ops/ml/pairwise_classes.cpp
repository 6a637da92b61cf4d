#include "ops/ml/pairwise_classes.h"

#include <cmath>
#include <numeric>

#include "base/checkpoint.h"
#include "ops/host_operation.h"

namespace headrace {
namespace {

template <class Visitor>
void for_each_pair(std::int64_t class_count, const Visitor& visit) {
  std::int64_t pair = 0;
  for (std::int64_t first = 0; first < class_count; ++first) {
    for (std::int64_t second = first + 1; second < class_count; ++second) {
      visit(pair++, first, second);
    }
  }
}

/// From a matrix of float32 to a result for each of its rows.
class RowOperation : public HostOperation {
 public:
  void infer(Inference& rule) const final {
    rule.set_type(result_.dtype);
    Dims shape = {rule.has_ranks() ? rule.shape(0)[0] : Dim::unknown()};
    for (const std::int64_t size : result_.shape) {
      shape.push_back(size);
    }
    rule.set_shape(shape);

    if (rule.has_ranks()) {
      rule.link_axis(0, 0, 0);
    }
  }

 protected:
  RowOperation(std::int64_t class_count, const Layout& result)
      : class_count_(class_count), result_(result) {}

  std::int64_t class_count() const { return class_count_; }

 private:
  virtual void compute_row(const float* input, std::byte* output, std::byte* workspace) const = 0;

  void compute(const HostLaunch& launch) const final {
    const std::int64_t width = launch.input_layout(0).shape[1];
    Pacer pacer;

    for (std::int64_t row = 0; row < launch.input_layout(0).shape[0]; ++row) {
      pacer.advance(1 + width * class_count_);
      compute_row(launch.input<float>(0) + row * width,
                  launch.output() + row * result_.byte_count(), launch.workspace);
    }
  }

  std::int64_t class_count_;
  Layout result_;
};

class PairwiseSums final : public RowOperation {
 public:
  PairwiseSums(const Integers& counts, std::vector<float> coefficients)
      : RowOperation(
            std::ssize(counts),
            Layout::dense(DataType::float32, {std::ssize(counts) * (std::ssize(counts) - 1) / 2})),
        starts_(counts.size() + 1),
        coefficients_(std::move(coefficients)) {
    std::partial_sum(counts.begin(), counts.end(), starts_.begin() + 1);
  }

 private:
  std::string_view kernel_name() const override { return "pairwise_sums"; }

  void compute_row(const float* kernels, std::byte* output,
                   std::byte* /*workspace*/) const override {
    // In double, since the terms are large beside their sum.
    const auto sum_over = [&](std::int64_t of_class, std::int64_t coefficient_row) {
      const float* weights = coefficients_.data() + coefficient_row * starts_.back();
      return std::transform_reduce(kernels + starts_[of_class], kernels + starts_[of_class + 1],
                                   weights + starts_[of_class], 0.0, std::plus<>(),
                                   std::multiplies<double>());  // NOLINT(*-transparent-functors)
    };

    for_each_pair(class_count(), [&](std::int64_t pair, std::int64_t first, std::int64_t second) {
      reinterpret_cast<float*>(output)[pair] =
          static_cast<float>(sum_over(first, second - 1) + sum_over(second, first));
    });
  }

  Integers starts_;
  std::vector<float> coefficients_;
};

class MostVoted final : public RowOperation {
 public:
  explicit MostVoted(std::int64_t class_count)
      : RowOperation(class_count, Layout::dense(DataType::int64, {})) {}

 private:
  std::string_view kernel_name() const override { return "count_votes"; }

  std::size_t workspace_bytes(const Operands& /*operands*/) const override {
    return class_count() * sizeof(std::int64_t);
  }

  void compute_row(const float* decisions, std::byte* output, std::byte* workspace) const override {
    const std::span votes(reinterpret_cast<std::int64_t*>(workspace), class_count());
    std::ranges::fill(votes, 0);

    for_each_pair(class_count(), [&](std::int64_t pair, std::int64_t first, std::int64_t second) {
      ++votes[decisions[pair] > 0 ? first : second];
    });
    *reinterpret_cast<std::int64_t*>(output) = std::ranges::max_element(votes) - votes.begin();
  }
};

/// The second method of Wu, Lin and Weng (2004): the probabilities p that minimise p'Qp, found a
/// coordinate at a time. It stops where LIBSVM does, which is early enough to show in the result.
class CoupleProbabilities final : public RowOperation {
 public:
  explicit CoupleProbabilities(std::int64_t class_count)
      : RowOperation(class_count, Layout::dense(DataType::float32, {class_count})) {}

 private:
  static constexpr int most_rounds = 100;
  static constexpr double summed_tolerance = 0.005;

  std::string_view kernel_name() const override { return "couple_probabilities"; }

  /// Q, p and Qp.
  std::size_t workspace_bytes(const Operands& /*operands*/) const override {
    return (class_count() + 2) * class_count() * sizeof(double);
  }

  void compute_row(const float* pairwise, std::byte* output, std::byte* workspace) const override {
    const std::int64_t count = class_count();
    const std::span matrix(reinterpret_cast<double*>(workspace), count * count);
    const std::span chances(matrix.data() + matrix.size(), count);
    const std::span products(chances.data() + count, count);

    std::ranges::fill(matrix, 0);
    for_each_pair(count, [&](std::int64_t pair, std::int64_t first, std::int64_t second) {
      const double wins = pairwise[pair];
      matrix[first * count + first] += (1 - wins) * (1 - wins);
      matrix[second * count + second] += wins * wins;
      matrix[first * count + second] = matrix[second * count + first] = -wins * (1 - wins);
    });

    std::ranges::fill(chances, 1 / static_cast<double>(count));
    for (int round = 0; round < most_rounds && improve(matrix, chances, products); ++round) {
    }
    std::ranges::copy(chances, reinterpret_cast<float*>(output));
  }

  /// One round over the classes, unless the probabilities are good enough already.
  static bool improve(std::span<const double> matrix, std::span<double> chances,
                      std::span<double> products) {
    const std::size_t count = chances.size();
    const auto dot = [&](const double* other) {
      return std::inner_product(chances.begin(), chances.end(), other, 0.0);
    };

    for (std::size_t row = 0; row < count; ++row) {
      products[row] = dot(&matrix[row * count]);
    }
    double objective = dot(products.data());
    if (std::ranges::all_of(products, [&](double product) {
          return std::abs(product - objective) < summed_tolerance / static_cast<double>(count);
        })) {
      return false;
    }

    for (std::size_t row = 0; row < count; ++row) {
      const double diagonal = matrix[row * count + row];
      const double step = (objective - products[row]) / diagonal;
      const double total = 1 + step;

      chances[row] += step;
      objective = (objective + step * (step * diagonal + 2 * products[row])) / (total * total);
      for (std::size_t column = 0; column < count; ++column) {
        products[column] = (products[column] + step * matrix[row * count + column]) / total;
        chances[column] /= total;
      }
    }
    return true;
  }
};

template <class T, class... Arguments>
Term apply_to_rows(const Term& rows, Arguments&&... arguments) {
  const auto operation = std::make_shared<T>(std::forward<Arguments>(arguments)...);
  return {rows.node(), rows.node().add_unique(operation, {rows}, 1).front()};
}

}  // namespace

Term pairwise_sums(const Term& kernels, const Integers& vectors_per_class,
                   std::vector<float> coefficients) {
  return apply_to_rows<PairwiseSums>(kernels, vectors_per_class, std::move(coefficients));
}

Term most_voted_classes(const Term& decisions, std::int64_t class_count) {
  return apply_to_rows<MostVoted>(decisions, class_count);
}

Term coupled_probabilities(const Term& pairwise, std::int64_t class_count) {
  return apply_to_rows<CoupleProbabilities>(pairwise, class_count);
}

}  // namespace headrace
