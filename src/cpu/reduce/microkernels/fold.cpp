#include "cpu/reduce/microkernels/fold.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce/microkernels/fold.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

template <Function function, class V>
HWY_INLINE V combine(V partial, V term) {
  if constexpr (function == Function::add) {
    return hn::Add(partial, term);
  } else if constexpr (function == Function::multiply) {
    return hn::Mul(partial, term);
  } else if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return function == Function::maximum ? maximum(partial, term) : minimum(partial, term);
  } else {
    return function == Function::maximum ? hn::Max(partial, term) : hn::Min(partial, term);
  }
}

/// Takes strips of so many vectors from `column` on, and returns where they end.
template <Function function, std::int64_t vectors, class Tag, class T = hn::TFromD<Tag>>
HWY_INLINE std::int64_t fold_strips(Tag tag, Extent extent, ConstTile terms, T* partials,
                                    const void* start, std::int64_t column) {
  constexpr std::int64_t width = hn::MaxLanes(Tag());
  T first = 0;
  if (start != nullptr) {
    std::memcpy(&first, start, sizeof(T));
  }

  for (; column + vectors * width <= extent.columns; column += vectors * width) {
    hn::Vec<Tag> held[vectors];  // NOLINT(modernize-avoid-c-arrays): as for `Vectors`
#pragma GCC unroll 4
    for (std::int64_t index = 0; index < vectors; ++index) {
      held[index] = start != nullptr ? hn::Set(tag, first)
                                     : hn::LoadU(tag, partials + column + index * width);
    }

    for (std::int64_t row = 0; row < extent.rows; ++row) {
#pragma GCC unroll 4
      for (std::int64_t index = 0; index < vectors; ++index) {
        held[index] = combine<function>(held[index],
                                        hn::LoadU(tag, terms.row<T>(row) + column + index * width));
      }
    }

#pragma GCC unroll 4
    for (std::int64_t index = 0; index < vectors; ++index) {
      hn::StoreU(held[index], tag, partials + column + index * width);
    }
  }
  return column;
}

template <Function function, class T>
void fold_rows(const Fold& given) {
  const hn::ScalableTag<T> tag;
  const Fold fold = given;
  const Extent extent = fold.extent;
  ConstTile terms = fold.terms;

  for (std::int64_t index = 0; index < fold.count; ++index, terms.data += fold.terms_stride) {
    auto* held = reinterpret_cast<T*>(fold.partials + index * fold.partials_stride);

    std::int64_t column = fold_strips<function, 4>(tag, extent, terms, held, fold.start, 0);
    column = fold_strips<function, 2>(tag, extent, terms, held, fold.start, column);
    column = fold_strips<function, 1>(tag, extent, terms, held, fold.start, column);
    fold_strips<function, 1>(hn::CappedTag<T, 1>(), extent, terms, held, fold.start, column);
  }
}

template <class T>
FoldRoutine fold_of(Function function) {
  if constexpr (hwy::IsFloat<T>()) {
    if (function == Function::multiply) {
      return fold_rows<Function::multiply, T>;
    }
  }

  // clang-format off
  switch (function) {
    case Function::add:     return fold_rows<Function::add, T>;
    case Function::maximum: return fold_rows<Function::maximum, T>;
    case Function::minimum: return fold_rows<Function::minimum, T>;
    default:                return nullptr;
  }
  // clang-format on
}

FoldRoutine find_fold_routine(Function function, DataType dtype) {
  // clang-format off
  switch (dtype) {
    case DataType::float32: return fold_of<float>(function);
    case DataType::float64: return fold_of<double>(function);
    case DataType::int32:   return fold_of<std::int32_t>(function);
    case DataType::int64:   return fold_of<std::int64_t>(function);
    default:                return nullptr;
  }
  // clang-format on
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_fold_routine);

FoldRoutine fold_routine(Function function, DataType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_fold_routine)(function, dtype);
}

}  // namespace headrace::cpu::simd
#endif
