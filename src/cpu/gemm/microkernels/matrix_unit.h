#pragma once

#include <cstdint>

namespace headrace::cpu {

/// While it lives, the calling thread may use the tile registers of Intel's AMX. Setting them up
/// takes as long as a small product, and other libraries set them up in their own way, so this goes
/// around a thread's share of a kernel.
class MatrixUnit {
 public:
  /// Each register has this many rows, of this many words of 32 bits.
  static constexpr std::int64_t register_side = 16;

  /// Whether the processor has one, and the system lets this process use it. The first
  /// call asks for that, which makes the frames of the process's signal handlers 8 KiB larger.
  static bool is_available();

  /// Does nothing unless it is needed.
  explicit MatrixUnit(bool is_needed) : is_needed_(is_needed) {
    if (is_needed_) {
      configure();
    }
  }

  MatrixUnit(const MatrixUnit&) = delete;
  MatrixUnit& operator=(const MatrixUnit&) = delete;

  ~MatrixUnit() {
    if (is_needed_) {
      release();
    }
  }

 private:
  static void configure();
  static void release();

  bool is_needed_;
};

}  // namespace headrace::cpu
