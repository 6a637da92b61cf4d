#include "ops/tensor/bit_packing.h"

#include <bit>
#include <limits>

#include "base/data_types.h"
#include "ops/math/lines.h"
#include "ops/registrar.h"

// Pack and Unpack. Each line along the axis is a stream of bits, lowest first. It holds one number
// for each group of codes, of which the codes are the digits.

namespace headrace {
namespace {

struct CodeFormat {
  std::int64_t axis = -1;
  std::int64_t radix = 2;
  std::int64_t group_size = 1;

  /// Of one group's number.
  std::int64_t bits = 1;

  static CodeFormat parse(const Definition& definition) {
    const auto bits = definition.find<std::int64_t>("bits");
    const auto radix = definition.find<std::int64_t>("radix");
    const auto group_size = definition.find<std::int64_t>("group_size");
    if (bits ? radix || group_size : !radix || !group_size) {
      fail<ModelError>("it needs either bits, or both radix and group_size");
    }
    if (bits && (*bits < 1 || *bits > 8)) {
      fail<ModelError>("bits must be from 1 to 8, but is {}", *bits);
    }

    CodeFormat format{.axis = definition.integer("axis", -1),
                      .radix = bits ? std::int64_t{1} << *bits : *radix,
                      .group_size = group_size.value_or(1)};
    if (format.radix < 2 || format.radix > 256 || format.group_size < 1) {
      fail<ModelError>("radix must be from 2 to 256, and group_size positive");
    }

    std::int64_t numbers = 1;
    for (std::int64_t digit = 0; digit < format.group_size; ++digit) {
      if (numbers > std::numeric_limits<std::int64_t>::max() / format.radix) {
        fail<ModelError>("{} digits of radix {} do not fit int64", format.group_size, format.radix);
      }
      numbers *= format.radix;
    }
    format.bits = std::bit_width(static_cast<std::uint64_t>(numbers - 1));
    return format;
  }

  Dim word_count(const Dim& codes, DataType word) const {
    const auto word_bits = static_cast<std::int64_t>(bits_of(word));
    const Dim groups = floor_divide(codes + (group_size - 1), group_size);
    return floor_divide(groups * bits + (word_bits - 1), word_bits);
  }
};

/// Holds a group's number beside what is left of a word.
using PendingBits = unsigned __int128;

template <class Word>
void pack_line(const CodeFormat& format, const Lines& lines, const std::uint8_t* codes,
               Word* words) {
  constexpr std::int64_t word_bits = std::numeric_limits<Word>::digits;
  const auto [axis, radix, group_size, bits] = format;
  const std::int64_t stride = lines.stride;

  PendingBits pending = 0;
  std::int64_t pending_count = 0;
  std::int64_t written = 0;

  for (std::int64_t first = 0; first < lines.length; first += group_size) {
    std::int64_t number = 0;
    for (std::int64_t index = std::min(first + group_size, lines.length); index-- > first;) {
      const std::int64_t code = codes[index * stride];
      if (code >= radix) {
        fail<InputError>("the code {} is not below the radix {}", code, radix);
      }
      number = number * radix + code;
    }

    pending |= static_cast<PendingBits>(number) << pending_count;
    for (pending_count += bits; pending_count >= word_bits; pending_count -= word_bits) {
      words[written++ * stride] = static_cast<Word>(pending);
      pending >>= word_bits;
    }
  }
  if (pending_count > 0) {
    words[written * stride] = static_cast<Word>(pending);
  }
}

template <class Word>
void unpack_line(const CodeFormat& format, const Lines& lines, const Word* words,
                 std::uint8_t* codes) {
  const auto [axis, radix, group_size, bits] = format;
  const std::int64_t stride = lines.stride;

  PendingBits pending = 0;
  std::int64_t pending_count = 0;
  std::int64_t read = 0;

  for (std::int64_t first = 0; first < lines.length; first += group_size) {
    for (; pending_count < bits; pending_count += std::numeric_limits<Word>::digits) {
      pending |= static_cast<PendingBits>(words[read++ * stride]) << pending_count;
    }
    auto number = static_cast<std::int64_t>(pending & ((PendingBits{1} << bits) - 1));
    pending >>= bits;
    pending_count -= bits;

    // The last digit is what remains, so single codes need no division.
    for (std::int64_t digit = 0; digit < group_size; ++digit) {
      const bool is_last = digit == group_size - 1;
      const std::int64_t code = is_last ? number : number % radix;
      if (code >= radix) {
        fail<InputError>("a packed number has more than {} digits of radix {}", group_size, radix);
      }

      number = is_last ? 0 : number / radix;
      if (first + digit < lines.length) {
        codes[(first + digit) * stride] = static_cast<std::uint8_t>(code);
      }
    }
  }
}

// These two are for dense bytes. The general loops above take 4 ns for each number, which would be
// most of a model's load.

template <int bits>
void pack_bytes(const std::uint8_t* numbers, std::span<std::uint8_t> bytes) {
  for (std::uint8_t& byte : bytes) {
    int packed = 0;
    for (int shift = 0; shift < 8; shift += bits) {
      packed |= (*numbers++ & ((1 << bits) - 1)) << shift;
    }
    byte = packed;
  }
}

template <int bits>
void unpack_bytes(std::span<const std::uint8_t> bytes, std::uint8_t* numbers) {
  for (const int packed : bytes) {
    for (int shift = 0; shift < 8; shift += bits) {
      *numbers++ = (packed >> shift) & ((1 << bits) - 1);
    }
  }
}

/// Calls `visit` with where each line begins among the codes, and among the words.
template <class Visitor>
void for_each_line(const HostLaunch& launch, const Lines& codes, const Lines& words,
                   const Visitor& visit) {
  launch.threads.for_each(words.length == 0 ? 0 : codes.count(), work_of(4, codes.length),
                          [&](std::int64_t line, int /*slot*/) {
                            visit(codes.offset(line, codes.length),
                                  codes.offset(line, words.length));
                          });
}

class Pack final : public HostOperation {
 public:
  explicit Pack(const Definition& definition)
      : format_(CodeFormat::parse(definition)),
        word_(data_type_from_onnx(
            definition.integer("output_type", static_cast<std::int64_t>(DataType::uint8)))) {
    if (word_ != DataType::uint8 && word_ != DataType::uint32) {
      fail<ModelError>("output_type must be uint8 or uint32, but is {}", word_);
    }
  }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::uint8});
    rule.set_type(word_);
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t axis = resolve_axis(format_.axis, shape.size());
    shape[axis] = format_.word_count(shape[axis], word_);
    rule.set_shape(shape);
    rule.link_axes_but(0, axis);
  }

 private:
  std::string_view kernel_name() const override { return "pack_bits"; }

  void compute(const HostLaunch& launch) const override {
    const Lines codes(launch.input_layout(0).shape, format_.axis);
    const Lines words(launch.output_layout().shape, format_.axis);

    for_each_line(launch, codes, words, [&](std::int64_t from, std::int64_t to) {
      const std::uint8_t* line = launch.input<std::uint8_t>(0) + from;
      if (word_ == DataType::uint8) {
        pack_line(format_, codes, line, launch.output<std::uint8_t>() + to);
      } else {
        pack_line(format_, codes, line, launch.output<std::uint32_t>() + to);
      }
    });
  }

  CodeFormat format_;
  DataType word_;
};

class Unpack final : public HostOperation {
 public:
  explicit Unpack(const Definition& definition) : format_(CodeFormat::parse(definition)) {}

  bool reads_elements(std::size_t input) const override { return input == 1; }

  void infer(Inference& rule) const override {
    rule.require_type(0, {DataType::uint8, DataType::uint32});
    rule.set_type(DataType::uint8);

    const Dim count = rule.scalar(1);
    if (count.is_number() && count.value() < 0) {
      fail<InputError>("the count is {}", count.value());
    }
    if (!rule.has_ranks()) {
      return;
    }

    Dims shape = rule.shape(0);
    const std::size_t axis = resolve_axis(format_.axis, shape.size());
    require_equal(shape[axis], format_.word_count(count, rule.dtype(0)),
                  "the number of words and what the count needs");
    shape[axis] = count;
    rule.set_shape(shape);
    rule.link_axes_but(0, axis);
  }

 private:
  std::string_view kernel_name() const override { return "unpack_bits"; }

  void compute(const HostLaunch& launch) const override {
    const Lines words(launch.input_layout(0).shape, format_.axis);
    const Lines codes(launch.output_layout().shape, format_.axis);

    for_each_line(launch, codes, words, [&](std::int64_t to, std::int64_t from) {
      std::uint8_t* line = launch.output<std::uint8_t>() + to;
      if (launch.input_layout(0).dtype == DataType::uint8) {
        unpack_line(format_, codes, launch.input<std::uint8_t>(0) + from, line);
      } else {
        unpack_line(format_, codes, launch.input<std::uint32_t>(0) + from, line);
      }
    });
  }

  CodeFormat format_;
};

void scale_last_axis(Inference& rule, std::int64_t factor, std::int64_t divisor) {
  if (rule.has_ranks()) {
    Dims shape = rule.shape(0);
    const std::size_t last = resolve_axis(-1, shape.size());
    shape[last] = floor_divide(shape[last] * factor, divisor);
    rule.set_shape(shape);
    rule.link_axes_but(0, last);
  }
}

}  // namespace

void UnpackBits::infer(Inference& rule) const {
  rule.require_type(0, {DataType::uint8});
  rule.set_type(dtype_);
  scale_last_axis(rule, 8, bits_);
}

void UnpackBits::compute(const HostLaunch& launch) const {
  (bits_ == 4 ? unpack_bytes<4> : unpack_bytes<2>)(launch.input_elements<std::uint8_t>(0),
                                                   launch.output<std::uint8_t>());
}

void PackBits::infer(Inference& rule) const {
  rule.set_type(DataType::uint8);
  scale_last_axis(rule, bits_, 8);
}

void PackBits::compute(const HostLaunch& launch) const {
  (bits_ == 4 ? pack_bytes<4> : pack_bytes<2>)(launch.input<std::uint8_t>(0),
                                               launch.output_elements<std::uint8_t>());
}

void register_bit_packing(Registrar& registrar) {
  registrar.add<Pack>("Pack", 29);
  registrar.add<Unpack>("Unpack", 29);
}

}  // namespace headrace
