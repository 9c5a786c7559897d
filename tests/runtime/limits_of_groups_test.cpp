// A container's limits, read from copies of the kernel's files.

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include <doctest/doctest.h>

#include "runtime/system/resources.hpp"

namespace tensorc::runtime {
namespace {

GroupLimits limits_from(const std::map<std::string, std::string>& files) {
  std::string root = std::filesystem::temp_directory_path() / "tensorc-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  for (const auto& [name, text] : files) {
    const std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  const GroupLimits limits = read_group_limits(root);
  std::filesystem::remove_all(root);
  return limits;
}

}  // namespace

TEST_SUITE("runtime") {
  TEST_CASE("the tightest of nested control groups of version 2 counts") {
    const GroupLimits limits = limits_from({
        {"/proc/self/cgroup", "0::/pods/a:b/app"},
        {"/proc/self/mountinfo",
         "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n"
         "9 1 0:2 / /my\\040groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate"},
        {"/my groups/pods/cpu.max", "250000 100000"},
        {"/my groups/pods/memory.max", "9000"},
        {"/my groups/pods/a:b/cpu.max", "max 100000"},
        {"/my groups/pods/a:b/memory.high", "7000"},
        {"/my groups/pods/a:b/app/cpu.max", "400000 50000"},
        {"/my groups/pods/a:b/app/memory.max", "max"},
        {"/my groups/pods/other/cpu.max", "1000 100000"},
    });
    CHECK(limits.cores == 3);
    CHECK(limits.memory_bytes == 7000);
  }

  TEST_CASE("a container may see only its own control groups of version 1") {
    const GroupLimits limits = limits_from({
        {"/proc/self/cgroup", "5:cpuset:/small\n4:memory:/docker/1/job\n3:cpu,cpuacct:/docker/1\n0::/"},
        {"/proc/self/mountinfo",
         "7 1 0:2 /docker/1 /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
         "8 1 0:3 /docker/1 /cg/memory ro - cgroup cgroup rw,memory\n"
         "9 1 0:3 /docker/2 /elsewhere ro - cgroup cgroup rw,memory"},
        {"/cg/cpu,cpuacct/cpu.cfs_quota_us", "50000"},
        {"/cg/cpu,cpuacct/cpu.cfs_period_us", "100000"},
        {"/cg/memory/memory.limit_in_bytes", "9223372036854771712"},
        {"/cg/memory/job/memory.limit_in_bytes", "8000"},
        {"/cg/memory/job/memory.stat", "cache 1\nhierarchical_memory_limit 6000\nhierarchical_memsw_limit 2"},
        {"/elsewhere/memory.limit_in_bytes", "1"},
    });
    CHECK(limits.cores == 1);
    CHECK(limits.memory_bytes == 6000);
  }

  TEST_CASE("control groups that are unlimited or missing set no limit") {
    for (const GroupLimits& limits :
         {limits_from({}), limits_from({{"/proc/self/cgroup", "1:cpu:/"},
                                        {"/proc/self/mountinfo", "7 1 0:2 / /cg rw - cgroup cgroup rw,cpu"},
                                        {"/cg/cpu.cfs_quota_us", "-1"},
                                        {"/cg/cpu.cfs_period_us", "100000"}})}) {
      CHECK(limits.cores == GroupLimits::none);
      CHECK(limits.memory_bytes == GroupLimits::none);
    }
  }
}

}  // namespace tensorc::runtime
