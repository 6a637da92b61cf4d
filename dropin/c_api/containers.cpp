#include <algorithm>
#include <numeric>

#include "c_api/tensors.h"
#include "headrace/elements.h"
#include "headrace/text.h"

// Sequences and maps. A client makes them of values and takes them apart, always by copying.

namespace headrace::c_api {
namespace {

bool is_one_map(const Tensor& value) {
  return value.is_map() && value.map_values().shape().size() == 1;
}

std::size_t count_parts(const Tensor& value) {
  if (value.is_sequence()) {
    return value.items().size();
  }
  if (!value.is_map()) {
    refuse(ort::StatusCode::fail, "expected a sequence or a map, but got {}", format_type(value));
  }
  return is_one_map(value) ? 2 : value.map_values().shape()[0];
}

std::vector<std::int64_t> order_of(const Tensor& keys) {
  std::vector<std::int64_t> order(keys.element_count());
  std::ranges::iota(order, 0);

  const auto sort_by = [&](auto items) {
    std::ranges::stable_sort(order, {}, [&](std::int64_t index) { return items[index]; });
  };
  if (keys.dtype() == DataType::string) {
    sort_by(keys.values<std::string_view>());
  } else {
    sort_by(keys.values<std::int64_t>());
  }
  return order;
}

/// ONNX Runtime gives a map in the order of its keys. Those that a model makes are in it already.
Tensor sorted_copy(const Tensor& map) {
  const std::vector<std::int64_t> order = order_of(map.map_keys());
  return clone(
      Tensor::map(take_elements(map.map_keys(), order), take_elements(map.map_values(), order)));
}

Tensor map_in_row(const Tensor& maps, std::size_t row) {
  const Tensor& keys = maps.map_keys();
  auto* first = static_cast<std::byte*>(maps.map_values().data()) +
                row * keys.element_count() * size_of(maps.dtype());
  return Tensor::map(keys, clone(Tensor::view(maps.dtype(), keys.shape(), first)));
}

OrtValue part_at(const Tensor& value, int index) {
  if (index < 0 || static_cast<std::size_t>(index) >= count_parts(value)) {
    refuse_argument("{} has no part {}", format_type(value), index);
  }

  if (value.is_sequence()) {
    return to_value(clone(value.items()[index]));
  }
  if (!is_one_map(value)) {
    return to_value(map_in_row(value, index));
  }
  return to_value(clone(index == 0 ? value.map_keys() : value.map_values()));
}

Tensor make_container(std::span<const OrtValue* const> parts, ONNXType kind) {
  std::vector<Tensor> arrays;
  for (const OrtValue* part : parts) {
    if (non_null(part)->content.is_map()) {
      refuse(ort::StatusCode::not_implemented, "no operator takes a sequence of maps");
    }
    arrays.push_back(clone(array_in(*part)));
  }

  if (kind == ONNX_TYPE_SEQUENCE && !arrays.empty()) {
    const DataType dtype = arrays.front().dtype();
    return Tensor::sequence(dtype, std::move(arrays));
  }
  if (kind != ONNX_TYPE_MAP || arrays.size() != 2 || arrays[1].shape().size() != 1) {
    refuse_argument("a sequence is made of one tensor or more, and a map of two vectors");
  }
  return sorted_copy(Tensor::map(arrays[0], arrays[1]));
}

}  // namespace

void fill_container_slots(OrtApi& api) {
  fill(api.GetValueCount, [](const OrtValue& value) { return count_parts(value.content); });
  fill(api.GetValue, [](const OrtValue& value, int index, OrtAllocator& /*allocator*/) {
    return std::make_unique<OrtValue>(part_at(value.content, index));
  });
  fill(api.CreateValue, [](const OrtValue* const* parts, std::size_t count, ONNXType kind) {
    return std::make_unique<OrtValue>(OrtValue{make_container(list_at(parts, count), kind)});
  });
}

}  // namespace headrace::c_api
