#include "cpu/gemm/microkernels/matrix_unit.h"

#include <array>

#include "platform/cpu_features.h"

namespace headrace::cpu {

#if defined(__x86_64__)

namespace {

/// The operand of `ldtilecfg`.
struct alignas(64) Configuration {
  std::uint8_t palette = 1;
  std::uint8_t first_row = 0;
  std::array<std::uint8_t, 14> reserved{};
  std::array<std::uint16_t, 16> row_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
  std::array<std::uint8_t, 16> rows = {16, 16, 16, 16, 16, 16, 16, 16};
};

/// A signal handler that runs at a kernel's checkpoint may call a model of its own.
thread_local int matrix_unit_users = 0;

}  // namespace

bool MatrixUnit::is_available() {
  static const bool is_granted = extensions().amx && request_tile_registers();
  return is_granted;
}

void MatrixUnit::configure() {
  static constexpr Configuration configuration;
  ++matrix_unit_users;
  asm volatile("ldtilecfg %0" : : "m"(configuration));
}

void MatrixUnit::release() {
  if (--matrix_unit_users == 0) {
    asm volatile("tilerelease");
  }
}

#else

bool MatrixUnit::is_available() {
  return false;
}

void MatrixUnit::configure() {}

void MatrixUnit::release() {}

#endif

}  // namespace headrace::cpu
