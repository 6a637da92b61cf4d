#include "c_api/memory.h"

#include <cstdlib>
#include <limits>

/// Each call has an arena of its own, so this holds nothing.
struct OrtArenaCfg {};

namespace headrace::c_api {
namespace {

/// ONNX Runtime's, which some clients rely on.
constexpr std::size_t alignment = 64;

struct HeapAllocator : OrtAllocator {
  explicit HeapAllocator(OrtMemoryInfo given) : OrtAllocator{}, info(std::move(given)) {
    version = ORT_API_VERSION;
    Alloc = Reserve = &allocate;
    Free = [](OrtAllocator* /*self*/, void* memory) { std::free(memory); };
    Info = [](const OrtAllocator* self) { return &static_cast<const HeapAllocator*>(self)->info; };
  }

  static void* allocate(OrtAllocator* /*self*/, std::size_t bytes) {
    const bool is_possible = bytes > 0 && bytes <= std::numeric_limits<std::ptrdiff_t>::max();
    return is_possible
               ? std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment)
               : nullptr;
  }

  OrtMemoryInfo info;
};

/// It is never destroyed, since a client's static objects may be destroyed later.
HeapAllocator& default_allocator() {
  static auto* const allocator = new HeapAllocator({});
  return *allocator;
}

OrtMemoryInfoDeviceType device_type_of(std::string_view name) {
  const bool is_on_host = name == "Cpu" || name.ends_with("Pinned");
  return is_on_host ? OrtMemoryInfoDeviceType_CPU : OrtMemoryInfoDeviceType_GPU;
}

std::unique_ptr<OrtMemoryInfo> make_memory_info(OrtMemoryInfo info) {
  return std::make_unique<OrtMemoryInfo>(std::move(info));
}

void fill_memory_info_slots(OrtApi& api) {
  fill(api.CreateCpuMemoryInfo, [](OrtAllocatorType allocator_type, OrtMemType memory_type) {
    return make_memory_info({.allocator_type = allocator_type, .memory_type = memory_type});
  });
  fill(api.CreateMemoryInfo,
       [](std::string_view name, OrtAllocatorType allocator_type, int id, OrtMemType memory_type) {
         return make_memory_info(
             {std::string(name), allocator_type, id, memory_type, device_type_of(name)});
       });
  fill(api.CreateMemoryInfo_V2,
       [](std::string_view name, OrtMemoryInfoDeviceType device_type, std::uint32_t /*vendor*/,
          std::int32_t id, OrtDeviceMemoryType /*memory_type*/, std::size_t /*alignment*/,
          OrtAllocatorType allocator_type) {
         return make_memory_info(
             {std::string(name), allocator_type, id, OrtMemTypeDefault, device_type});
       });
  fill_release(api.ReleaseMemoryInfo);

  fill(api.CompareMemoryInfo, [](const OrtMemoryInfo& left, const OrtMemoryInfo& right) {
    return left == right ? 0 : -1;
  });
  fill(api.MemoryInfoGetName, [](const OrtMemoryInfo& info) { return info.name.c_str(); });
  fill(api.MemoryInfoGetId, [](const OrtMemoryInfo& info) { return info.id; });
  fill(api.MemoryInfoGetMemType, [](const OrtMemoryInfo& info) { return info.memory_type; });
  fill(api.MemoryInfoGetType, [](const OrtMemoryInfo& info) { return info.allocator_type; });

  api.MemoryInfoGetDeviceType = [](const OrtMemoryInfo* info, OrtMemoryInfoDeviceType* type) {
    if (info != nullptr && type != nullptr) {
      *type = info->device_type;
    }
  };
}

void fill_allocator_slots(OrtApi& api) {
  fill(api.GetAllocatorWithDefaultOptions, []() -> OrtAllocator* { return &default_allocator(); });
  fill(api.GetSharedAllocator, [](OrtEnv& /*env*/, const OrtMemoryInfo& info) -> OrtAllocator* {
    return info.device_type == OrtMemoryInfoDeviceType_CPU ? &default_allocator() : nullptr;
  });
  fill(api.CreateAllocator, [](const OrtSession& /*session*/, const OrtMemoryInfo& info) {
    require_cpu(info);
    return std::make_unique<HeapAllocator>(info);
  });
  api.ReleaseAllocator = [](OrtAllocator* allocator) {
    if (allocator != &default_allocator()) {
      delete static_cast<HeapAllocator*>(allocator);
    }
  };

  fill(api.AllocatorAlloc,
       [](OrtAllocator& allocator, std::size_t bytes) { return allocate_bytes(allocator, bytes); });
  fill(api.AllocatorFree,
       [](OrtAllocator& allocator, void* memory) { allocator.Free(&allocator, memory); });
  fill(api.AllocatorGetInfo,
       [](const OrtAllocator& allocator) { return allocator.Info(&allocator); });
}

void fill_arena_slots(OrtApi& api) {
  fill(api.CreateArenaCfg, [](std::size_t /*most_bytes*/, int /*strategy*/, int /*first_bytes*/,
                              int /*dead_bytes*/) { return std::make_unique<OrtArenaCfg>(); });
  fill(api.CreateArenaCfgV2, [](const char* const* /*keys*/, const std::size_t* /*values*/,
                                std::size_t /*count*/) { return std::make_unique<OrtArenaCfg>(); });
  fill_release(api.ReleaseArenaCfg);

  accept(api.CreateAndRegisterAllocator);
  accept(api.CreateAndRegisterAllocatorV2);
  accept(api.RegisterAllocator);
  accept(api.UnregisterAllocator);
}

}  // namespace

const OrtMemoryInfo& cpu_memory() {
  return default_allocator().info;
}

void require_cpu(const OrtMemoryInfo& info) {
  if (info.device_type != OrtMemoryInfoDeviceType_CPU) {
    refuse_argument("the memory '{}' is not the CPU's", info.name);
  }
}

Allocated<void> allocate_bytes(OrtAllocator& allocator, std::size_t bytes) {
  void* memory = bytes == 0 ? nullptr : allocator.Alloc(&allocator, bytes);
  if (memory == nullptr && bytes > 0) {
    refuse(ort::StatusCode::fail, "the allocator has no room for {} bytes", bytes);
  }
  return {memory, {&allocator}};
}

OrtAllocator& lasting(OrtAllocator& allocator) {
  return allocator.Alloc == &HeapAllocator::allocate ? default_allocator() : allocator;
}

void fill_memory_slots(OrtApi& api) {
  fill_memory_info_slots(api);
  fill_allocator_slots(api);
  fill_arena_slots(api);
}

}  // namespace headrace::c_api
