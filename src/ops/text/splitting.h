#pragma once

#include "ops/sequence/value_operation.h"

namespace headrace {

/// Cuts each string into pieces, along a new last axis that is as long as the most pieces of any.
class SplittingOperation : public ValueOperation {
 public:
  using Pieces = std::vector<std::string_view>;

  explicit SplittingOperation(std::string padding = {}) : padding_(std::move(padding)) {}

  void infer(Inference& rule) const final;

 private:
  /// Adds to `pieces`, which are views of the text or of the operation's own.
  virtual void split(std::string_view text, Pieces& pieces) const = 0;

  Tensor compute(Arguments arguments) const final;

  std::string padding_;
};

}  // namespace headrace
