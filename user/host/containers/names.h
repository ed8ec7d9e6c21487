#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace bpfsamp::containers {

// Every name of a cgroup that a cgroup namespace hides from us.
inline constexpr std::string_view kOutside = "[outside]";

// Empty where a name does not apply. A cgroup inherits the names of its ancestors.
struct Names {
  struct Container {
    std::string name;  // In full, as the runtime shows it.
    std::string id;

    bool operator==(const Container&) const = default;
  };

  std::string cgroup;  // Relative to the root of the hierarchy, with a leading slash.
  std::string container;
  std::string container_id;
  std::string image;
  std::string pod;
  std::string pod_namespace;
  std::string unit;
  std::string workload;
  std::string pod_uid;
  std::vector<Container> nesting;  // Its container and those around it, for selectors.

  bool operator==(const Names&) const = default;
};

}  // namespace bpfsamp::containers
