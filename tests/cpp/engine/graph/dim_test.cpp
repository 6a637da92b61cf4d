#include "graph/dim.h"

#include <gtest/gtest.h>

#include <limits>

#include "graph/graph.h"
#include "headrace/error.h"

namespace headrace {
namespace {

struct DimTest : ::testing::Test {
  SymbolTable table;
  Value value;
  Dim a = table.symbol(value, 0);
  Dim b = table.symbol(value, 1);
  Dim c = table.symbol(value, 2);
};

TEST_F(DimTest, PolynomialsHaveOneForm) {
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(a + 3 - a, 3);
  EXPECT_EQ(a * 1 + 0, a);
  EXPECT_NE(a + b, a + c);
}

TEST_F(DimTest, DivisionCancelsOnlyWhenExact) {
  EXPECT_EQ(floor_divide(a * b * 384, a * 12), b * 32);
  EXPECT_EQ(floor_divide(a + 1, 2), floor_divide(1 + a, 2));
  EXPECT_NE(floor_divide(a, 2) * 2, a);
}

TEST_F(DimTest, DivisionRoundsDown) {
  EXPECT_EQ(floor_divide(7, 2), 3);
  EXPECT_EQ(floor_divide(-7, 2), -4);
  EXPECT_EQ(floor_divide(7, -2), -4);
  EXPECT_EQ(floor_divide(-8, 2), -4);
  EXPECT_THROW(floor_divide(a, 0), InputError);
}

TEST_F(DimTest, BroadcastIsASetUnion) {
  EXPECT_EQ(broadcast(broadcast(a, b), c), broadcast(c, broadcast(b, a)));
  EXPECT_EQ(broadcast(broadcast(a, b), a), broadcast(a, b));
  EXPECT_EQ(broadcast(a, 1), a);
  EXPECT_EQ(broadcast(a, 5), 5);
  EXPECT_NE(broadcast(a, b), a);
  EXPECT_THROW(broadcast(Dim(2), Dim(3)), InputError);
}

TEST_F(DimTest, UnknownEqualsNothing) {
  EXPECT_NE(Dim::unknown(), Dim::unknown());
  EXPECT_TRUE((a + Dim::unknown()).is_unknown());
  EXPECT_FALSE(surely_differ(Dim::unknown(), 3));
}

TEST_F(DimTest, KnowsWhatCannotBeNegative) {
  EXPECT_TRUE((a * b + 2).is_non_negative());
  EXPECT_FALSE((a - 1).is_non_negative());
  EXPECT_FALSE(floor_divide(a - 3, 2).is_non_negative());
}

TEST_F(DimTest, OverflowIsNeverSilent) {
  constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();
  EXPECT_THROW(Dim(highest) + 1, InputError);
  EXPECT_THROW(Dim(highest) * 2, InputError);
  EXPECT_TRUE((a * highest * 2).is_unknown());
}

TEST_F(DimTest, ExpressionsStayShort) {
  Dim power = a + b + c;
  for (int step = 0; step < 40; ++step) {
    power = power * power;
  }
  EXPECT_TRUE(power.is_unknown());
}

}  // namespace
}  // namespace headrace
