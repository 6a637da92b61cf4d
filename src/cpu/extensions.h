#pragma once

namespace headrace::cpu {

/// The extensions of x86-64 that Highway's targets do not imply. Other processors have none.
struct Extensions {
  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bfloat16 = false;
  bool amx_bfloat16 = false;
};

const Extensions& extensions();

}  // namespace headrace::cpu
