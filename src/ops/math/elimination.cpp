#include "ops/math/elimination.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/checkpoint.h"
#include "base/errors.h"
#include "base/range.h"
#include "platform/wide_vectors.h"

namespace headrace {
namespace {

/// Columns are eliminated this many at a time, so that the rest is read and written once for all.
constexpr std::int64_t panel_width = 8;

/// Takes `weights[row]` times each of those rows of a matrix off `target`, in some columns.
void subtract_rows(double* target, const double* weights, const double* matrix, std::int64_t size,
                   Range rows, Range columns) {
  const auto take = [&](auto count, std::int64_t first) {
    std::array<double, count> factors;
    std::copy_n(weights + first, count(), factors.begin());
    const double* source = matrix + first * size;
    const std::int64_t end = columns.end();

    HEADRACE_INDEPENDENT_ROUNDS
    for (std::int64_t column = columns.first; column < end; ++column) {
      double rest = target[column];
      for (std::int64_t row = 0; row < count; ++row) {
        rest -= factors[row] * source[row * size + column];
      }
      target[column] = rest;
    }
  };

  std::int64_t row = rows.first;
  if (rows.count >= panel_width) {
    with_wide_vectors([&] {
      for (; row + panel_width <= rows.end(); row += panel_width) {
        take(std::integral_constant<std::int64_t, panel_width>(), row);
      }
    });
  }
  for (; row < rows.end(); ++row) {
    take(std::integral_constant<std::int64_t, 1>(), row);
  }
}

}  // namespace

Elimination::Elimination(const double* matrix, std::int64_t size, std::byte* room)
    : size_(size),
      factors_(reinterpret_cast<double*>(room)),
      pivots_(reinterpret_cast<std::int64_t*>(factors_ + size * size)) {
  std::copy_n(matrix, size * size, factors_);
  Pacer pacer;

  for (std::int64_t first = 0; first < size; first += panel_width) {
    const std::int64_t end = std::min(first + panel_width, size);
    for (std::int64_t column = first; column < end; ++column) {
      eliminate_column(column, end);
    }

    for (std::int64_t below = first + 1; below < size && end < size; ++below) {
      pacer.advance(size * panel_width);
      subtract_rows(row(below), row(below), factors_, size,
                    Range::between(first, std::min(below, end)), Range::between(end, size));
    }
  }
}

void Elimination::eliminate_column(std::int64_t column, std::int64_t end) {
  std::int64_t pivot = column;
  for (std::int64_t below = column + 1; below < size_; ++below) {
    // A NaN must reach the result, also from under a zero.
    const double size = std::abs(row(below)[column]);
    pivot = size > std::abs(row(pivot)[column]) || std::isnan(size) ? below : pivot;
  }
  pivots_[column] = pivot;
  if (pivot != column) {
    std::swap_ranges(row(column), row(column + 1), row(pivot));
  }

  const double* leading = row(column);
  for (std::int64_t below = column + 1; below < size_ && leading[column] != 0; ++below) {
    const double factor = row(below)[column] /= leading[column];
    for (std::int64_t next = column + 1; next < end; ++next) {
      row(below)[next] -= factor * leading[next];
    }
  }
}

double Elimination::determinant() const {
  double product = 1;
  for (std::int64_t step = 0; step < size_; ++step) {
    product *= pivots_[step] == step ? row(step)[step] : -row(step)[step];
  }
  return product;
}

void Elimination::invert(double* result) const {
  const auto result_row = [&](std::int64_t index) { return result + index * size_; };
  std::fill_n(result, size_ * size_, 0.0);
  Pacer pacer;

  // The inverse of L, which is triangular too.
  for (std::int64_t step = 0; step < size_; ++step) {
    pacer.advance(step * size_);
    result_row(step)[step] = 1;
    for (std::int64_t first = 0; first < step; first += panel_width) {
      const Range rows{first, std::min(panel_width, step - first)};
      subtract_rows(result_row(step), row(step), result, size_, rows, {0, rows.end()});
    }
  }

  for (std::int64_t step = size_; step-- > 0;) {
    pacer.advance(size_ * size_);
    const double divisor = row(step)[step];
    if (divisor == 0) {
      fail<InputError>("a matrix is singular");
    }
    subtract_rows(result_row(step), row(step), result, size_, Range::between(step + 1, size_),
                  {0, size_});
    std::for_each_n(result_row(step), size_, [divisor](double& number) { number /= divisor; });
  }

  // Exchanged rows of the matrix are exchanged columns of its inverse.
  for (std::int64_t index = 0; index < size_; ++index) {
    for (std::int64_t step = size_; step-- > 0;) {
      std::swap(result_row(index)[step], result_row(index)[pivots_[step]]);
    }
  }
}

}  // namespace headrace
