#pragma once

#include <cstddef>
#include <cstdint>

namespace headrace {

/// The LU decomposition of a dense square matrix, by Gaussian elimination with partial pivoting.
class Elimination {
 public:
  static std::size_t room_bytes(std::int64_t size) {
    return size * (size * sizeof(double) + sizeof(std::int64_t));
  }

  /// It keeps all that it has in `room`.
  Elimination(const double* matrix, std::int64_t size, std::byte* room);

  double determinant() const;

  /// Throws `InputError` if a pivot is zero.
  void invert(double* result) const;

 private:
  double* row(std::int64_t index) const { return factors_ + index * size_; }

  void eliminate_column(std::int64_t column, std::int64_t end);

  std::int64_t size_;

  /// L below the diagonal, and U from it on.
  double* factors_;

  /// The row that each step exchanged with its own.
  std::int64_t* pivots_;
};

}  // namespace headrace
