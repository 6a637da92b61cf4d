#include "ops/generation/decoder_input.h"

#include <algorithm>

#include "base/data_types.h"
#include "base/elements.h"
#include "base/errors.h"
#include "ops/sequence/join.h"

namespace headrace {
namespace {

using Feed = DecoderInput::Role;

/// `tensor` must have `count` rows along the axis.
Tensor take_rows(const Tensor& tensor, std::size_t axis, std::int64_t count,
                 const std::vector<std::int64_t>& rows) {
  if (tensor.shape().size() <= axis || tensor.shape()[axis] != count) {
    fail<InputError>("a value of the decoder has the shape {}, but needs {} rows along axis {}",
                     to_string(tensor.shape()), count, axis);
  }

  bool is_same = std::ssize(rows) == count;
  for (std::int64_t row = 0; is_same && row < count; ++row) {
    is_same = rows[row] == row;
  }
  if (is_same) {
    return tensor;
  }

  Shape shape = tensor.shape();
  shape[axis] = std::ssize(rows);
  Tensor result = Tensor::empty(tensor.dtype(), shape);
  for (std::int64_t row = 0; row < std::ssize(rows); ++row) {
    copy_elements(part_of(tensor, axis, rows[row], 1),
                  static_cast<std::byte*>(part_of(result, axis, row, 1).data()), result.strides());
  }
  return result;
}

Tensor repeat_along(std::size_t axis, const Tensor& tensor, const SearchRequest& request) {
  std::vector<std::int64_t> samples(request.rows());
  for (std::int64_t row = 0; row < request.rows(); ++row) {
    samples[row] = row / request.beams;
  }
  return take_rows(tensor, axis, request.samples, samples);
}

Tensor last_tokens(const Search& search, std::int64_t count) {
  Tensor result = Tensor::empty(DataType::int32, {std::ssize(search.sequences()), count});
  std::int32_t* next = result.values<std::int32_t>().data();
  for (const Tokens& sequence : search.sequences()) {
    next = std::copy(sequence.end() - count, sequence.end(), next);
  }
  return result;
}

Tensor filled(const Shape& shape, std::int64_t number) {
  return make_tensor(DataType::int32, shape,
                     std::vector<std::int64_t>(element_count(shape), number));
}

Tensor incremented(const Tensor& tensor) {
  std::vector<std::int64_t> numbers = read_integers(tensor);
  for (std::int64_t& number : numbers) {
    ++number;
  }
  return make_tensor(tensor.dtype(), tensor.shape(), numbers);
}

Tensor with_column_of_ones(const Tensor& mask) {
  Tensor longer = filled({mask.shape()[0], mask.shape()[1] + 1}, 1);
  copy_elements(mask, static_cast<std::byte*>(longer.data()), longer.strides());
  return longer;
}

Tensor value_for(const DecoderInput& input, const Tensor& previous, const Search& search,
                 const SearchRequest& request) {
  const bool is_first = search.length() == request.prompt_length + 1;
  const auto by_row = [&] {
    return is_first ? repeat_along(input.row_axis, previous, request) : previous;
  };

  switch (input.role) {
    case Feed::last_token:
      return last_tokens(search, 1);
    case Feed::all_tokens:
      return last_tokens(search, search.length());
    case Feed::position:
      return is_first ? by_row() : incremented(previous);
    case Feed::growing_mask:
      return with_column_of_ones(by_row());
    case Feed::cache:
      return is_first ? by_row()
                      : take_rows(previous, input.row_axis, request.rows(), search.parents());
    case Feed::per_sample:
      return by_row();
    case Feed::past_length:
      return filled({1}, search.length() - 1);
    case Feed::indirection:
      return filled({request.rows(), 1, search.length()}, 0);
    case Feed::whole:
      break;
  }
  return previous;
}

}  // namespace

Tensor DecoderInput::next(const Tensor& previous, const Search& search,
                          const SearchRequest& request) const {
  Tensor value = value_for(*this, previous, search, request);

  const auto fits = [](const Dim& wanted, std::int64_t size) {
    return !wanted.is_number() || wanted.value() == size;
  };
  if (role != Role::whole && facts.shape &&
      !std::ranges::equal(*facts.shape, value.shape(), fits)) {
    fail<InputError>("the decoder takes the shape {}, but would be given {}",
                     to_string(*facts.shape), to_string(value.shape()));
  }
  return value;
}

Tensor repeat_for_beams(const Tensor& tensor, const SearchRequest& request) {
  return repeat_along(0, tensor, request);
}

}  // namespace headrace
