#pragma once

#include "base/checkpoint.h"
#include "ops/host_operation.h"
#include "primitives/scalar/math.h"

namespace headrace {

/// A row times a dense matrix.
template <class T>
void multiply_row(const T* left, const T* right, std::int64_t depth, std::int64_t columns,
                  T* result, Pacer& pacer) {
  std::fill_n(result, columns, T());

  for (std::int64_t step = 0; step < depth; ++step, right += columns) {
    pacer.advance(columns);
    const T weight = left[step];
    for (std::int64_t column = 0; column < columns; ++column) {
      result[column] = scalar::add(result[column], scalar::multiply(weight, right[column]));
    }
  }
}

/// MatMul on float64, and on integers, which wrap and take plain loops.
class PlainMatMul final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "PlainMatMul";

  void infer(Inference& rule) const override;
  void convert(Conversion& node, Emitter& emit) const override;

 private:
  std::string_view kernel_name() const override { return "plain_matmul"; }

  void compute(const HostLaunch& launch) const override;
};

}  // namespace headrace
