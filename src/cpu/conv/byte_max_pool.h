#pragma once

#include <array>

#include "cpu/conv/microkernels/nhwc_window.h"
#include "cpu/threads/thread_pool.h"
#include "primitives/convolution.h"

namespace headrace::cpu {

class ByteMaxPoolKernel {
 public:
  ByteMaxPoolKernel(const PoolParameters& parameters, const Operands& operands)
      : window_(parameters.window, operands.input(0)),
        channels_(operands.input(0).shape.back()),
        flip_(operands.input(0).dtype == DataType::int8 ? 0x80 : 0),
        work_(channels_ == 0 ? 0 : window_.output_pixels(),
              static_cast<double>(divide_up(channels_, block) * (window_.taps() + 4)),
              operands.threads) {}

  void launch(const Launch& launch) const {
    work_.run([&](Range pixels, int /*slot*/) {
      window_.for_each_run(pixels, [&](const NhwcWindow::Run& run) {
        if (channels_ >= 4 * block) {
          pool_run<4 * block>(launch, run);
        } else if (channels_ >= block) {
          pool_run<block>(launch, run);
        } else {
          pool_run<1>(launch, run);
        }
      });
    });
  }

 private:
  /// The compiler makes a vector of so many bytes, which every instruction set has.
  static constexpr std::int64_t block = 16;

  /// Takes `count` channels at a time. The last of them overlap those before.
  template <std::int64_t count>
  void pool_run(const Launch& launch, const NhwcWindow::Run& run) const {
    const NhwcWindow window = window_;
    const std::uint8_t flip = flip_;
    const Range layers = taps_inside(window.depth, run.layer);
    const Range rows = taps_inside(window.height, run.row);
    const auto* sample = launch.input<std::uint8_t>(0) + run.sample * window.sample_step;
    auto* output = launch.output<std::uint8_t>() + run.pixel * channels_;

    for (std::int64_t column = run.columns.first; column < run.columns.end(); ++column) {
      const Range taps = taps_inside(window.width, column);

      for (std::int64_t end = count; end < channels_ + count; end += count) {
        const std::int64_t first = std::min(end, channels_) - count;
        std::array<std::uint8_t, count> maxima{};

        for (std::int64_t layer = layers.first; layer < layers.end(); ++layer) {
          for (std::int64_t row = rows.first; row < rows.end(); ++row) {
            const std::uint8_t* line = sample + first +
                                       window.depth.locate(run.layer, layer) * window.depth.step +
                                       window.height.locate(run.row, row) * window.height.step;

            for (std::int64_t tap = taps.first; tap < taps.end(); ++tap) {
              const std::uint8_t* seen =
                  line + window.width.locate(column, tap) * window.width.step;
              std::transform(maxima.begin(), maxima.end(), seen, maxima.begin(),
                             [flip](std::uint8_t best, std::uint8_t byte) {
                               return std::max<std::uint8_t>(best, byte ^ flip);
                             });
            }
          }
        }
        std::ranges::transform(maxima, output + first,
                               [flip](std::uint8_t best) { return best ^ flip; });
      }
      output += channels_;
    }
  }

  NhwcWindow window_;
  std::int64_t channels_;

  /// Makes the bytes unsigned, in the same order.
  std::uint8_t flip_;
  SharedWork work_;
};

}  // namespace headrace::cpu
