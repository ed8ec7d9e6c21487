#include "host/containers/tree_watcher.h"

#include <sys/inotify.h>
#include <sys/stat.h>

#include <array>

#include <fmt/core.h>

#include "base/file_access.h"
#include "host/containers/cgroup_path.h"
#include "host/containers/hierarchy.h"

namespace bpfsamp::containers {

TreeWatcher::TreeWatcher(std::string mount)
    : mount_(std::move(mount)), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

std::vector<TreeWatcher::Change> TreeWatcher::changes() {
  read_events();
  if (std::exchange(wants_rescan_, false)) {
    std::vector<std::string> known;
    for (const auto& [path, watched] : by_path_) known.push_back(path);
    reconcile("");
    for (const std::string& path : known) {
      if (!can_access(mount_ + path)) remove_subtree(path);
    }
  }
  return std::exchange(changes_, {});
}

void TreeWatcher::read_events() {
  alignas(inotify_event) std::array<char, 8192> buffer;
  ssize_t size = 0;
  while ((size = read(inotify_.get(), buffer.data(), buffer.size())) > 0) {
    for (const char* next = buffer.data(); next < buffer.data() + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      next += sizeof *event + event->len;
      if ((event->mask & IN_Q_OVERFLOW) != 0) wants_rescan_ = true;
      const auto parent = by_watch_.find(event->wd);
      if ((event->mask & IN_ISDIR) == 0 || event->len == 0 || parent == by_watch_.end()) continue;
      reconcile(fmt::format("{}/{}", parent->second, static_cast<const char*>(event->name)));
    }
  }
}

// Events only say where to look: by now the path may be gone, or belong to another cgroup.
void TreeWatcher::reconcile(const std::string& path) {
  const std::string directory = mount_ + path;
  struct stat status{};
  const bool exists = stat(directory.c_str(), &status) == 0;
  const auto known = by_path_.find(path);
  if (known != by_path_.end() && known->second.id != status.st_ino) remove_subtree(path);
  if (!exists) return;
  if (!by_path_.contains(path)) {
    // The watch comes before the listing, so that no child falls between them.
    const int watch = inotify_add_watch(inotify_.get(), directory.c_str(), IN_CREATE | IN_DELETE);
    if (watch >= 0) by_watch_[watch] = path;
    if (watch < 0 && errno != ENOENT) partly_blind_ = true;
    const auto parent = by_path_.find(parent_path(path));
    changes_.push_back(
        {status.st_ino, true, path, parent == by_path_.end() ? 0 : parent->second.id});
    by_path_[path] = {status.st_ino, watch};
  }
  for (const std::string& child : child_cgroups(directory)) {
    reconcile(fmt::format("{}/{}", path, child));
  }
}

void TreeWatcher::remove_subtree(const std::string& path) {
  const auto remove = [this](auto entry) {
    // cgroupfs keeps the watch of a removed directory, and with it the inode.
    inotify_rm_watch(inotify_.get(), entry->second.watch);
    by_watch_.erase(entry->second.watch);
    changes_.push_back({entry->second.id});
    return by_path_.erase(entry);
  };
  const std::string below = path + '/';
  auto entry = by_path_.lower_bound(below);
  while (entry != by_path_.end() && entry->first.starts_with(below)) entry = remove(entry);
  if (entry = by_path_.find(path); entry != by_path_.end()) remove(entry);
}

}  // namespace bpfsamp::containers
