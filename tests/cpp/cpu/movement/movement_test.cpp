#include <algorithm>
#include <cstring>
#include <random>

#include "base/elements.h"
#include "base/strided_view.h"
#include "cpu/movement/concatenate.h"
#include "cpu/movement/copy.h"
#include "cpu/movement/gather.h"
#include "cpu/movement/microkernels/copy.h"
#include "cpu/tiles/tile_routines.h"
#include "harness.h"
#include "headrace/error.h"

namespace headrace::cpu::testing {
namespace {

constexpr std::array one_type_per_size = {DataType::int8, DataType::int16, DataType::float32,
                                          DataType::float64};

SUITE_ON_EACH_TARGET(Movement);

::testing::AssertionResult copies(const Array& view, int threads = 1) {
  const Shape flat = {view.layout.element_count()};
  return same_bits(run<CopyKernel>(NoParameters(), {view}, flat, threads, view.layout.dtype), view);
}

TEST_P(Movement, CopiesRandomViews) {
  std::mt19937 generator(2);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(generator() % limit);
  };

  for (int trial = 0; trial < 400; ++trial) {
    Shape shape;
    Shape order;
    for (std::int64_t rank = below(5); std::ssize(shape) < rank;) {
      order.push_back(std::ssize(shape));
      shape.push_back(below(rank > 2 ? 9 : 40));
    }
    std::shuffle(order.begin(), order.end(), generator);

    Array view = Array::random(shape, 100, one_type_per_size[trial % 4]);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t step = std::array{1, 1, 1, 2, -1, 0}[below(6)];
      view = view.slice(axis, step < 0 ? shape[axis] - 1 : 0,
                        step == 2 ? shape[axis] / 2 : shape[axis], step);
    }
    ASSERT_TRUE(copies(view.permute(order)));
  }
}

/// Copies a matrix of seeded bytes into rows that lie `pitch` elements apart and start `shift`
/// bytes into a cache line, and compares all of that memory, gaps too, with a copy made one by one.
::testing::AssertionResult copies_tile(CopyRoutine routine, std::int64_t bytes, Extent extent,
                                       const Strides& strides, std::int64_t pitch,
                                       std::int64_t shift = 0) {
  const Reach reach = StridedView{{extent.rows, extent.columns}, strides}.reach();
  const Array memory = Array::random({(reach.end - reach.first) * bytes}, 255, DataType::uint8);
  const ConstTile source{memory.data() - reach.first * bytes, strides[0] * bytes,
                         strides[1] * bytes};

  const Shape size = {next_multiple(shift + extent.rows * pitch * bytes, cache_line_bytes)};
  const Array actual = Array::blank(size, DataType::uint8);
  const Array expected = Array::blank(size, DataType::uint8);

  routine(extent, source, {actual.data() + shift, pitch * bytes, bytes});
  for_each_index({extent.rows, extent.columns}, [&](const Shape& index) {
    std::memcpy(expected.data() + shift + (index[0] * pitch + index[1]) * bytes,
                source.from(index[0], index[1]).data, bytes);
  });

  if (std::memcmp(actual.data(), expected.data(), size[0]) == 0) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure()
         << extent.rows << " by " << extent.columns << " elements of " << bytes
         << " bytes, strides " << to_string(strides) << ", pitch " << pitch << ", shift " << shift;
}

TEST_P(Movement, CopiesTilesAroundEachVectorWidth) {
  constexpr std::array sizes = {1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 67};

  for (const std::int64_t bytes : {1, 2, 4, 8, 16}) {
    for (const std::int64_t rows : sizes) {
      for (const std::int64_t columns : sizes) {
        for (const Strides& strides : {Strides{1, rows}, Strides{1, -rows - 1},
                                       Strides{columns + 1, 1}, Strides{1, 0}, Strides{2, -1}}) {
          const CopyRoutine routine = copy_routine(bytes);
          ASSERT_TRUE(copies_tile(routine, bytes, {rows, columns}, strides, columns));
          ASSERT_TRUE(copies_tile(routine, bytes, {rows, columns}, strides, columns + 1, 1));
        }
      }
    }
  }
}

TEST_P(Movement, StreamsFromAnyPlaceInACacheLine) {
  for (const std::int64_t bytes : {1, 2, 4, 8}) {
    for (const std::int64_t rows : {3, 16, 37}) {
      for (const std::int64_t columns : {7, 64, 65, 150, 192}) {
        for (const std::int64_t shift : {0, 1, 16, 56}) {
          for (const std::int64_t pitch : {192, 193}) {
            ASSERT_TRUE(copies_tile(simd::streaming_copy_routine(bytes), bytes, {rows, columns},
                                    {1, rows}, pitch, shift));
          }
        }
      }
    }
  }
}

TEST_P(Movement, TransposesAroundItsBlocks) {
  for (const std::int64_t rows : {3, 64, 131}) {
    for (const std::int64_t columns : {3, 65, 300}) {
      ASSERT_TRUE(copies(Array::random({rows, columns}).permute({1, 0})));
    }
  }
  EXPECT_TRUE(copies(Array::random({2, 70, 33, 35}).permute({0, 2, 3, 1}), 3));
  EXPECT_TRUE(copies(Array::random({3, 50'001}).slice(1, 1, 50'000), 3));
}

TEST_P(Movement, LeavesWhatIsInPlaceAlone) {
  // Were these transposed views copied, the elements would move.
  const Array output = Array::random({4, 2});
  const Array first_half = output.slice(0, 0, 2).permute({1, 0});
  const std::vector<std::byte> before = output.bytes();

  run_into<CopyKernel>(output, NoParameters(), {output.permute({1, 0})});
  run_into<ConcatenateKernel>(output, AxisParameters{0},
                              {first_half, output.slice(0, 2, 2).permute({1, 0})});
  EXPECT_EQ(output.bytes(), before);
}

TEST_P(Movement, ConcatenatesAlongEachAxis) {
  for (const DataType dtype : one_type_per_size) {
    const Array whole = Array::random({19, 20, 21}, 100, dtype).permute({1, 2, 0});

    for (std::int64_t axis = 0; axis < 3; ++axis) {
      const std::vector pieces = {whole.slice(axis, 0, 1), whole.slice(axis, 1, 0),
                                  whole.slice(axis, 1, 2),
                                  whole.slice(axis, 3, whole.shape()[axis] - 3)};
      EXPECT_TRUE(same_bits(
          run<ConcatenateKernel>(AxisParameters{axis - 3}, pieces, whole.shape(), 1, dtype),
          whole));
    }
  }
}

TEST_P(Movement, GathersAlongEachAxis) {
  for (const Array& data :
       {Array::random({5, 6, 7}), Array::random({7, 6, 5}, 100, DataType::int8).permute({2, 1, 0}),
        Array::random({6, 1}).expand({5, 6, 7})}) {
    for (const Array& indices :
         {Array::of<int>({4, -5, 0, -1}), Array::of<std::int64_t>({-2}),
          Array::blank({0}, DataType::int64), Array::random({1000}, 5, DataType::int64)}) {
      for (std::int64_t axis = 0; axis < 3; ++axis) {
        Shape shape = data.shape();
        shape[axis] = indices.shape()[0];

        const auto reference = [&](Shape index) {
          const auto position = static_cast<std::int64_t>(indices.at({index[axis]}));
          index[axis] = position < 0 ? position + data.shape()[axis] : position;
          return data.at(index);
        };
        EXPECT_TRUE(matches(
            run<GatherKernel>(AxisParameters{axis}, {data, indices}, shape, 2, data.layout.dtype),
            reference));
      }
    }
  }
}

TEST_P(Movement, NamesAnIndexOutOfRange) {
  for (const int index : {5, -6}) {
    try {
      run<GatherKernel>(AxisParameters{0}, {Array::random({5}), Array::of<int>({0, index})}, {2});
      ADD_FAILURE() << "no error for " << index;
    } catch (const InputError& error) {
      EXPECT_EQ(error.what(),
                "the index " + std::to_string(index) + " is outside the range [-5, 4]");
    }
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
