#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace bpfsamp::containers {

// Where the cgroup hierarchies are mounted.
struct Hierarchies {
  std::string v2;            // The mount that shows the most of it; empty if there is none.
  bool v2_is_whole = false;  // Not if a cgroup namespace hides the root.
  std::vector<std::string> v1;
  std::string v1_perf_event;
};

[[nodiscard]] Result<Hierarchies> find_hierarchies();

// BPF sees only the v2 hierarchy, so this fails if a running container is known to v1 alone.
[[nodiscard]] Status require_containers_in_v2(const Hierarchies& hierarchies);

[[nodiscard]] std::vector<std::string> child_cgroups(const std::string& directory);

}  // namespace bpfsamp::containers
