#include "api/builtins.h"

#include "cpu/device.h"
#include "ops/operators.h"

namespace headrace {

const Registries& builtin_registries() {
  // Never destroyed: queued work may lower a model during an exit.
  static const auto* const registries = new Registries([] {
    Registries all;
    register_operators(all);
    cpu::register_kernels(all.kernels);
    return all;
  }());
  return *registries;
}

const Device& find_device(std::string_view name) {
  if (name != cpu::device().name()) {
    fail<InputError>("there is no device '{}'; the only one is 'cpu'", name);
  }
  return cpu::device();
}

}  // namespace headrace
