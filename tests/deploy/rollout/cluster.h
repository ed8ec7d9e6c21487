#pragma once

#include <list>
#include <string>

#include "deploy/rollout/node.h"

namespace bpfsamp::test {

// Kubernetes' control plane on this machine's loopback, where it is not emulated.
class Cluster {
 public:
  // Starts etcd, and the API server of that folder in the cache.
  explicit Cluster(const std::string& version);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  // Starts the controllers, and a kubelet in the guest.
  void add_node();
  // Starts a Prometheus with the shipped configuration, which reaches pods through the guest.
  void add_prometheus();

  // Runs in files(), with kubectl on the PATH. It must succeed.
  std::string sh(const std::string& script) const;
  // The first value of a PromQL expression; empty if it has none.
  [[nodiscard]] std::string ask_prometheus(const std::string& expression) const;
  [[nodiscard]] const TempDir& files() const { return files_; }

 private:
  [[nodiscard]] std::string in_folder(const std::string& script) const;
  void start(const std::string& command);
  void start_kubelet();

  TempDir files_;
  std::list<Child> servers_;
  int api_port_;
  int prometheus_port_ = 0;
  bool has_node_ = false;
};

}  // namespace bpfsamp::test
