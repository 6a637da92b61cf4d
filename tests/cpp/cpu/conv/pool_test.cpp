#include "cpu/conv/pool.h"

#include <cmath>

#include "conv/windows.h"
#include "cpu/conv/byte_max_pool.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Pool);

constexpr std::array poolings = {Pooling::maximum, Pooling::sum, Pooling::mean,
                                 Pooling::padded_mean};

Array pixels_for(const Window& window, std::int64_t batch, std::int64_t channels) {
  return random_pixels(joined(batch, channels, sizes_of(window, &WindowAxis::input)));
}

Array pool(const Array& input, const Window& window, Pooling pooling, int threads = 1) {
  const Shape shape =
      joined(input.shape()[0], input.shape()[1], sizes_of(window, &WindowAxis::output));
  Array output = blank_pixels(shape);
  run_into<PoolKernel>(channels_last(output), PoolParameters{window, pooling},
                       {channels_last(input)}, threads);
  return output;
}

::testing::AssertionResult is_right(const Array& input, const Window& window, Pooling pooling) {
  const auto taps = static_cast<double>(element_count(sizes_of(window, &WindowAxis::taps)));

  const auto reference = [&](const Shape& index) {
    double greatest = -infinity;
    double sum = 0;
    double count = 0;

    for_each_tap(window, false, index, [&](const Shape& /*tap*/, const Shape& place) {
      const double value = input.at(joined(index[0], index[1], place));
      greatest = std::isnan(value) || value > greatest ? value : greatest;
      sum += value;
      ++count;
    });

    if (pooling == Pooling::maximum) {
      return greatest;
    }
    return pooling == Pooling::sum ? sum : sum / (pooling == Pooling::mean ? count : taps);
  };

  return matches(pool(input, window, pooling), reference,
                 pooling == Pooling::maximum ? Tolerance() : Tolerance{epsilon, epsilon * taps});
}

TEST_P(Pool, FindsTheMaximaOfBytes) {
  for (const DataType dtype : {DataType::int8, DataType::uint8}) {
    for (const Window& given : varied_windows()) {
      for (const std::int64_t channels : {3, 16, 21, 70}) {
        const Window window = sliding(given);
        const Array input =
            stored_as_nhwc(joined(2, channels, sizes_of(window, &WindowAxis::input)),
                           [&](const Shape& stored) { return bytes_of(stored, dtype); });
        const Array output =
            stored_as_nhwc(joined(2, channels, sizes_of(window, &WindowAxis::output)),
                           [&](const Shape& stored) { return Array::blank(stored, dtype); });
        run_into<ByteMaxPoolKernel>(channels_last(output), PoolParameters{window},
                                    {channels_last(input)}, 2);

        ASSERT_TRUE(matches(output, [&](const Shape& index) {
          double greatest = dtype == DataType::int8 ? -128 : 0;
          for_each_tap(window, false, index, [&](const Shape& /*tap*/, const Shape& place) {
            greatest = std::max(greatest, input.at(joined(index[0], index[1], place)));
          });
          return greatest;
        }));
      }
    }
  }
}

TEST_P(Pool, IsRightForEachKindOfWindow) {
  for (const Pooling pooling : poolings) {
    for (const Window& window : varied_windows()) {
      ASSERT_TRUE(is_right(pixels_for(window, 2, 17), sliding(window), pooling));
    }

    const Window window = sliding({three_taps(9)});
    EXPECT_TRUE(is_right(pixels_for(window, 0, 3), window, pooling));
  }
}

TEST_P(Pool, IsRightWhereNeighboursShareAVector) {
  for (const Pooling pooling : {Pooling::maximum, Pooling::mean}) {
    for (const std::int64_t channels : {1, 3, 15}) {
      for (const std::int64_t input : {23, 24, 25, 40, 300}) {
        const Window window = sliding(
            {three_taps(2),
             {.input = input, .taps = 5, .dilation = 2, .padding_before = 3, .padding_after = 7}});
        ASSERT_TRUE(is_right(pixels_for(window, 1, channels), window, pooling));
      }
    }
  }
}

TEST_P(Pool, GivesALoneChannelWhatItGetsAmongOthers) {
  std::vector<Window> windows = varied_windows();
  windows.push_back({{.input = 21, .taps = 2, .stride = 2}, {.input = 97, .taps = 2, .stride = 2}});
  windows.push_back(
      {three_taps(11), {.input = 60, .taps = 7, .dilation = 3, .padding_before = 40}});

  for (const Window& given : windows) {
    const Window window = sliding(given);
    const Array among_others = pixels_for(window, 3, 17);
    const Array alone = pixels_for(window, 3, 1);

    std::int64_t count = 0;
    for_each_index(alone.shape(), [&](const Shape& index) {
      const std::array special = {not_a_number, -infinity, 0.0, -0.0};
      alone.set(index, ++count % 29 < 4 ? special[count % 29] : among_others.at(index));
      among_others.set(index, alone.at(index));
    });

    for (const Pooling pooling : poolings) {
      const Array expected = pool(among_others, window, pooling);
      ASSERT_TRUE(matches(pool(alone, window, pooling, 2),
                          [&](const Shape& index) { return expected.at(index); }));
    }
  }
}

TEST_P(Pool, CountsNoTapBeyondThePadding) {
  // With one output more than fits, as `ceil_mode` asks for.
  const Window window = {{.input = 3, .output = 2, .taps = 3, .stride = 2, .padding_before = 1}};
  const Array input = Array::of<float>({3, 6, 12}).reshape({1, 1, 3});

  EXPECT_EQ(pool(input, window, Pooling::padded_mean).values<float>(), (std::vector<float>{3, 9}));
  EXPECT_EQ(pool(input, window, Pooling::mean).values<float>(), (std::vector<float>{4.5, 9}));
}

TEST_P(Pool, SpreadsInfinitiesAndNanNoFurtherThanItsWindow) {
  for (const Pooling pooling : poolings) {
    for (const std::int64_t stride : {1, 2, 3}) {
      const Window window = sliding({three_taps(5), three_taps(35, stride)});
      const Array input = pixels_for(window, 1, 2);
      input.set({0, 0, 0, 34}, infinity);
      input.set({0, 0, 2, 16}, -infinity);
      input.set({0, 1, 3, 3}, not_a_number);
      EXPECT_TRUE(is_right(input, window, pooling));
    }
  }
}

TEST_P(Pool, ReadsPixelsThatLieApart) {
  for (const Pooling pooling : poolings) {
    for (const std::int64_t stride : {1, 2, 3}) {
      const Window window = sliding({three_taps(5), three_taps(35, stride)});
      const Array input = pixels_for(window, 2, 3);
      EXPECT_TRUE(
          same_bits(pool(within_larger(input), window, pooling), pool(input, window, pooling)));
    }
  }
}

TEST_P(Pool, GivesASampleTheSameBitsInAnyCompany) {
  const Window window = sliding({three_taps(41), three_taps(67, 2)});
  const Array input = pixels_for(window, 3, 29);

  for (const Pooling pooling : poolings) {
    const Array whole = pool(input, window, pooling);
    EXPECT_TRUE(same_bits(pool(input, window, pooling, 3), whole));
    EXPECT_TRUE(same_bits(pool(input.slice(0, 1, 1), window, pooling), whole.slice(0, 1, 1)));
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
