#include "cpu/resize/resample.h"

#include <cmath>

#include "base/elements.h"
#include "conv/windows.h"
#include "harness.h"

namespace headrace::cpu::testing {
namespace {

SUITE_ON_EACH_TARGET(Resample);

constexpr double fill = 7;

/// With no taps, the axis passes through.
struct Change {
  std::int64_t input = 1;
  std::int64_t output = input;
  std::int64_t taps = 0;

  /// How many outputs at each end get the fill value.
  std::int64_t margin = 0;
};

/// Random tables and a random input.
class ResampleProblem {
 public:
  explicit ResampleProblem(const std::vector<Change>& changes, bool interpolates = true,
                           DataType dtype = DataType::float32)
      : parameters_{.interpolates = interpolates} {
    Shape sizes;
    for (const Change& change : changes) {
      sizes.push_back(change.input);
      shape_.push_back(change.output);

      const Shape entries = {change.taps * change.output};
      const auto limit = static_cast<double>(change.input);
      ResampleAxis axis{
          .taps = change.taps,
          .indices = Array::random(entries, limit, DataType::uint32).values<std::int32_t>(),
          .weights = interpolates ? Array::random(entries).values<float>() : std::vector<float>(),
          .first_inside = change.margin,
          .end_inside = change.output - change.margin};
      parameters_.axes.push_back(std::move(axis));
    }
    input_ = Array::random(sizes, interpolates ? 1 : 100, dtype);
  }

  const Array& input() const { return input_; }

  /// Spreads the last axis's inputs evenly over its outputs. Each tap is one further on.
  void stretch_rows() {
    std::vector<std::int32_t>& indices = parameters_.axes.back().indices;
    const std::int64_t inputs = input_.shape().back();

    for (std::int64_t entry = 0; entry < std::ssize(indices); ++entry) {
      const std::int64_t first = entry % shape_.back() * inputs / shape_.back();
      indices[entry] =
          static_cast<std::int32_t>(std::min(first + entry / shape_.back(), inputs - 1));
    }
  }

  void mark_pixels() { parameters_.has_nhwc = true; }

  /// Leaves gaps around that axis.
  void spread(std::size_t axis) {
    Shape larger = input_.shape();
    larger[axis] += 3;

    const Array rows = Array::blank(larger).slice(axis, 1, input_.shape()[axis]);
    for_each_index(rows.shape(), [&](const Shape& index) { rows.set(index, input_.at(index)); });
    input_ = rows;
  }

  Array solve(int threads = 1) const {
    const DataType dtype = input_.layout.dtype;
    const Array outside = Array::blank({}, dtype);
    outside.set({}, fill);
    return run<ResampleKernel>(parameters_, {input_, outside}, shape_, threads, dtype);
  }

  ::testing::AssertionResult is_right() const {
    const auto terms = static_cast<double>(element_count(taps()));
    return matches(
        solve(), [&](const Shape& index) { return reference(index); },
        parameters_.interpolates ? Tolerance{epsilon, epsilon * terms} : Tolerance());
  }

 private:
  Shape taps() const {
    Shape counts;
    for (const ResampleAxis& axis : parameters_.axes) {
      counts.push_back(std::max<std::int64_t>(axis.taps, 1));
    }
    return counts;
  }

  double reference(const Shape& index) const {
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      const ResampleAxis& table = parameters_.axes[axis];
      if (index[axis] < table.first_inside || index[axis] >= table.end_inside) {
        return fill;
      }
    }

    double sum = 0;
    for_each_index(taps(), [&](const Shape& tap) { sum += term(index, tap); });
    return sum;
  }

  double term(Shape index, const Shape& tap) const {
    double weight = 1;
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      if (const ResampleAxis& table = parameters_.axes[axis]; table.taps > 0) {
        const std::int64_t entry = tap[axis] * shape_[axis] + index[axis];
        weight *= parameters_.interpolates ? table.weights[entry] : 1;
        index[axis] = table.indices[entry];
      }
    }
    return weight * input_.at(index);
  }

  ResampleParameters parameters_;
  Shape shape_;
  Array input_;
};

TEST_P(Resample, InterpolatesAlongAnyAxes) {
  for (const std::int64_t width : {0, 1, 7, 8, 15, 16, 17, 63, 64, 65}) {
    for (const std::int64_t taps : {2, 4}) {
      EXPECT_TRUE(ResampleProblem({{2}, {11, width, taps}}).is_right());
      EXPECT_TRUE(ResampleProblem({{5, 3, taps}, {width}}).is_right());
      EXPECT_TRUE(
          ResampleProblem({{3, 4, 2}, {2}, {5, 3, taps}, {width + 1, width, taps}}).is_right());
    }
  }
}

TEST_P(Resample, MovesElementsOfEachSize) {
  for (const DataType dtype :
       {DataType::uint8, DataType::int16, DataType::float32, DataType::int64}) {
    EXPECT_TRUE(ResampleProblem({{2}, {3, 20, 1}, {9, 17, 1}}, false, dtype).is_right());
    EXPECT_TRUE(ResampleProblem({{3, 20, 1}, {2}, {9}}, false, dtype).is_right());
    EXPECT_TRUE(ResampleProblem({{2}, {9}}, false, dtype).is_right());
  }
}

TEST_P(Resample, RepeatsNeighbours) {
  for (const std::int64_t input : {1, 5, 8, 16, 17, 33}) {
    for (const std::int64_t output : {input, input + 1, 2 * input, 8 * input - 1}) {
      ResampleProblem problem({{2}, {input, output, 1}}, false);
      problem.stretch_rows();
      problem.input().set({0, 0}, not_a_number);
      problem.input().set({1, input - 1}, -infinity);
      EXPECT_TRUE(problem.is_right());
    }
  }
}

TEST_P(Resample, InterpolatesNeighbours) {
  for (const std::int64_t input : {1, 5, 8, 16, 17, 33}) {
    for (const std::int64_t output : {input, input + 1, 2 * input, 8 * input - 1}) {
      ResampleProblem problem({{3, 5, 2}, {input, output, 4}});
      problem.stretch_rows();
      problem.input().set({1, input - 1}, -infinity);
      EXPECT_TRUE(problem.is_right());
    }
  }
}

TEST_P(Resample, TakesPixelsWhole) {
  for (const std::int64_t channels : {1, 3, 16, 21, 40}) {
    for (const std::int64_t taps : {0, 1, 2, 3, 4}) {
      ResampleProblem problem({{2},
                               {4, 7, std::max<std::int64_t>(taps, 1), 1},
                               {5, taps == 0 ? 5 : 11, taps, taps == 0 ? 0 : 2},
                               {channels}},
                              taps != 1);
      problem.mark_pixels();
      EXPECT_TRUE(problem.is_right());

      problem.spread(3);
      EXPECT_TRUE(problem.is_right());
    }
  }
}

TEST_P(Resample, ReadsPlanesThatLieApart) {
  for (const std::int64_t taps : {1, 2}) {
    for (ResampleProblem problem :
         {ResampleProblem({{2}, {3}, {5, 9, taps}, {7, 20, taps}}, taps > 1),
          ResampleProblem({{2, 3, taps}, {3}, {5}, {7}}, taps > 1)}) {
      problem.spread(2);
      EXPECT_TRUE(problem.is_right());
    }
  }
}

TEST_P(Resample, FillsWhatLiesOutside) {
  EXPECT_TRUE(ResampleProblem({{2}, {5, 9, 2, 2}, {9, 23, 2, 3}}).is_right());
  EXPECT_TRUE(ResampleProblem({{2}, {1, 9, 1, 2}, {9, 23, 1, 3}}, false).is_right());
}

TEST_P(Resample, SpreadsInfinitiesAndNanNoFurtherThanItsTaps) {
  const ResampleProblem problem({{3}, {5, 9, 2}, {19, 35, 2}});
  problem.input().set({0, 0, 0}, not_a_number);
  problem.input().set({1, 2, 18}, infinity);
  problem.input().set({2, 4, 7}, -infinity);
  EXPECT_TRUE(problem.is_right());
}

TEST_P(Resample, GivesTheSameBitsAtAnyThreadCount) {
  for (const std::int64_t taps : {1, 4}) {
    const ResampleProblem problem({{7}, {20, 101, taps}, {90, 203, taps}}, taps > 1);
    EXPECT_TRUE(same_bits(problem.solve(3), problem.solve()));
  }
}

}  // namespace
}  // namespace headrace::cpu::testing
