#include "base/layout.h"

#include <gtest/gtest.h>

#include <random>

#include "base/elements.h"
#include "headrace/error.h"

namespace headrace {
namespace {

std::vector<std::int64_t> offsets_of(const Layout& layout) {
  std::vector<std::int64_t> offsets;
  for_each_offset(layout.shape, layout.strides,
                  [&](std::int64_t offset) { offsets.push_back(offset); });
  return offsets;
}

Shape random_factors(std::int64_t count, std::mt19937& engine) {
  Shape shape;
  while (shape.size() < 4) {
    const auto size = static_cast<std::int64_t>(1 + engine() % 4);
    if (count % size == 0) {
      shape.push_back(size);
      count /= size;
    }
  }
  shape.push_back(count);
  return shape;
}

/// Whether any strides give these offsets: they would have to be the steps from the first element.
bool has_strides(const Shape& shape, const std::vector<std::int64_t>& offsets) {
  Layout layout = Layout::dense(DataType::float32, shape);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    layout.strides[axis] = shape[axis] == 1 ? 0 : offsets[layout.strides[axis]];
  }
  return offsets_of(layout) == offsets;
}

TEST(Layout, ReshapeIsAViewExactlyWhenStridesCanExpressIt) {
  std::mt19937 engine(7);
  int views = 0;

  for (int trial = 0; trial < 2000; ++trial) {
    Layout layout = Layout::dense(DataType::float32, random_factors(48, engine));
    const std::size_t changed = engine() % layout.rank();
    const auto factor = static_cast<std::int64_t>(engine() % 4) - 1;
    for (std::size_t axis = 0; axis <= changed; ++axis) {
      layout.strides[axis] *= factor;
    }

    const Shape shape = random_factors(48, engine);
    const std::optional<Layout> view = reshaped(layout, shape);
    ASSERT_EQ(view.has_value(), has_strides(shape, offsets_of(layout)));

    if (view) {
      ASSERT_EQ(offsets_of(*view), offsets_of(layout));
      ++views;
    }
  }
  EXPECT_GT(views, 500);
  EXPECT_LT(views, 1900);
}

TEST(Layout, RefusesImpossibleShapes) {
  EXPECT_THROW(Layout::dense(DataType::float32, {2, -1}), InputError);
  EXPECT_THROW(Layout::dense(DataType::float32, {1LL << 40, 1LL << 40}), InputError);
  EXPECT_THROW(Layout::dense(DataType::float32, {0, 1LL << 40, 1LL << 40}), InputError);
  EXPECT_THROW(Shape().resize(max_rank + 1), UnsupportedError);
}

}  // namespace
}  // namespace headrace
