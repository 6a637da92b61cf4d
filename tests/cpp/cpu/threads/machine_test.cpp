#include "platform/machine.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <thread>

namespace headrace::cpu {
namespace {

class Quota : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }

  std::optional<int> quota() const { return processor_quota(root_); }

 private:
  std::filesystem::path root_ = ::testing::TempDir() + "headrace-quota-" + std::to_string(getpid());
};

TEST_F(Quota, IsAbsentWithoutALimit) {
  EXPECT_EQ(quota(), std::nullopt);

  write("proc/self/cgroup", "3:cpu,cpuacct:/\n0::/\n");
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), std::nullopt);
}

TEST_F(Quota, IsTheTightestOfAGroupAndItsAncestors) {
  write("proc/self/cgroup", "0::/pods/one:a/main\n");
  write("sys/fs/cgroup/pods/cpu.max", "800000 100000\n");
  write("sys/fs/cgroup/pods/one:a/cpu.max", "250000 100000\n");
  write("sys/fs/cgroup/pods/one:a/main/cpu.max", "max 100000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(Quota, IsFoundWhereAVersionOneContainerMountsItsOwnGroup) {
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpuacct,cpu:/docker/1f3a\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota(), 1);
}

TEST(AvailableThreads, FollowTheAffinity) {
  std::thread([] {
    cpu_set_t only_this{};
    CPU_SET(sched_getcpu(), &only_this);
    ASSERT_EQ(sched_setaffinity(0, sizeof(only_this), &only_this), 0);
    EXPECT_EQ(available_threads(), 1);
  }).join();
}

}  // namespace
}  // namespace headrace::cpu
