#include "api/builtins.h"

#include "cpu/device.h"
#include "ops/operators.h"

namespace headrace {

const Registries& builtin_registries() {
  static const Registries registries = [] {
    Registries all;
    register_operators(all);
    cpu::register_kernels(all.kernels);
    return all;
  }();
  return registries;
}

}  // namespace headrace
