#pragma once

namespace headrace {

/// The extensions of x86-64 and of Arm that Highway's targets do not imply.
struct Extensions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bfloat16 = false;
  bool avx512_byte_permutes = false;

  /// For both bfloat16 and bytes.
  bool amx = false;
  bool arm_dot_product = false;
};

const Extensions& extensions();

/// Asks the system to let the process use AMX's tile registers, and returns whether it may.
bool request_tile_registers();

}  // namespace headrace
