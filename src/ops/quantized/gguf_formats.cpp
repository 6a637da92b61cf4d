#include "ops/quantized/gguf_formats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/errors.h"
#include "ops/quantized/gguf_codebooks.h"
#include "primitives/scalar/narrow_float.h"

// The numbers in a decoder are the byte offsets of a block's fields. The order of each product is
// part of the format, since it decides the rounding.

namespace headrace {
namespace {

using Block = const std::uint8_t*;

template <class T>
T field_at(Block bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

float half_from_bits(int bits) {
  return static_cast<float>(FloatFormat<5, 10, Specials::ieee>::decode(bits));
}

float half_at(Block bytes) {
  return half_from_bits(field_at<std::uint16_t>(bytes));
}

/// A code of `bits` bits. Each run of `run` bytes holds that many codes in its lowest bits, then as
/// many in the next bits, and so on. So a run of 1 is a plain stream of bits.
template <int bits, int run>
int code_at(Block bytes, int index) {
  constexpr int planes = 8 / bits;
  const int byte = bytes[index / (run * planes) * run + index % run];
  return (byte >> (index / run % planes * bits)) & ((1 << bits) - 1);
}

/// Sets `count` values from `first` on, each to `value_at(index)`.
template <class ValueAt>
void fill_values(float* values, int first, int count, const ValueAt& value_at) {
  for (int index = first; index < first + count; ++index) {
    values[index] = value_at(index);
  }
}

/// The same for a scale times `number_at(index)`.
template <class NumberAt>
void fill_scaled(float* values, int first, int count, float scale, const NumberAt& number_at) {
  fill_values(values, first, count,
              [&](int index) { return scale * static_cast<float>(number_at(index)); });
}

constexpr std::array<int, 16> nonlinear_levels = {-127, -104, -83, -65, -49, -35, -22, -10,
                                                  1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the numbers of float4_e2m1fn, without a negative zero.
constexpr std::array<int, 16> doubled_float4 = {0, 1,  2,  3,  4,  6,  8,  12,
                                                0, -1, -2, -3, -4, -6, -8, -12};

// Blocks with one scale.

template <bool has_fifth_bit, bool has_offset>
void decode_nibbles(Block block, float* values) {
  const std::uint8_t* high = block + (has_offset ? 4 : 2);
  const std::uint8_t* low = high + (has_fifth_bit ? 4 : 0);
  const auto code = [&](int index) {
    return code_at<4, 16>(low, index) + (has_fifth_bit ? 16 * code_at<1, 1>(high, index) : 0);
  };

  const float scale = half_at(block);
  if constexpr (has_offset) {
    const float offset = half_at(block + 2);
    fill_values(values, 0, 32,
                [&](int index) { return scale * static_cast<float>(code(index)) + offset; });
  } else {
    fill_scaled(values, 0, 32, scale,
                [&](int index) { return code(index) - (has_fifth_bit ? 16 : 8); });
  }
}

void scale_bytes(Block bytes, int count, float scale, float* values) {
  fill_scaled(values, 0, count, scale,
              [&](int index) { return static_cast<std::int8_t>(bytes[index]); });
}

template <int first_byte>
void decode_q8(Block block, float* values) {
  scale_bytes(block + first_byte, 32, half_at(block), values);
}

void decode_q8_k(Block block, float* values) {
  scale_bytes(block + 4, 256, field_at<float>(block), values);
}

void decode_iq4_nl(Block block, float* values) {
  fill_scaled(values, 0, 32, half_at(block),
              [&](int index) { return nonlinear_levels[code_at<4, 16>(block + 2, index)]; });
}

void decode_q1_0(Block block, float* values) {
  fill_scaled(values, 0, 128, half_at(block),
              [&](int index) { return 2 * code_at<1, 1>(block + 2, index) - 1; });
}

void decode_q2_0(Block block, float* values) {
  fill_scaled(values, 0, 64, half_at(block),
              [&](int index) { return code_at<2, 1>(block + 2, index) - 1; });
}

/// A byte is a fraction of 256, whose leading digits in base 3 are its codes.
void decode_tq1_0(Block block, float* values) {
  constexpr std::array<int, 5> powers_of_three = {1, 3, 9, 27, 81};
  const float scale = half_at(block + 52);

  const auto decode_run = [&](int first_byte, int run, int digits) {
    fill_scaled(values + 5 * first_byte, 0, run * digits, scale, [&](int index) {
      const int fraction = block[first_byte + index % run] * powers_of_three[index / run] % 256;
      return fraction * 3 / 256 - 1;
    });
  };
  decode_run(0, 32, 5);
  decode_run(32, 16, 5);
  decode_run(48, 4, 4);
}

void decode_tq2_0(Block block, float* values) {
  fill_scaled(values, 0, 256, half_at(block + 64),
              [&](int index) { return code_at<2, 32>(block, index) - 1; });
}

void decode_mxfp4(Block block, float* values) {
  fill_scaled(values, 0, 32, std::ldexp(1.0F, block[0] - 128),
              [&](int index) { return doubled_float4[code_at<4, 16>(block + 1, index)]; });
}

// Blocks whose parts have scales of their own.

/// A scale is a float8_e4m3fn whose sign is not read. The bits of its positive NaN mean zero.
void decode_nvfp4(Block block, float* values) {
  for (int part = 0; part < 4; ++part) {
    const int bits = block[part] == 0x7f ? 0 : block[part] & 0x7f;
    const auto scale = static_cast<float>(FloatFormat<4, 3, Specials::none>::decode(bits) / 2);
    fill_scaled(values, 16 * part, 16, scale,
                [&](int index) { return doubled_float4[code_at<4, 8>(block + 4, index)]; });
  }
}

void decode_q2_k(Block block, float* values) {
  const float unit = half_at(block + 80);
  const float offset_unit = half_at(block + 82);

  for (int part = 0; part < 16; ++part) {
    const float scale = unit * static_cast<float>(block[part] & 15);
    const float offset = offset_unit * static_cast<float>(block[part] >> 4);
    fill_values(values, 16 * part, 16, [&](int index) {
      return scale * static_cast<float>(code_at<2, 32>(block + 16, index)) - offset;
    });
  }
}

void decode_q3_k(Block block, float* values) {
  const float unit = half_at(block + 108);

  for (int part = 0; part < 16; ++part) {
    const int steps = code_at<4, 8>(block + 96, part) + 16 * code_at<2, 4>(block + 104, part) - 32;
    fill_scaled(values, 16 * part, 16, unit * static_cast<float>(steps), [&](int index) {
      return code_at<2, 32>(block + 32, index) + 4 * code_at<1, 32>(block, index) - 4;
    });
  }
}

template <bool has_fifth_bit>
void decode_nibbles_k(Block block, float* values) {
  const float unit = half_at(block);
  const float offset_unit = half_at(block + 2);
  const std::uint8_t* low = block + (has_fifth_bit ? 48 : 16);

  // Scales (0) and offsets (1) have six bits. The last four parts keep their top two in the bytes
  // of the first four.
  const auto steps = [&](int part, int kind) {
    const int own = block[4 + 4 * kind + part % 4];
    return static_cast<float>(part < 4 ? own & 63
                                       : ((block[8 + part] >> (4 * kind)) & 15) + 16 * (own >> 6));
  };

  for (int part = 0; part < 8; ++part) {
    const float scale = unit * steps(part, 0);
    const float offset = offset_unit * steps(part, 1);
    fill_values(values, 32 * part, 32, [&](int index) {
      const int high = has_fifth_bit ? code_at<1, 32>(block + 16, index) : 0;
      return scale * static_cast<float>(code_at<4, 32>(low, index) + 16 * high) - offset;
    });
  }
}

void decode_q6_k(Block block, float* values) {
  const float unit = half_at(block + 208);

  for (int part = 0; part < 16; ++part) {
    const float scale = unit * static_cast<float>(static_cast<std::int8_t>(block[192 + part]));
    fill_scaled(values, 16 * part, 16, scale, [&](int index) {
      return code_at<4, 64>(block, index) + 16 * code_at<2, 32>(block + 128, index) - 32;
    });
  }
}

void decode_iq4_xs(Block block, float* values) {
  const float unit = half_at(block);

  for (int part = 0; part < 8; ++part) {
    const int steps = code_at<4, 1>(block + 4, part) + 16 * code_at<2, 1>(block + 2, part) - 32;
    fill_scaled(values, 32 * part, 32, unit * static_cast<float>(steps),
                [&](int index) { return nonlinear_levels[code_at<4, 16>(block + 8, index)]; });
  }
}

// Blocks of 32 vectors of 8 numbers, each looked up in a codebook.

/// Seven bits, and an eighth that makes the number of negative signs even.
int with_parity(unsigned signs) {
  signs &= 127;
  return static_cast<int>(signs) | ((std::popcount(signs) % 2) << 7);
}

template <class MagnitudeAt>
void fill_signed(float* vector, float scale, int signs, const MagnitudeAt& magnitude_at) {
  fill_scaled(vector, 0, 8, scale, [&](int index) {
    return ((signs >> index) & 1) != 0 ? -magnitude_at(index) : magnitude_at(index);
  });
}

void fill_iq2(float* vector, float unit, unsigned steps, int signs, int entry) {
  constexpr std::array<int, 3> levels = {8, 25, 43};
  fill_signed(vector, unit * (0.5F + static_cast<float>(steps)) * 0.25F, signs,
              [&](int index) { return levels[(entry >> (2 * index)) & 3]; });
}

void decode_iq2_xxs(Block block, float* values) {
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    const std::uint8_t* part = block + 2 + vector / 4 * 8;
    const auto word = field_at<std::uint32_t>(part + 4);
    fill_iq2(values + 8 * vector, unit, word >> 28, with_parity(word >> (vector % 4 * 7)),
             iq2_xxs_codebook[part[vector % 4]]);
  }
}

void decode_iq2_xs(Block block, float* values) {
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    const auto word = field_at<std::uint16_t>(block + 2 + 2 * vector);
    fill_iq2(values + 8 * vector, unit, code_at<4, 1>(block + 66, vector / 2),
             with_parity(word >> 9), iq2_xs_codebook[word & 511]);
  }
}

void decode_iq2_s(Block block, float* values) {
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    fill_iq2(values + 8 * vector, unit, code_at<4, 1>(block + 74, vector / 2), block[34 + vector],
             iq2_s_codebook[block[2 + vector] + 256 * code_at<2, 1>(block + 66, vector)]);
  }
}

// The entries of these two hold half a vector.

void decode_iq3_xxs(Block block, float* values) {
  constexpr std::array<int, 8> levels = {4, 12, 20, 28, 36, 44, 52, 62};
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    const auto word = field_at<std::uint32_t>(block + 66 + vector / 4 * 4);
    const float scale = unit * (0.5F + static_cast<float>(word >> 28)) * 0.5F;
    fill_signed(values + 8 * vector, scale, with_parity(word >> (vector % 4 * 7)), [&](int index) {
      const int entry = iq3_xxs_codebook[block[2 + 2 * vector + index / 4]];
      return levels[(entry >> (index % 4 * 4)) & 7];
    });
  }
}

void decode_iq3_s(Block block, float* values) {
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    const float scale = unit * static_cast<float>(2 * code_at<4, 1>(block + 106, vector / 4) + 1);
    fill_signed(values + 8 * vector, scale, block[74 + vector], [&](int index) {
      const int half = 2 * vector + index / 4;
      const int entry = iq3_s_codebook[block[2 + half] + 256 * code_at<1, 1>(block + 66, half)];
      return 2 * ((entry >> (index % 4 * 4)) & 7) + 1;
    });
  }
}

/// Only the low three bits of `steps` and of `high` count.
void fill_iq1(float* vector, float unit, int steps, bool is_lowered, int high, int low) {
  const int entry = iq1_codebook[low + 256 * (high & 7)];
  const float shift = is_lowered ? -0.125F : 0.125F;
  fill_scaled(vector, 0, 8, unit * static_cast<float>(2 * (steps & 7) + 1), [&](int index) {
    return static_cast<float>(((entry >> (2 * index)) & 3) - 1) + shift;
  });
}

void decode_iq1_s(Block block, float* values) {
  const float unit = half_at(block);

  for (int vector = 0; vector < 32; ++vector) {
    const int word = field_at<std::uint16_t>(block + 34 + vector / 4 * 2);
    fill_iq1(values + 8 * vector, unit, word >> 12, word >= 0x8000, word >> (vector % 4 * 3),
             block[2 + vector]);
  }
}

/// The block's own scale is spread over the top four bits of the words of its parts' scales.
void decode_iq1_m(Block block, float* values) {
  const auto words = field_at<std::array<std::uint16_t, 4>>(block + 48);
  int bits = 0;
  for (int word = 0; word < 4; ++word) {
    bits |= (words[word] >> 12) << (4 * word);
  }
  const float unit = half_from_bits(bits);

  for (int vector = 0; vector < 32; ++vector) {
    const int high = code_at<4, 1>(block + 32, vector);
    fill_iq1(values + 8 * vector, unit, words[vector / 8] >> (vector % 8 / 2 * 3), high >= 8, high,
             block[vector]);
  }
}

constexpr auto gguf_formats = std::to_array<GgufFormat>({
    {"gguf:q4_0", 32, 18, decode_nibbles<false, false>},
    {"gguf:q4_1", 32, 20, decode_nibbles<false, true>},
    {"gguf:q5_0", 32, 22, decode_nibbles<true, false>},
    {"gguf:q5_1", 32, 24, decode_nibbles<true, true>},
    {"gguf:q8_0", 32, 34, decode_q8<2>},
    {"gguf:q8_1", 32, 36, decode_q8<4>},
    {"gguf:q2_k", 256, 84, decode_q2_k},
    {"gguf:q3_k", 256, 110, decode_q3_k},
    {"gguf:q4_k", 256, 144, decode_nibbles_k<false>},
    {"gguf:q5_k", 256, 176, decode_nibbles_k<true>},
    {"gguf:q6_k", 256, 210, decode_q6_k},
    {"gguf:q8_k", 256, 292, decode_q8_k},
    {"gguf:iq2_xxs", 256, 66, decode_iq2_xxs},
    {"gguf:iq2_xs", 256, 74, decode_iq2_xs},
    {"gguf:iq3_xxs", 256, 98, decode_iq3_xxs},
    {"gguf:iq1_s", 256, 50, decode_iq1_s},
    {"gguf:iq4_nl", 32, 18, decode_iq4_nl},
    {"gguf:iq3_s", 256, 110, decode_iq3_s},
    {"gguf:iq2_s", 256, 82, decode_iq2_s},
    {"gguf:iq4_xs", 256, 136, decode_iq4_xs},
    {"gguf:iq1_m", 256, 56, decode_iq1_m},
    {"gguf:tq1_0", 256, 54, decode_tq1_0},
    {"gguf:tq2_0", 256, 66, decode_tq2_0},
    {"gguf:mxfp4", 32, 17, decode_mxfp4},
    {"gguf:nvfp4", 64, 36, decode_nvfp4},
    {"gguf:q1_0", 128, 18, decode_q1_0},
    {"gguf:q2_0", 64, 18, decode_q2_0},
});

}  // namespace

const GgufFormat& gguf_format(std::string_view name) {
  const auto* found = std::ranges::find(gguf_formats, name, &GgufFormat::name);
  if (found == gguf_formats.end()) {
    fail<ModelError>("'{}' is not one of ONNX's packed formats, such as 'gguf:q4_0'", name);
  }
  return *found;
}

}  // namespace headrace
