#pragma once

#include "ops/host_operation.h"

namespace headrace {

/// Gives a byte of its own to each number along the last axis of a uint8 tensor, whose low bits
/// come first. The result is of uint8, or of a narrow type of that width.
///
/// A large constant of 2 or 4 bits is this, of the bytes that the file has. So it stays packed
/// wherever its readers' rewrites take the node away.
class UnpackBits final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "UnpackBits";

  /// `bits` is 2 or 4.
  UnpackBits(std::int64_t bits, DataType dtype) : bits_(bits), dtype_(dtype) {}

  auto identity() const { return std::tie(bits_, dtype_); }

  void infer(Inference& rule) const override;

 private:
  std::string_view kernel_name() const override { return "unpack_bits"; }

  void compute(const HostLaunch& launch) const override;

  std::int64_t bits_;
  DataType dtype_;
};

/// The way back, from the low bits of any bytes, whose rows must fill whole ones.
class PackBits final : public HostOperation {
 public:
  static constexpr std::string_view type_name = "PackBits";

  explicit PackBits(std::int64_t bits) : bits_(bits) {}

  auto identity() const { return std::tie(bits_); }

  void infer(Inference& rule) const override;

 private:
  std::string_view kernel_name() const override { return "pack_bits"; }

  void compute(const HostLaunch& launch) const override;

  std::int64_t bits_;
};

}  // namespace headrace
