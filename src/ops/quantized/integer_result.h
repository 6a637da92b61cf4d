#pragma once

#include <optional>

#include "ops/pointwise/pointwise.h"

namespace headrace {

/// What a product of integers gives: its int32 sums, or what an epilogue makes of them once they
/// are cast to float32.
class IntegerResult {
 public:
  /// The result after `program`, whose first input is the sums. Nothing if it reads them in another
  /// way than through that cast, or if there is an epilogue already.
  std::optional<IntegerResult> followed_by(const PointwiseProgram& program) const;

  DataType dtype() const { return dtype_; }

  const PointwiseProgram& epilogue() const { return epilogue_; }

  auto operator<=>(const IntegerResult&) const = default;  // NOLINT(modernize-use-nullptr)

 private:
  DataType dtype_ = DataType::int32;
  PointwiseProgram epilogue_;
};

}  // namespace headrace
