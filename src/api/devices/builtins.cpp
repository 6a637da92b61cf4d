#include "api/devices/builtins.h"

#include <algorithm>
#include <charconv>

#include "cpu/device.h"
#include "cuda/device.h"
#include "ops/operators.h"
#include "platform/machine.h"

namespace headrace {

const Registries& builtin_registries() {
  // Never destroyed: queued work may lower a model during an exit.
  static const auto* const registries = new Registries([] {
    Registries all;
    register_operators(all);
    cpu::register_kernels(all.kernels);
    cuda::register_kernels(all.kernels);
    return all;
  }());
  return *registries;
}

const Host& host_device() {
  return cpu::device();
}

int granted_threads(std::optional<int> wanted) {
  const int available = available_threads();
  return std::clamp(wanted.value_or(available), 1, available);
}

LoadThreads lend_threads(int count) {
  return {count, [](std::int64_t tasks, int threads, LoadThreads::Task task, const void* context) {
            host_device().parallel_for(tasks, threads, task, context);
          }};
}

const Device& find_device(std::string_view name) {
  if (name == cpu::device().name()) {
    return cpu::device();
  }
  if (name == cuda::device_name) {
    return cuda::find_gpu(0, host_device());
  }

  const std::string prefix = fmt::format("{}:", cuda::device_name);
  if (name.starts_with(prefix)) {
    int ordinal = 0;
    const char* last = name.data() + name.size();
    const auto [end, error] = std::from_chars(name.data() + prefix.size(), last, ordinal);

    if (error == std::errc() && end == last && ordinal >= 0) {
      return cuda::find_gpu(ordinal, host_device());
    }
  }
  fail<InputError>("there is no device '{}'; the choices are 'cpu', 'cuda' and 'cuda:N'", name);
}

}  // namespace headrace
