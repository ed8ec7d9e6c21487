#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "host/containers/cgroup_path.h"

namespace bpfsamp::containers {

// The name that CRI-O and cAdvisor give to a pod's sandbox.
inline constexpr std::string_view kSandbox = "POD";

// All that is kept of a runtime's files, which also hold secrets.
struct RuntimeNames {
  std::string container;
  std::string image;
  std::string pod;
  std::string pod_namespace;
  std::string service;  // Of Compose or Swarm.
  std::string task;     // Swarm's ID, which ends the container's name.

  bool operator==(const RuntimeNames&) const = default;
};

// Looks names up in the files of Docker, containerd, CRI-O, Podman, runc, crun and the kubelet.
// Files about many containers are read once per object, so make one for each round of look-ups.
class RuntimeFiles {
 public:
  explicit RuntimeFiles(std::string root) : root_(std::move(root)) {}

  // Empty where the files say nothing, or nothing yet.
  [[nodiscard]] RuntimeNames look_up(const Clues& clues);
  // Whether a runtime that names cgroups freely has a container behind this path.
  [[nodiscard]] bool has_container_named_like(std::string_view cgroup_path) const;

 private:
  using ById = std::map<std::string, RuntimeNames, std::less<>>;

  RuntimeNames from_docker(const Clues& clues);
  RuntimeNames from_containerd(const Clues& clues);
  RuntimeNames from_container_storage(const Clues& clues);
  RuntimeNames from_container_logs(const Clues& clues);
  RuntimeNames from_pod_logs(const Clues& clues);
  [[nodiscard]] std::string data_home(const Clues& clues) const;
  const std::vector<std::string>& listing(const std::string& directory);

  std::string root_;
  std::map<std::string, std::vector<std::string>> listings_;
  std::map<std::string, ById> storage_indexes_;
};

}  // namespace bpfsamp::containers
