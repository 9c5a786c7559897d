#include "runtime/system/resources.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <sched.h>
#include <unistd.h>

#include "runtime/system/locks.hpp"

namespace tensorc::runtime {
namespace {

using Path = std::filesystem::path;

/// A hierarchy of groups, or a part of one, as it is mounted.
struct Mount {
  Path top_group;
  Path folder;
  bool is_version_2;
  std::string options;  ///< In version 1 these name the controllers.
};

/// The kernel writes a blank or a backslash in a path as a backslash and three octal digits.
std::string unescaped(std::string text) {
  for (std::size_t at = 0; (at = text.find('\\', at)) != std::string::npos && at + 3 < text.size(); ++at) {
    unsigned char code = 0;
    std::from_chars(&text[at + 1], &text[at + 4], code, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

/// A line is "ID PARENT DEVICE TOP FOLDER FLAGS... - TYPE SOURCE OPTIONS".
std::vector<Mount> group_mounts(const Path& root) {
  std::vector<Mount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped;
    std::string top;
    std::string folder;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> folder;
    mounts.push_back({unescaped(top), root / Path(unescaped(folder)).relative_path(),
                      line.substr(dash).starts_with(" - cgroup2 "), line.substr(line.rfind(' ') + 1)});
  }
  return mounts;
}

bool holds(const Mount& mount, const std::string& controllers) {
  if (controllers.empty()) return mount.is_version_2;
  return ("," + mount.options + ",").find("," + controllers + ",") != std::string::npos;
}

/// Nothing for "max" and -1, which mean no limit.
std::optional<std::int64_t> next_limit(std::istream& file) {
  std::int64_t limit = 0;
  return file >> limit && limit > 0 ? std::optional(limit) : std::nullopt;
}

void apply_quota(std::istream& quota_file, std::istream& period_file, GroupLimits& limits) {
  const std::optional<std::int64_t> quota = next_limit(quota_file);
  const std::optional<std::int64_t> period = next_limit(period_file);
  if (quota && period) limits.cores = std::min(limits.cores, (*quota - 1) / *period + 1);
}

void apply_memory_limit(std::istream& file, GroupLimits& limits) {
  limits.memory_bytes = std::min(limits.memory_bytes, next_limit(file).value_or(GroupLimits::none));
}

/// A group has only the files of its own version and controllers.
void apply_group(const Path& folder, GroupLimits& limits) {
  std::ifstream quota_and_period(folder / "cpu.max");
  apply_quota(quota_and_period, quota_and_period, limits);
  std::ifstream quota(folder / "cpu.cfs_quota_us");
  std::ifstream period(folder / "cpu.cfs_period_us");
  apply_quota(quota, period, limits);

  for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    std::ifstream file(folder / name);
    apply_memory_limit(file, limits);
  }
  // Version 1 also tells the limit of the groups above those that a container can see.
  std::ifstream statistics(folder / "memory.stat");
  for (std::string word; statistics >> word;) {
    if (word == "hierarchical_memory_limit") apply_memory_limit(statistics, limits);
  }
}

const GroupLimits& own_group_limits() {
  return lasting([] { return read_group_limits("/"); });
}

}  // namespace

// A line is "ID:CONTROLLERS:GROUP", with no controllers in version 2.
GroupLimits read_group_limits(const Path& root) {
  GroupLimits limits;
  const std::vector<Mount> mounts = group_mounts(root);
  std::ifstream table(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(table, id, ':') && std::getline(table, controllers, ':') && std::getline(table, group);) {
    for (const Mount& mount : mounts) {
      const Path below_top = Path(group).lexically_relative(mount.top_group);
      if (!holds(mount, controllers) || below_top.empty() || *below_top.begin() == "..") continue;
      Path folder = mount.folder;
      apply_group(folder, limits);
      for (const Path& name : below_top) {
        if (name != ".") apply_group(folder /= name, limits);
      }
    }
  }
  return limits;
}

int usable_cores() {
  cpu_set_t allowed;
  const std::int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                                 ? CPU_COUNT(&allowed)
                                 : std::max<std::int64_t>(1, std::thread::hardware_concurrency());
  return static_cast<int>(std::min(cores, own_group_limits().cores));
}

std::int64_t usable_memory_bytes() {
  return std::min<std::int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), own_group_limits().memory_bytes);
}

}  // namespace tensorc::runtime
