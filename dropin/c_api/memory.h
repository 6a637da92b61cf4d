#pragma once

#include <vector>

#include "c_api/slots.h"

struct OrtMemoryInfo {
  std::string name = "Cpu";
  OrtAllocatorType allocator_type = OrtDeviceAllocator;
  int id = 0;
  OrtMemType memory_type = OrtMemTypeDefault;
  OrtMemoryInfoDeviceType device_type = OrtMemoryInfoDeviceType_CPU;

  friend bool operator==(const OrtMemoryInfo&, const OrtMemoryInfo&) = default;
};

namespace headrace::c_api {

const OrtMemoryInfo& cpu_memory();

/// A client may describe any memory, but Headrace takes only the CPU's.
void require_cpu(const OrtMemoryInfo& info);

/// Memory from a client's allocator. It goes back there unless it is released to the client.
struct ReturnTo {
  OrtAllocator* allocator = nullptr;

  void operator()(void* memory) const { allocator->Free(allocator, memory); }
};

template <class T>
using Allocated = std::unique_ptr<T, ReturnTo>;

/// Null for no bytes.
Allocated<void> allocate_bytes(OrtAllocator& allocator, std::size_t bytes);

/// A copy of the items, which is null if there are none.
template <class T>
Allocated<T> allocate_copy(OrtAllocator& allocator, std::span<const T> items) {
  auto* copy = static_cast<T*>(allocate_bytes(allocator, items.size_bytes()).release());
  std::uninitialized_copy(items.begin(), items.end(), copy);
  return {copy, {&allocator}};
}

inline Allocated<char> allocate_text(OrtAllocator& allocator, const std::string& text) {
  return allocate_copy<char>(allocator, {text.c_str(), text.size() + 1});
}

/// A list of the objects, which are the client's once it is made.
template <class Pointer>
auto allocate_list(OrtAllocator& allocator, std::vector<Pointer> objects) {
  using Raw = typename Pointer::pointer;

  Allocated<Raw> list = allocate_copy<Raw>(allocator, std::vector<Raw>(objects.size()));
  for (std::size_t index = 0; index < objects.size(); ++index) {
    list.get()[index] = objects[index].release();
  }
  return list;
}

/// The same as the allocator, but for Headrace's own one that is never released. So a tensor from a
/// session's allocator may outlive it.
OrtAllocator& lasting(OrtAllocator& allocator);

}  // namespace headrace::c_api
