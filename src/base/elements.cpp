#include "base/elements.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/data_types.h"
#include "base/errors.h"
#include "base/memory_budget.h"
#include "headrace/elements.h"

namespace headrace {
namespace {

/// As `static_cast`, but defined for every value: a float saturates, and NaN is zero.
template <class Result, class Source>
Result convert(Source value) {
  if constexpr (std::floating_point<Source> && std::integral<Result> &&
                !std::same_as<Result, bool>) {
    using Limits = std::numeric_limits<Result>;
    if (std::isnan(value)) {
      return 0;
    }
    if (value <= static_cast<Source>(Limits::min()) ||
        value >= static_cast<Source>(Limits::max())) {
      return value <= 0 ? Limits::min() : Limits::max();
    }
  }
  return static_cast<Result>(value);
}

template <class Result>
std::vector<Result> read_as(const Tensor& tensor) {
  require_on_host(tensor);
  MemoryBudget::require_room(tensor.element_count(), sizeof(Result));
  std::vector<Result> values;
  values.reserve(tensor.element_count());

  visit_native_type(tensor.dtype(), [&]<class T>(T /*type*/) {
    const auto* elements = static_cast<const T*>(tensor.data());
    for_each_offset(tensor.shape(), tensor.strides(), [&](std::int64_t offset) {
      values.push_back(convert<Result>(elements[offset]));
    });
  });
  return values;
}

template <class Source>
Tensor make_from(DataType dtype, const Shape& shape, std::span<const Source> values) {
  Tensor tensor = Tensor::empty(dtype, shape);

  visit_native_type(dtype, [&]<class T>(T /*type*/) {
    std::ranges::transform(values, static_cast<T*>(tensor.data()),
                           [](Source value) { return convert<T>(value); });
  });
  return tensor;
}

}  // namespace

Range reach_of(const Tensor& tensor) {
  if (tensor.element_count() == 0) {
    return {};
  }

  const auto element_bytes = static_cast<std::int64_t>(size_of(tensor.dtype()));
  Range reach{0, element_bytes};

  for (std::size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    const std::int64_t bytes = (tensor.shape()[axis] - 1) * tensor.strides()[axis] * element_bytes;
    reach.first += std::min<std::int64_t>(bytes, 0);
    reach.count += std::abs(bytes);
  }
  return reach;
}

void require_on_host(const Tensor& tensor) {
  if (!tensor.is_on_host()) {
    fail<InputError>("the tensor is not in the CPU's memory");
  }
}

void copy_elements(const Tensor& tensor, std::byte* target) {
  require_on_host(tensor);

  if (tensor.is_contiguous()) {
    std::copy_n(static_cast<const std::byte*>(tensor.data()),
                tensor.element_count() * size_of(tensor.dtype()), target);
  } else {
    copy_elements(tensor, target, dense_strides(tensor.shape()));
  }
}

void copy_elements(const Tensor& tensor, std::byte* target, const Strides& strides) {
  require_on_host(tensor);

  // The last axes that are dense on both sides make one run.
  Shape outer = tensor.shape();
  std::int64_t run = 1;
  for (std::size_t axis = outer.size(); axis-- > 0 && outer[axis] > 0;) {
    if (outer[axis] != 1 && (tensor.strides()[axis] != run || strides[axis] != run)) {
      break;
    }
    run *= std::exchange(outer[axis], 1);
  }

  const auto size = static_cast<std::int64_t>(size_of(tensor.dtype()));
  const auto* source = static_cast<const std::byte*>(tensor.data());
  for_each_index(outer, [&](const Shape& index) {
    std::memcpy(target + offset_of(index, strides) * size,
                source + offset_of(index, tensor.strides()) * size, run * size);
  });
}

Tensor deep_copy(const Tensor& tensor) {
  if (tensor.is_sequence()) {
    std::vector<Tensor> items(tensor.items().size());
    std::ranges::transform(tensor.items(), items.begin(), deep_copy);
    return Tensor::sequence(tensor.dtype(), std::move(items));
  }
  if (tensor.is_map()) {
    return Tensor::map(deep_copy(tensor.map_keys()), deep_copy(tensor.map_values()));
  }
  if (tensor.is_none()) {
    return tensor;
  }

  Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape());
  copy_elements(tensor, static_cast<std::byte*>(copy.data()));
  return copy;
}

Tensor take_elements(const Tensor& array, std::span<const std::int64_t> positions,
                     const void* filler) {
  require_on_host(array);
  if (!array.is_array() || !array.is_contiguous()) {
    fail<InputError>("elements can only be taken from a contiguous array");
  }

  // It has the bits of every type's zero.
  static constexpr std::string_view zero;
  const auto* outside = static_cast<const std::byte*>(filler == nullptr ? &zero : filler);
  const auto* inside = static_cast<const std::byte*>(array.data());
  const std::int64_t count = array.element_count();
  const std::size_t size = size_of(array.dtype());

  Tensor vector = Tensor::empty(array.dtype(), {std::ssize(positions)});
  auto* target = static_cast<std::byte*>(vector.data());
  for (const std::int64_t position : positions) {
    const bool is_inside = position >= 0 && position < count;
    target = std::copy_n(is_inside ? inside + position * size : outside, size, target);
  }
  return vector;
}

Tensor owned(const Tensor& tensor) {
  return tensor.owner() == nullptr ? deep_copy(tensor) : tensor;
}

std::string fingerprint(const Tensor& tensor) {
  const Layout layout = Layout::dense(tensor.dtype(), tensor.shape());
  std::string text = to_string(layout);

  if (tensor.dtype() == DataType::string) {
    const Tensor dense = deep_copy(tensor);
    for (const std::string_view element : dense.values<std::string_view>()) {
      text += fmt::format("{} {}", element.size(), element);
    }
    return text;
  }

  const std::size_t start = text.size();
  text.resize(start + layout.byte_count());
  copy_elements(tensor, reinterpret_cast<std::byte*>(text.data() + start));
  return text;
}

std::vector<std::int64_t> read_integers(const Tensor& tensor) {
  return read_as<std::int64_t>(tensor);
}

std::vector<double> read_numbers(const Tensor& tensor) {
  return read_as<double>(tensor);
}

Tensor make_tensor(DataType dtype, const Shape& shape, const std::vector<std::int64_t>& values) {
  return make_from<std::int64_t>(dtype, shape, values);
}

Tensor tensor_of_numbers(DataType dtype, const Shape& shape, const std::vector<double>& values) {
  return make_from<double>(dtype, shape, values);
}

Tensor make_scalar(DataType dtype, double value) {
  return make_from<double>(dtype, {}, {&value, 1});
}

void normalize_booleans(const Tensor& tensor) {
  if (tensor.dtype() == DataType::boolean) {
    for (std::byte& element :
         std::span(static_cast<std::byte*>(tensor.data()), tensor.element_count())) {
      element = static_cast<std::byte>(element != std::byte{0});
    }
  }
}

}  // namespace headrace
