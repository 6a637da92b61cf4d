#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/data_type.h"
#include "headrace/shape.h"

namespace headrace {

class Device;

/// A typed, strided array. Copies of a `Tensor` share its elements, as NumPy views do.
///
/// The few models that take or give ONNX's sequences, maps and optional values use this class for
/// those too. An optional value that is present is just that value.
class Tensor {
 public:
  /// No tensor: its type is `DataType::undefined`.
  Tensor() = default;

  /// A view of memory whose first element is at `data`. The tensor holds on to `owner`; without
  /// one, the memory must outlive the tensor. `data` must be aligned to the element's size.
  Tensor(DataType dtype, const Shape& shape, const Strides& strides, void* data,
         std::shared_ptr<void> owner = nullptr);

  /// A new row-major tensor whose elements are not initialized, or are empty strings.
  static Tensor empty(DataType dtype, const Shape& shape);

  /// A row-major view of the caller's memory, which must outlive it. Inputs are never written.
  template <class T>
  static Tensor view(const T* data, const Shape& shape) {
    return view(data_type_of<T>, shape, const_cast<T*>(data));
  }

  static Tensor view(DataType dtype, const Shape& shape, void* data);

  /// This view again, for an address that is in the memory of a device such as "cuda:0".
  Tensor located_on(std::string_view device) const;

  /// A row-major copy in that device's memory, or the array itself if it is there already.
  Tensor to(std::string_view device) const;

  /// A new row-major tensor with a copy of `values`, which must fill `shape` exactly.
  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    return copy_of(data_type_of<T>, shape, std::as_bytes(std::span(values)));
  }

  /// The same for strings, whose text it holds. Its elements are `std::string_view`s.
  static Tensor from(const std::vector<std::string>& values, const Shape& shape);

  /// The text of strings is copied too.
  static Tensor copy_of(DataType dtype, const Shape& shape, std::span<const std::byte> bytes);

  /// A list of arrays of that type. It has no shape or data of its own.
  static Tensor sequence(DataType dtype, std::vector<Tensor> items);

  /// A map from a vector of int64 or strings to a vector of as many values, whose type it has. A
  /// matrix of values makes a sequence of maps that all have those keys, one for each row.
  static Tensor map(Tensor keys, Tensor values);

  /// An optional value that is absent.
  static Tensor none();

  /// False only for a default tensor.
  explicit operator bool() const { return kind_ != Kind::nothing; }

  bool is_array() const { return kind_ == Kind::array; }

  bool is_sequence() const { return kind_ == Kind::sequence; }

  bool is_map() const { return kind_ == Kind::map; }

  bool is_none() const { return kind_ == Kind::none; }

  /// The arrays of a sequence. Throws `InputError` for anything else.
  const std::vector<Tensor>& items() const;

  /// The two contiguous arrays of a map. They throw `InputError` for anything else.
  const Tensor& map_keys() const;
  const Tensor& map_values() const;

  DataType dtype() const { return dtype_; }

  const Shape& shape() const { return shape_; }

  const Strides& strides() const { return strides_; }

  /// "cpu", or such as "cuda:0".
  std::string device() const;

  /// Whether the CPU can read the elements. Only an array can be elsewhere.
  bool is_on_host() const { return device_ == nullptr; }

  /// The address of the first element.
  void* data() const { return data_; }

  /// What keeps the elements alive; null for a view of the caller's memory.
  const std::shared_ptr<void>& owner() const { return owner_; }

  std::int64_t element_count() const;

  /// Whether the elements are in row-major order with no gaps.
  bool is_contiguous() const;

  /// The elements of a contiguous tensor of type `T` on the host. Throws `InputError` for any
  /// other.
  template <class T>
  std::span<T> values() const {
    return {static_cast<T*>(data_), checked_count(data_type_of<std::remove_const_t<T>>)};
  }

 private:
  friend const Device* device_of(const Tensor& tensor);
  friend Tensor on_device(const Device* device, Tensor view);

  enum class Kind : std::uint8_t { nothing, array, sequence, map, none };

  std::size_t checked_count(DataType expected) const;

  Kind kind_ = Kind::nothing;
  DataType dtype_ = DataType::undefined;
  Shape shape_;
  Strides strides_;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
  const Device* device_ = nullptr;
};

/// Tensors by name, in the order they were added.
class TensorMap {
 public:
  using Entry = std::pair<std::string, Tensor>;

  TensorMap() = default;
  TensorMap(std::initializer_list<Entry> entries);

  /// Adds the tensor, or replaces the one of that name.
  void set(std::string name, Tensor tensor);

  /// Throws `InputError` if no tensor has that name.
  const Tensor& at(std::string_view name) const;

  bool contains(std::string_view name) const;

  std::size_t size() const { return entries_.size(); }

  auto begin() const { return entries_.begin(); }

  auto end() const { return entries_.end(); }

 private:
  friend class Model;

  /// Null if there is none.
  const Entry* find(std::string_view name) const;

  /// Adds an entry without looking for one of that name.
  void append(std::string name, Tensor tensor);

  std::vector<Entry> entries_;

  /// A hash table of positions in `entries_`, counted from 1. It is empty while those are few.
  std::vector<std::uint32_t> slots_;
};

}  // namespace headrace
