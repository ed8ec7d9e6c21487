#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fd.h"

namespace bpfsamp::containers {

// Reports cgroups as they come and go, without scanning.
class TreeWatcher {
 public:
  struct Change {
    uint64_t id = 0;
    bool added = false;
    std::string path;  // Below the mount; empty for the root.
    uint64_t parent = 0;
  };

  explicit TreeWatcher(std::string mount);

  // Readable when changes() has something. Invalid if the user is out of inotify instances.
  [[nodiscard]] const Fd& descriptor() const { return inotify_; }
  // The kernel refused a watch, so the descriptor stays silent about some changes.
  [[nodiscard]] bool is_partly_blind() const { return partly_blind_; }
  // Parents come before their children. The first call gives the whole tree.
  [[nodiscard]] std::vector<Change> changes();
  // Makes the next changes() compare the whole tree.
  void rescan() { wants_rescan_ = true; }

 private:
  struct Watched {
    uint64_t id;
    int watch;
  };

  void read_events();
  void reconcile(const std::string& path);
  void remove_subtree(const std::string& path);

  std::string mount_;
  Fd inotify_;
  std::map<std::string, Watched, std::less<>> by_path_;
  std::unordered_map<int, std::string> by_watch_;
  std::vector<Change> changes_;
  bool wants_rescan_ = true;
  bool partly_blind_ = false;
};

}  // namespace bpfsamp::containers
