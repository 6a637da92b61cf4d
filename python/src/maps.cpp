#include "maps.h"

#include <fmt/format.h>

#include "arrays.h"
#include "headrace/elements.h"
#include "headrace/text.h"

namespace headrace::python {
namespace {

Tensor to_vector(nb::object items, const std::string& name, DataType dtype) {
  return clone(view_input(items, {.name = name, .dtype = dtype}));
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
