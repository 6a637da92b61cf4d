#include "base/data_types.h"
#include "base/errors.h"
#include "cpu/pointwise/dense_loops.h"
#include "cpu/pointwise/microkernels/doubles.h"
#include "cpu/pointwise/microkernels/pointwise.h"
#include "cpu/pointwise/plain_loops.h"
#include "cpu/tiles/tile_routines.h"
#include "primitives/scalar_functions.h"

namespace headrace::cpu {
namespace {

struct PlainLoopOf {
  using Result = TileRoutine;

  template <auto function>
  TileRoutine operator()(scalar::Named<function> /*name*/) const {
    return plain_loop<function>;
  }
};

// clang-format off
TileRoutine select_routine(std::size_t element_bytes) {
  switch (element_bytes) {
    case 1:  return plain_loop<scalar::select<std::uint8_t>>;
    case 2:  return plain_loop<scalar::select<std::uint16_t>>;
    case 4:  return plain_loop<scalar::select<std::uint32_t>>;
    case 8:  return plain_loop<scalar::select<std::uint64_t>>;
    default: return nullptr;
  }
}

// clang-format on

TileRoutine plain_routine(Function function, DataType dtype) {
  if (function == Function::select) {
    return select_routine(size_of(dtype));
  }

  return visit_native_type(dtype, [&]<class T>(T /*zero*/) {
    return scalar::visit_function<T>(function, PlainLoopOf());
  });
}

}  // namespace

TileRoutine function_routine(Function function, DataType dtype) {
  for (const auto find :
       {simd::function_routine, simd::routine_in_doubles, dense_function_routine, plain_routine}) {
    if (const TileRoutine routine = find(function, dtype)) {
      return routine;
    }
  }
  fail<UnsupportedError>("{} is not defined for {}", name_of(function), dtype);
}

}  // namespace headrace::cpu
