#pragma once

#include <cstdint>
#include <string>

#include "support/process.h"

namespace bpfsamp::test {

// Whether this process may make groups in a cgroup v2 hierarchy.
[[nodiscard]] bool can_make_cgroups();

// A cgroup of the v2 hierarchy, at `relative` under a parent that no other object shares.
// At the end the parent is removed with all below it, and what still runs there is killed.
class TestCgroup {
 public:
  explicit TestCgroup(const std::string& relative = {});
  TestCgroup(const TestCgroup&) = delete;
  TestCgroup& operator=(const TestCgroup&) = delete;
  ~TestCgroup();

  [[nodiscard]] const std::string& path() const { return path_; }
  // The command, changed so that it runs in this cgroup, with the PID that it is started with.
  [[nodiscard]] Arguments inside(Arguments command) const;
  // Makes a descendant, and returns its path.
  std::string make(const std::string& relative) const;

 private:
  std::string parent_;
  std::string path_;
};

[[nodiscard]] Arguments in_cgroup(const std::string& path, Arguments command);
[[nodiscard]] uint64_t cgroup_id(const std::string& path);
// The kernel's own accounting, descendants included.
[[nodiscard]] double cgroup_cpu_seconds(const std::string& path);

}  // namespace bpfsamp::test
