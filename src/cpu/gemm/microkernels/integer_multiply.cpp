// The ways to multiply bytes. docs/cpu.md compares them.

#include "cpu/gemm/microkernels/integer_multiply.h"

#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/microkernels/integer_multiply.cpp"
#include <hwy/foreach_target.h>

#include "cpu/gemm/microkernels/matrix_bytes-inl.h"
#include "cpu/gemm/microkernels/small_sums-inl.h"
#include "cpu/simd/dot_product-inl.h"

HWY_BEFORE_NAMESPACE();

namespace headrace::cpu::simd::HWY_NAMESPACE {
namespace {

/// Of bytes that `flip` makes unsigned. It wraps.
class ByteSum {
 public:
  HWY_INLINE explicit ByteSum(std::uint8_t flip) : flip_(flip), sums_(splat_integer(0)) {}

  HWY_INLINE void add(const std::uint8_t* bytes, std::int64_t count) {
    std::int64_t first = 0;
#if HWY_TARGET != HWY_SCALAR
    const hn::Repartition<std::uint8_t, Integers> tag;
    for (; first + lanes * word_bytes <= count; first += lanes * word_bytes) {
      sums_ +=
          hn::BitCast(Integers(), hn::SumsOf8(hn::LoadU(tag, bytes + first) ^ hn::Set(tag, flip_)));
    }
#endif
    for (; first + lanes <= count; first += lanes) {
      sums_ += load_elements(bytes + first) ^ splat_integer(flip_);
    }
    for (; first < count; ++first) {
      rest_ += bytes[first] ^ flip_;
    }
  }

  HWY_INLINE std::uint32_t total() const {
    return rest_ + hn::GetLane(hn::SumOfLanes(Words(), hn::BitCast(Words(), sums_)));
  }

 private:
  std::uint8_t flip_;
  IntegerVector sums_;
  std::uint32_t rest_ = 0;
};

void sum_rows(const ByteRows& given, std::int32_t* sums) {
  const ByteRows rows = given;
  const std::uint8_t flip = rows.is_signed ? sign_bit : 0;

  for (std::int64_t row = 0; row < rows.extent.rows; ++row) {
    const std::uint32_t zero_point = *rows.zero_points.row<std::uint8_t>(row) ^ flip;
    ByteSum sum(flip);

    const auto add_piece = [&](const std::uint8_t* bytes, std::int64_t /*first*/,
                               std::int64_t count) HWY_ATTR { sum.add(bytes, count); };
    rows.bytes.for_each_piece<std::uint8_t>(row, rows.extent.columns, add_piece);
    sums[row] = static_cast<std::int32_t>(sum.total() - zero_point * rows.extent.columns);
  }
}

/// The products of an instruction that adds four products of bytes to each lane, of rows that have
/// its type or that are moved to it as they are read. The weights are signed.
template <class Instruction, bool moves_rows>
struct DotProducts {
  static constexpr std::int64_t parts = 1;
  static constexpr bool has_integer_sums = true;
  static constexpr bool leave_units_idle = Instruction::is_one_instruction;

  static HWY_INLINE Vector weights(Vector words, std::int64_t /*part*/) { return words; }

  static HWY_INLINE Vector add(Vector sums, Vector factor, Vector weights) {
    const Vector sign_bits = hn::BitCast(Floats(), hn::Set(Words(), sign_bit * 0x01010101U));
    return Instruction::add(sums, moves_rows ? hn::Xor(factor, sign_bits) : factor, weights);
  }
};

template <class Instruction>
constexpr IntegerMicroKernel by_dot_products(std::string_view name, bool outruns_floats = true) {
  constexpr bool is_signed = Instruction::takes_signed_rows;
  return {.name = name,
          .takes_signed_rows = is_signed,
          .takes_signed_weights = true,
          .multiply = {multiply_panel<DotProducts<Instruction, is_signed>>,
                       multiply_panel<DotProducts<Instruction, !is_signed>>},
          .sum_rows = sum_rows,
          .outruns_floats = outruns_floats};
}

/// What VNNI's vpdpbusd computes, with instructions that every processor has.
struct PlainDot {
  static constexpr bool takes_signed_rows = false;
  static constexpr bool is_one_instruction = false;

  // With more than 4 lanes, only the tests take this method, and it is not worth its compile time.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  HWY_NOINLINE
#endif
  static Vector add(Vector sums, Vector factor, Vector weights) {
    IntegerVector total = hn::BitCast(Integers(), sums);
    for (int shift = 0; shift < 32; shift += 8) {
      total += (hn::ShiftRightSame(hn::BitCast(Integers(), factor), shift) & splat_integer(0xff)) *
               hn::ShiftRight<24>(hn::ShiftLeftSame(hn::BitCast(Integers(), weights), 24 - shift));
    }
    return hn::BitCast(Floats(), total);
  }
};

std::vector<IntegerMicroKernel> list_micro_kernels() {
  std::vector<IntegerMicroKernel> found;

#if HWY_TARGET == HWY_AVX3
  // A shallower product would mostly multiply zeros. Dot products read the same panels.
  if (DotProduct::is_available() && MatrixUnit::is_available()) {
    found.push_back({.name = "AMX",
                     .takes_signed_rows = false,
                     .takes_signed_weights = true,
                     .multiply = {matrix_tiles::multiply_bytes, matrix_tiles::multiply_bytes},
                     .sum_rows = sum_rows,
                     .prepare_rows = matrix_tiles::prepare_rows,
                     .prepared_bytes = matrix_tiles::prepared_bytes,
                     .uses_matrix_unit = true,
                     .least_depth = matrix_tiles::row_bytes});
  }
#endif

#if HEADRACE_HAS_DOT_PRODUCT
  if (DotProduct::is_available()) {
    found.push_back(by_dot_products<DotProduct>("dot products"));
  }
#endif

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  found.push_back({.name = "small sums",
                   .takes_signed_rows = true,
                   .takes_signed_weights = false,
                   .multiply = {small_sums::multiply, small_sums::multiply},
                   .sum_rows = sum_rows,
                   .prepare_rows = small_sums::prepare_rows,
                   .prepared_bytes = small_sums::prepared_bytes,
                   .reads_pieces = false});
#endif

  found.push_back(by_dot_products<PlainDot>("plain", /*outruns_floats=*/false));
  return found;
}

std::span<const IntegerMicroKernel> find_integer_micro_kernels() {
  // Never destroyed: a model in a static variable may outlive it otherwise.
  static const auto* const found = new std::vector(list_micro_kernels());
  return *found;
}

}  // namespace
}  // namespace headrace::cpu::simd::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace headrace::cpu::simd {

HWY_EXPORT(find_integer_micro_kernels);

std::span<const IntegerMicroKernel> integer_micro_kernels() {
  return HWY_DYNAMIC_DISPATCH(find_integer_micro_kernels)();
}

}  // namespace headrace::cpu::simd
#endif
