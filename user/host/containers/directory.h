#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "host/containers/names.h"

namespace bpfsamp::containers {

// --container, --pod and --unit. A cgroup is selected if any one of them matches it or an ancestor.
struct Selectors {
  std::vector<std::string> containers;
  std::vector<std::string> pods;
  std::vector<std::string> units;

  [[nodiscard]] bool empty() const;
  [[nodiscard]] bool select(const Names& names) const;
};

// The argument of --cgroup, opened.
struct OpenCgroup {
  Fd directory;
  bool is_v2 = false;           // BPF can test membership.
  bool has_perf_event = false;  // perf can scope counters to it.
  std::string path;
};
[[nodiscard]] Result<OpenCgroup> open_cgroup(const std::string& path);

// Names the cgroups of the v2 hierarchy by ID, and follows them as they come and go.
// For one thread at a time.
class Directory {
 public:
  // `root` is prefixed to the paths of the runtimes' files, such as "/host" in a container.
  // `host` is the name of the node.
  // Refuses a host on which the v2 hierarchy cannot tell containers apart.
  [[nodiscard]] static Result<std::unique_ptr<Directory>> create(const std::string& root = {},
                                                                 const std::string& host = {});
  ~Directory();

  // Readable when cgroups have come or gone, or when it is time to look for late names.
  [[nodiscard]] int poll_fd() const;
  // The cgroups that are new or have new names since the last call; at first, all of them.
  std::vector<uint64_t> update();
  // Those that have not been removed.
  [[nodiscard]] std::vector<uint64_t> present() const;
  [[nodiscard]] bool is_present(uint64_t id) const;
  // Also answers for a removed cgroup, until forget_removed(). All empty for an unknown ID.
  [[nodiscard]] const Names& names(uint64_t id);
  // Drops the cgroups that were removed before a monotonic time.
  void forget_removed(uint64_t time_ns);
  // The same, but for those that keep() was called for.
  void forget_unkept(uint64_t time_ns);
  void keep(uint64_t id);
  // An error that lists what is running, if one of the selectors matches nothing.
  [[nodiscard]] Status require_match(const Selectors& selectors);

 private:
  struct State;
  explicit Directory(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::containers
