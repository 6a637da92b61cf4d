#pragma once

#include <cstdint>

// The numbers of the fields that the reader uses, as onnx.proto gives them. Others are skipped.

namespace headrace::onnx {

enum class ModelField : std::uint32_t {
  ir_version = 1,
  producer_name = 2,
  domain = 4,
  model_version = 5,
  doc_string = 6,
  graph = 7,
  opset_import = 8,
  metadata_props = 14,
  functions = 25,
};

enum class OpsetField : std::uint32_t { domain = 1, version = 2 };

enum class EntryField : std::uint32_t { key = 1, value = 2 };

enum class FunctionField : std::uint32_t {
  name = 1,
  input = 4,
  output = 5,
  attribute = 6,
  node = 7,
  opset_import = 9,
  domain = 10,
  default_attribute = 11,
  overload = 13,
};

enum class GraphField : std::uint32_t {
  node = 1,
  name = 2,
  initializer = 5,
  doc_string = 10,
  input = 11,
  output = 12,
  value_info = 13,
  sparse_initializer = 15,
};

enum class NodeField : std::uint32_t {
  input = 1,
  output = 2,
  name = 3,
  op_type = 4,
  attribute = 5,
  domain = 7,
  overload = 8,
};

enum class AttributeField : std::uint32_t {
  name = 1,
  real = 2,
  integer = 3,
  text = 4,
  tensor = 5,
  graph = 6,
  reals = 7,
  integers = 8,
  texts = 9,
  value_type = 14,
  type = 20,
  reference = 21,
  sparse_tensor = 22,
};

enum class AttributeType : std::int64_t {
  real = 1,
  integer = 2,
  text = 3,
  tensor = 4,
  graph = 5,
  reals = 6,
  integers = 7,
  texts = 8,
  tensors = 9,
  graphs = 10,
  sparse_tensor = 11,
  sparse_tensors = 12,
  type = 13,
  types = 14,
};

enum class ValueInfoField : std::uint32_t { name = 1, type = 2 };

enum class TypeField : std::uint32_t {
  tensor = 1,
  sequence = 4,
  map = 5,
  sparse_tensor = 8,
  optional = 9,
};

enum class TensorTypeField : std::uint32_t { elem_type = 1, shape = 2 };

/// Of a sequence's type and of an optional value's.
enum class ContainerTypeField : std::uint32_t { elem_type = 1 };

enum class MapTypeField : std::uint32_t { key_type = 1, value_type = 2 };

enum class ShapeField : std::uint32_t { dim = 1 };

enum class DimensionField : std::uint32_t { value = 1, param = 2, denotation = 3 };

enum class TensorField : std::uint32_t {
  dims = 1,
  data_type = 2,
  segment = 3,
  float_data = 4,
  int32_data = 5,
  string_data = 6,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,
};

enum class SparseTensorField : std::uint32_t { values = 1, indices = 2, dims = 3 };

}  // namespace headrace::onnx
