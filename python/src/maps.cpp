#include "maps.h"

#include <fmt/format.h>

#include <cmath>
#include <limits>
#include <optional>

#include "arrays.h"
#include "headrace/elements.h"
#include "headrace/text.h"

namespace headrace::python {
namespace {

/// Nothing unless all are Python's own numbers of that kind, and the type holds them.
template <class T>
std::optional<Tensor> from_plain_numbers(const nb::list& items) {
  Tensor vector = Tensor::empty(data_type_of<T>, {static_cast<std::int64_t>(items.size())});
  auto* next = static_cast<T*>(vector.data());

  for (const nb::handle item : items) {
    if constexpr (std::integral<T>) {
      if (!PyLong_CheckExact(item.ptr()) || !nb::try_cast(item, *next++)) {
        return std::nullopt;
      }
    } else if (PyFloat_CheckExact(item.ptr()) &&
               std::abs(PyFloat_AS_DOUBLE(item.ptr())) <= std::numeric_limits<T>::max()) {
      *next++ = static_cast<T>(PyFloat_AS_DOUBLE(item.ptr()));
    } else {
      return std::nullopt;
    }
  }
  return vector;
}

Tensor to_vector(const nb::list& items, const std::string& name, DataType dtype) {
  // For one record, NumPy would take longer than the model.
  const std::optional plain = dtype == DataType::int64     ? from_plain_numbers<std::int64_t>(items)
                              : dtype == DataType::float32 ? from_plain_numbers<float>(items)
                                                           : std::nullopt;
  nb::object value = items;
  return plain ? *plain : clone(view_input(value, {.name = name, .dtype = dtype}));
}

/// The elements as Python's own objects, in one flat list.
nb::list to_objects(const Tensor& array) {
  if (array.dtype() != DataType::float32) {
    return nb::list(to_numpy(array).attr("ravel")().attr("tolist")());
  }

  // A classifier's scores. For one row, NumPy would take longer than the model.
  nb::list numbers;
  for (const float number : array.values<float>()) {
    numbers.append(nb::float_(number));
  }
  return numbers;
}

nb::list keys_of(const Tensor& map) {
  nb::list keys;
  if (map.map_keys().dtype() == DataType::string) {
    for (const std::string_view key : map.map_keys().values<std::string_view>()) {
      keys.append(to_python(key));
    }
  } else {
    for (const std::int64_t key : map.map_keys().values<std::int64_t>()) {
      keys.append(nb::int_(key));
    }
  }
  return keys;
}

}  // namespace

Tensor to_map(nb::handle value, const ValueInfo& input) {
  if (input.is_sequence || !nb::isinstance<nb::dict>(value)) {
    throw InputError(fmt::format("input '{}' is {}, but got {}", input.name, format_type(input),
                                 nb::inst_name(value).c_str()));
  }

  const auto items = nb::borrow<nb::dict>(value);
  const nb::list values = items.values();
  Tensor keys = to_vector(items.keys(), input.name, input.key_type);
  return Tensor::map(std::move(keys), to_vector(values, input.name, input.dtype));
}

nb::object map_to_python(const Tensor& map) {
  const nb::list keys = keys_of(map);
  const nb::list values = to_objects(map.map_values());
  const std::size_t width = keys.size();

  const auto row_at = [&](std::size_t row) {
    nb::dict items;
    for (std::size_t column = 0; column < width; ++column) {
      items[keys[column]] = values[row * width + column];
    }
    return items;
  };

  const Shape& shape = map.map_values().shape();
  if (shape.size() == 1) {
    return row_at(0);
  }

  nb::list rows;
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    rows.append(row_at(row));
  }
  return rows;
}

}  // namespace headrace::python
