#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <type_traits>

namespace headrace {

/// How a frame makes, measures and ends a C++ object that passes between kernels.
struct ValueType {
  std::size_t size;
  void (*construct)(void* place);

  /// Null where there is nothing to do.
  void (*destroy)(void* place);

  /// Memory held outside the frame, for types with a `held_bytes()` method; else null.
  std::size_t (*held_bytes)(const void* place);

  /// Null for a type that cannot be copied, which no closure can capture.
  void (*copy)(const void* source, void* place) = nullptr;
};

/// Frames align every value to this.
inline constexpr std::size_t value_alignment = alignof(std::max_align_t);

namespace detail {

template <class T>
constexpr ValueType make_value_type() {
  static_assert(alignof(T) <= value_alignment);

  // NOLINTNEXTLINE(bugprone-sizeof-expression): a value may be a pointer
  ValueType type{sizeof(T), [](void* place) { new (place) T(); }, nullptr, nullptr};
  if constexpr (!std::is_trivially_destructible_v<T>) {
    type.destroy = [](void* place) { std::destroy_at(static_cast<T*>(place)); };
  }
  if constexpr (requires(const T& value) { value.held_bytes(); }) {
    type.held_bytes = [](const void* place) { return static_cast<const T*>(place)->held_bytes(); };
  }
  if constexpr (std::is_copy_assignable_v<T>) {
    type.copy = [](const void* source, void* place) {
      *static_cast<T*>(place) = *static_cast<const T*>(source);
    };
  }
  return type;
}

}  // namespace detail

template <class T>
inline constexpr ValueType value_type_of = detail::make_value_type<T>();

/// The memory behind a tensor and its views.
struct Buffer {
  std::byte* address = nullptr;

  /// Buffers of the load and shape stages own their memory. Those of the run stage borrow it from
  /// the arena or the caller, and get their address at the start of each call. A nested program's
  /// inputs have their tensors' owners for that call.
  std::shared_ptr<void> owner;
  std::size_t owned_bytes = 0;

  static Buffer owning(std::shared_ptr<void> memory, std::size_t bytes) {
    auto* address = static_cast<std::byte*>(memory.get());
    return {address, std::move(memory), bytes};
  }

  std::size_t held_bytes() const { return owned_bytes; }
};

}  // namespace headrace
