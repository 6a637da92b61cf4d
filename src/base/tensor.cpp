#include "headrace/tensor.h"

#include <algorithm>

#include "base/elements.h"
#include "base/errors.h"
#include "base/layout.h"
#include "base/memory.h"
#include "base/sequence.h"
#include "base/strings.h"

namespace headrace {
namespace {

/// What a `Tensor` that is a map points to.
struct MapArrays {
  Tensor keys;
  Tensor values;
};

const MapArrays& arrays_of(const Tensor& map) {
  if (!map.is_map()) {
    fail<InputError>("the tensor is not a map");
  }
  return *static_cast<const MapArrays*>(map.owner().get());
}

}  // namespace

Tensor::Tensor(DataType dtype, const Shape& shape, const Strides& strides, void* data,
               std::shared_ptr<void> owner)
    : kind_(Kind::array),
      dtype_(dtype),
      shape_(shape),
      strides_(strides),
      data_(data),
      owner_(std::move(owner)) {
  if (size_of(dtype) == 0) {
    fail<InputError>("a tensor cannot have the element type {}", dtype);
  }
  if (strides.size() != shape.size()) {
    fail<InputError>("a tensor of shape {} needs {} strides, but got {}", to_string(shape),
                     shape.size(), strides.size());
  }
  check_sizes(shape);
}

Tensor Tensor::empty(DataType dtype, const Shape& shape) {
  const Layout layout = Layout::dense(dtype, shape);
  std::shared_ptr<void> memory = allocate_heap(layout.byte_count());
  void* data = memory.get();
  if (dtype == DataType::string) {
    std::uninitialized_value_construct_n(static_cast<std::string_view*>(data),
                                         layout.element_count());
  }
  return {dtype, shape, layout.strides, data, std::move(memory)};
}

Tensor Tensor::view(DataType dtype, const Shape& shape, void* data) {
  return {dtype, shape, dense_strides(shape), data};
}

Tensor Tensor::from(const std::vector<std::string>& values, const Shape& shape) {
  return from(std::vector<std::string_view>(values.begin(), values.end()), shape);
}

Tensor Tensor::copy_of(DataType dtype, const Shape& shape, std::span<const std::byte> bytes) {
  const Layout layout = Layout::dense(dtype, shape);
  if (bytes.size() != layout.byte_count()) {
    fail<InputError>("a tensor of {} takes {} bytes, but got {}", to_string(layout),
                     layout.byte_count(), bytes.size());
  }

  if (dtype == DataType::string) {
    return with_own_text(view(dtype, shape, const_cast<std::byte*>(bytes.data())));
  }

  std::shared_ptr<void> memory = allocate_pages(bytes.size());
  auto* data = static_cast<std::byte*>(memory.get());
  std::ranges::copy(bytes, data);
  return {dtype, shape, layout.strides, data, std::move(memory)};
}

Tensor Tensor::sequence(DataType dtype, std::vector<Tensor> items) {
  for (const Tensor& item : items) {
    require_on_host(item);
    if (!item.is_array() || item.dtype() != dtype) {
      fail<InputError>("a sequence of {} arrays cannot hold {}", dtype,
                       item.is_array() ? name_of(item.dtype()) : "anything else");
    }
  }

  Tensor tensor;
  tensor.kind_ = Kind::sequence;
  tensor.dtype_ = dtype;
  tensor.owner_ = std::make_shared<Sequence>(std::move(items));
  return tensor;
}

Tensor Tensor::map(Tensor keys, Tensor values) {
  for (const Tensor* array : {&keys, &values}) {
    require_on_host(*array);
    if (!array->is_array() || !array->is_contiguous()) {
      fail<InputError>("a map's keys and values must be contiguous arrays");
    }
  }

  if ((keys.dtype() != DataType::int64 && keys.dtype() != DataType::string) ||
      keys.shape().size() != 1) {
    fail<InputError>("a map's keys must be a vector of int64 or strings, but are {}{}",
                     keys.dtype(), to_string(keys.shape()));
  }
  if (const Shape& shape = values.shape();
      shape.empty() || shape.size() > 2 || shape.back() != keys.shape()[0]) {
    fail<InputError>("a map of {} keys cannot have values of shape {}", keys.shape()[0],
                     to_string(shape));
  }

  Tensor tensor;
  tensor.kind_ = Kind::map;
  tensor.dtype_ = values.dtype();
  tensor.owner_ = std::make_shared<MapArrays>(MapArrays{std::move(keys), std::move(values)});
  return tensor;
}

Tensor Tensor::none() {
  Tensor tensor;
  tensor.kind_ = Kind::none;
  return tensor;
}

const std::vector<Tensor>& Tensor::items() const {
  return Sequence::of(*this).items();
}

const Tensor& Tensor::map_keys() const {
  return arrays_of(*this).keys;
}

const Tensor& Tensor::map_values() const {
  return arrays_of(*this).values;
}

std::int64_t Tensor::element_count() const {
  return headrace::element_count(shape_);
}

bool Tensor::is_contiguous() const {
  return is_dense(shape_, strides_);
}

std::size_t Tensor::checked_count(DataType expected) const {
  require_on_host(*this);
  if (dtype_ != expected) {
    fail<InputError>("the tensor holds {}, not {}", dtype_, expected);
  }
  if (!is_array() || !is_contiguous()) {
    fail<InputError>("the tensor is not a contiguous array");
  }
  return static_cast<std::size_t>(element_count());
}

}  // namespace headrace
