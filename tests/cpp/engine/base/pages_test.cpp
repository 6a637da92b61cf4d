#include "base/pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <random>
#include <thread>
#include <vector>

namespace headrace {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

bool is_mapped(Pages pages) {
  return msync(pages.data(), pages.size(), MS_ASYNC) == 0;
}

TEST(PageStock, UsesNeighboursThatWereGivenBackForOneLargerBlock) {
  const PageStock stock;
  const std::array blocks = {take_pages(mebibyte), take_pages(mebibyte), take_pages(mebibyte)};
  for (const std::size_t index : {0, 2, 1}) {
    give_back(blocks[index]);
  }

  const Pages whole = take_pages(3 * mebibyte);
  EXPECT_EQ(whole.data(), blocks[0].data());
  give_back(whole);
}

TEST(PageStock, LeavesTheSystemAllButWhatIsStillInUse) {
  Pages spare;
  Pages kept;
  {
    const PageStock stock;
    spare = take_pages(mebibyte);
    kept = take_pages(2 * mebibyte);
    give_back(spare);
    EXPECT_TRUE(is_mapped(spare));
  }

  EXPECT_FALSE(is_mapped(spare));
  EXPECT_FALSE(is_mapped({kept.data() + kept.size(), 1}));
  EXPECT_TRUE(is_mapped(kept));

  give_back(kept);
  EXPECT_FALSE(is_mapped(kept));
}

TEST(PageStock, DoesNotHoardSparesThatFitNothing) {
  const PageStock stock;
  const Pages spare = take_pages(9 * mebibyte);
  give_back(spare);

  const Pages larger = take_pages(10 * mebibyte);
  EXPECT_FALSE(is_mapped(spare));
  give_back(larger);
}

TEST(PageStock, OneWithinAnotherLeavesItAllSpares) {
  const PageStock outer;
  Pages spare;
  {
    const PageStock inner;
    spare = take_pages(mebibyte);
    give_back(spare);
  }

  const Pages next = take_pages(mebibyte);
  EXPECT_EQ(next.data(), spare.data());
  give_back(next);
}

TEST(PageStock, BelongsToItsThread) {
  const PageStock stock;
  const Pages pages = take_pages(mebibyte);

  std::thread([&] {
    give_back(pages);
    EXPECT_FALSE(is_mapped(pages));
  }).join();
}

TEST(PageStock, NeverHandsOutAPageTwice) {
  std::mt19937 random(0);
  std::vector<std::pair<Pages, std::byte>> blocks;

  const auto give_one_back = [&] {
    std::swap(blocks[random() % blocks.size()], blocks.back());
    const auto [pages, mark] = blocks.back();
    EXPECT_EQ(std::ranges::count(pages, mark), pages.size());
    give_back(pages);
    blocks.pop_back();
  };

  // The second stock also gets blocks of the first.
  for (int round = 0; round < 2; ++round) {
    const PageStock stock;
    for (int step = 0; step < 100; ++step) {
      const std::size_t bytes = 1 + random() % mebibyte;
      const auto& [pages, mark] =
          blocks.emplace_back(take_pages(bytes), static_cast<std::byte>(100 * round + step));
      ASSERT_GE(pages.size(), bytes);
      std::ranges::fill(pages, mark);

      if (random() % 4 > 0) {
        give_one_back();
      }
    }
  }

  while (!blocks.empty()) {
    give_one_back();
  }
}

}  // namespace
}  // namespace headrace
