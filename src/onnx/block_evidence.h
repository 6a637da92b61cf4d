#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "headrace/tensor.h"

namespace headrace::onnx {

/// Finds whether the machine that wrote a file had blocks of 8 channels or of 16.
class BlockEvidence {
 public:
  /// Notes something that only a machine with that block size writes.
  void prove(std::int64_t block_size);

  /// Takes the weights of a convolution, in blocks of filters. They must outlive this.
  void add_filters(const Tensor& weights);

  /// Nothing if the evidence contradicts itself, or if it is too weak and the size matters.
  std::optional<std::int64_t> block_size() const;

 private:
  std::optional<std::int64_t> proved_;
  bool is_contradicted_ = false;
  std::vector<const Tensor*> filters_;
};

}  // namespace headrace::onnx
