#include "base/errors.h"
#include "cpu/plain_copy.h"
#include "cpu/simd/routines.h"
#include "cpu/tile_routines.h"

namespace headrace::cpu {

CopyRoutine copy_routine(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return plain_copy<1>;
    case 2:
      return plain_copy<2>;
    case 4:
      return simd::copy_words_routine();
    case 8:
      return plain_copy<8>;
    default:
      fail<UnsupportedError>("elements of {} bytes cannot be copied", element_bytes);
  }
}

}  // namespace headrace::cpu
