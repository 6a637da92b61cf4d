#include "headrace/capabilities.h"

#include "api/devices/builtins.h"
#include "cpu/device.h"

namespace headrace {

std::vector<BuiltinOperator> builtin_operators() {
  std::vector<BuiltinOperator> operators;
  for (const auto& [name, versions] : builtin_registries().operators.entries()) {
    operators.push_back({name.first, name.second, versions.begin()->first});
  }
  return operators;
}

std::string_view instruction_set() {
  return cpu::active_target();
}

double peak_flops() {
  return cpu::measure_peak_flops();
}

}  // namespace headrace
