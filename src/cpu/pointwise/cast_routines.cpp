#include <array>

#include "base/data_types.h"
#include "base/errors.h"
#include "cpu/pointwise/dense_loops.h"
#include "cpu/pointwise/microkernels/pointwise.h"
#include "cpu/pointwise/plain_loops.h"
#include "cpu/tiles/tile_routines.h"
#include "primitives/scalar/casts.h"

namespace headrace::cpu {
namespace {

template <class Format>
float look_up(std::uint8_t bits) {
  static constexpr auto numbers = [] {
    std::array<float, 256> all{};
    for (int index = 0; index < std::ssize(all); ++index) {
      all[index] = static_cast<float>(Format::decode(index));
    }
    return all;
  }();
  return numbers[bits];
}

TileRoutine narrow_cast_routine(DataType from, DataType to) {
  const bool widens = to == DataType::float32;
  TileRoutine routine = nullptr;

  if (widens || from == (is_narrow_float(to) ? DataType::float64 : DataType::int8)) {
    scalar::visit_narrow_format(widens ? from : to, [&]<class Format>(Format /*format*/) {
      routine = widens ? plain_loop<look_up<Format>> : plain_loop<Format::encode>;
    });
  }
  if (routine == nullptr) {
    fail<UnsupportedError>("{} is not cast to {} in one step", from, to);
  }
  return routine;
}

}  // namespace

TileRoutine cast_routine(DataType from, DataType to) {
  refuse_complex(from);
  refuse_complex(to);

  if (is_narrow(from) || is_narrow(to)) {
    return narrow_cast_routine(from, to);
  }
  for (const auto find : {simd::cast_routine, dense_cast_routine}) {
    if (const TileRoutine routine = find(from, to)) {
      return routine;
    }
  }
  return scalar::visit_type(from, [to]<class From>(From /*zero*/) {
    return scalar::visit_type(to, []<class To>(To /*zero*/) -> TileRoutine {
      return plain_loop<scalar::cast<From, To>>;
    });
  });
}

}  // namespace headrace::cpu
