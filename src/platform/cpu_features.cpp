#include "platform/cpu_features.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace headrace {
namespace {

#if defined(__x86_64__)

struct FeatureLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;

  /// One that the processor lacks is all zeros.
  explicit FeatureLeaf(unsigned subleaf) { __get_cpuid_count(7, subleaf, &eax, &ebx, &ecx, &edx); }
};

Extensions read_extensions() {
  const FeatureLeaf first(0);
  const FeatureLeaf second(1);
  const auto has = [](unsigned bits, int position) { return (bits >> position & 1) != 0; };

  return {.avx_vnni = has(second.eax, 4),
          .avx512_vnni = has(first.ecx, 11),
          .avx512_bfloat16 = has(second.eax, 5),
          .avx512_byte_permutes = has(first.ecx, 1),
          .amx = has(first.edx, 22) && has(first.edx, 24) && has(first.edx, 25)};
}

#elif defined(__aarch64__)

Extensions read_extensions() {
  return {.arm_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0};
}

#else

Extensions read_extensions() {
  return {};
}

#endif

}  // namespace

const Extensions& extensions() {
  static const Extensions found = read_extensions();
  return found;
}

bool request_tile_registers() {
#if defined(__x86_64__)
  // Linux refuses if it is older than 5.16, or if a thread has too small a stack for signals.
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace headrace
