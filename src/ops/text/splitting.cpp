#include "ops/text/splitting.h"

#include "base/checkpoint.h"
#include "base/strings.h"

namespace headrace {

void SplittingOperation::infer(Inference& rule) const {
  rule.require_type(0, {DataType::string});
  require_array(rule, 0);
  rule.set_type(DataType::string);

  if (rule.has_ranks()) {
    Dims shape = rule.shape(0);
    shape.push_back(Dim::unknown());
    rule.set_shape(shape);
  }
}

Tensor SplittingOperation::compute(Arguments arguments) const {
  Pieces pieces;
  std::vector<std::int64_t> counts;
  std::int64_t width = 0;
  Pacer pacer;

  for (const std::string_view text : read_strings(arguments[0])) {
    pacer.advance(1 + std::ssize(text));
    MemoryBudget::require_room(std::ssize(pieces), sizeof(std::string_view));

    const std::int64_t earlier = std::ssize(pieces);
    split(text, pieces);
    width = std::max(width, counts.emplace_back(std::ssize(pieces) - earlier));
  }

  Shape shape = arguments[0].shape();
  shape.push_back(width);
  Tensor result = Tensor::empty(DataType::string, shape);

  auto row = result.values<std::string_view>().begin();
  auto piece = pieces.begin();
  for (const std::int64_t count : counts) {
    row = std::fill_n(std::copy_n(piece, count, row), width - count, padding_);
    piece += count;
  }
  return result;
}

}  // namespace headrace
