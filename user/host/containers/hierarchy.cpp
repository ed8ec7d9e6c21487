#include "host/containers/hierarchy.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <map>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "host/containers/cgroup_path.h"
#include "host/containers/directory.h"

namespace bpfsamp::containers {
namespace {

constexpr ino_t kRootCgroupId = 1;
constexpr const char* kUseV2 =
    "boot with systemd.unified_cgroup_hierarchy=1, or leave cgroups and containers out of the "
    "scope, --filter and --by";

// The mount table also lists mounts that later ones have covered.
bool is_file_system(const char* path, long magic) {
  struct statfs system{};
  return statfs(path, &system) == 0 && system.f_type == magic;
}

struct stat status_of(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return status;
}

// From each container's ID or name to its directory.
void collect_containers(const std::string& directory, std::map<std::string, std::string>& found) {
  for (const std::string& child : child_cgroups(directory)) {
    const std::string path = fmt::format("{}/{}", directory, child);
    const Clues clues = read_clues(path);
    if (clues.is_container()) found.emplace(clues.container_id + clues.container, path);
    collect_containers(path, found);
  }
}

bool has_tasks(const std::string& directory) {
  if (!read_value(directory + "/cgroup.procs").value_or("").empty()) return true;
  for (const std::string& child : child_cgroups(directory)) {
    if (has_tasks(fmt::format("{}/{}", directory, child))) return true;
  }
  return false;
}

}  // namespace

Result<Hierarchies> find_hierarchies() {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  if (!table) return system_failure("cannot open /proc/self/mounts");
  Hierarchies found;
  mntent entry{};
  std::array<char, 8192> line;
  while (getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr) {
    const std::string_view type = entry.mnt_type;
    if (type == "cgroup" && is_file_system(entry.mnt_dir, CGROUP_SUPER_MAGIC)) {
      found.v1.emplace_back(entry.mnt_dir);
      if (hasmntopt(&entry, "perf_event") != nullptr) found.v1_perf_event = entry.mnt_dir;
    } else if (type == "cgroup2" && is_file_system(entry.mnt_dir, CGROUP2_SUPER_MAGIC)) {
      // A cgroup's ID is its inode number, and ancestors are older than their descendants.
      const ino_t id = status_of(entry.mnt_dir).st_ino;
      if (found.v2.empty() || id < status_of(found.v2).st_ino) {
        found.v2 = entry.mnt_dir;
        found.v2_is_whole = id == kRootCgroupId;
      }
    }
  }
  return found;
}

Status require_containers_in_v2(const Hierarchies& hierarchies) {
  if (hierarchies.v2.empty()) {
    return mistake("cgroup v2 is not mounted, and BPF cannot tell cgroups of v1 apart", kUseV2);
  }
  std::map<std::string, std::string> in_v1;
  for (const std::string& mount : hierarchies.v1) collect_containers(mount, in_v1);
  if (in_v1.empty()) return {};
  std::map<std::string, std::string> in_v2;
  collect_containers(hierarchies.v2, in_v2);
  for (const auto& [name, directory] : in_v1) {
    if (in_v2.contains(name) || !has_tasks(directory)) continue;
    return mistake(
        fmt::format("the container at {} has no group in cgroup v2, which is all that BPF sees",
                    directory),
        kUseV2);
  }
  return {};
}

std::vector<std::string> child_cgroups(const std::string& directory) {
  std::vector<std::string> children;
  // Most cgroups are leaves, which the link count tells without a listing of their many files.
  if (status_of(directory).st_nlink == 2) return children;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (entry->d_type == DT_DIR && name != "." && name != "..") children.emplace_back(name);
  }
  return children;
}

Result<OpenCgroup> open_cgroup(const std::string& path) {
  const Hierarchies mounts = TRY(find_hierarchies());
  const std::string typed(trim(path));
  std::vector<std::string> candidates;
  if (typed.starts_with('/')) candidates.push_back(typed);
  for (const std::string& mount : {mounts.v2, mounts.v1_perf_event}) {
    if (!mount.empty()) candidates.push_back(fmt::format("{}/{}", mount, typed));
  }
  candidates.push_back(typed);
  for (const std::string& candidate : candidates) {
    const bool is_v2 = is_file_system(candidate.c_str(), CGROUP2_SUPER_MAGIC);
    if (!is_v2 && !is_file_system(candidate.c_str(), CGROUP_SUPER_MAGIC)) continue;
    Fd directory(open(candidate.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!directory.valid() && errno == ENOTDIR) continue;
    if (!directory.valid()) return system_failure("cannot open the cgroup " + candidate);
    const std::string& counting = mounts.v1_perf_event.empty() ? mounts.v2 : mounts.v1_perf_event;
    const bool has_perf_event = status_of(candidate).st_dev == status_of(counting).st_dev;
    if (is_v2 || has_perf_event)
      return OpenCgroup{std::move(directory), is_v2, has_perf_event, candidate};
    return mistake(
        fmt::format("{} is in a cgroup v1 hierarchy that cannot scope samples", candidate),
        counting.empty() ? kUseV2 : "name a cgroup under " + counting);
  }
  return unsupported(mistake(fmt::format("there is no cgroup '{}'", typed),
                             mounts.v2.empty() ? kUseV2 : "name a directory under " + mounts.v2));
}

}  // namespace bpfsamp::containers
