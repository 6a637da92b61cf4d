#include "platform/machine.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>
#include <limits>
#include <string>

namespace headrace {
namespace {

using std::filesystem::path;

constexpr int unlimited = std::numeric_limits<int>::max();

/// The quota that one cgroup sets. "No limit" is "max" in v2, which reads as 0, and -1 in v1.
int quota_of(const path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;

  if (std::ifstream both(group / "cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }

  if (quota <= 0 || period <= 0) {
    return unlimited;
  }
  return static_cast<int>(std::min<std::int64_t>((quota - 1) / period + 1, unlimited));
}

/// A container may see its own group at the mount, and none of the directories that `group` names.
int tightest_quota(path mount, const path& group) {
  int tightest = quota_of(mount);
  for (const path& part : group.relative_path()) {
    mount /= part;
    tightest = std::min(tightest, quota_of(mount));
  }
  return tightest;
}

int processors_in_affinity() {
  // The call fails unless the mask has room for every processor, and Linux allows 8192.
  std::array<cpu_set_t, 8192 / CPU_SETSIZE> mask{};
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) {
    return 1;
  }
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

}  // namespace

std::optional<int> processor_quota(const path& root) {
  const path mounts = root / "sys/fs/cgroup";
  int tightest = unlimited;

  // Each line is "number:controllers:group". That of v2 lists no controllers.
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;

  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    if (controllers.empty()) {
      tightest = std::min(tightest, tightest_quota(mounts, group));
    } else if (("," + controllers + ",").contains(",cpu,")) {
      tightest = std::min(tightest, tightest_quota(mounts / "cpu", group));
    }
  }
  return tightest == unlimited ? std::nullopt : std::optional(tightest);
}

int available_threads() {
  return std::min(processors_in_affinity(), processor_quota("/").value_or(unlimited));
}

std::int64_t second_level_cache_bytes() {
  // Not a guarded static: a fork during its initialization would leave the child waiting forever.
  static std::atomic<std::int64_t> bytes = 0;

  if (bytes == 0) {
    // `sysconf` can report the host's caches in a virtual machine.
    std::int64_t kibibytes = 0;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
    bytes = (kibibytes > 0 ? kibibytes : 512) * 1024;
  }
  return bytes;
}

}  // namespace headrace
