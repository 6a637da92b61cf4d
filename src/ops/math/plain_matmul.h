#pragma once

#include "base/checkpoint.h"
#include "lowering/emit/conversion.h"
#include "ops/math/wrapping.h"

namespace headrace {

/// A row times a dense matrix.
template <class T>
void multiply_row(const T* left, const T* right, std::int64_t depth, std::int64_t columns,
                  T* result, Pacer& pacer) {
  std::fill_n(result, columns, T());

  for (std::int64_t step = 0; step < depth; ++step, right += columns) {
    pacer.advance(columns);
    for (std::int64_t column = 0; column < columns; ++column) {
      result[column] = wrapping_add(result[column], wrapping_multiply(left[step], right[column]));
    }
  }
}

/// MatMul on float64 and on integers, which wrap, as plain loops on the host.
class PlainMatMul final : public Operation {
 public:
  static constexpr std::string_view type_name = "PlainMatMul";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;
};

}  // namespace headrace
