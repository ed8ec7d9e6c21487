#pragma once

#include <string>
#include <string_view>

// Names that stay the same when their owner is started anew, and so can be labels.
namespace bpfsamp::containers {

// With "*" for each UUID and each long hexadecimal word: "web-*" for a container of Nomad.
[[nodiscard]] std::string without_generated_ids(std::string_view name);

// Also without the numbers of logins, connections and processes: "session-*.scope".
[[nodiscard]] std::string lasting_unit_name(std::string_view unit);

// The controller that made a pod, by how each kind names its pods. Empty if none would.
// The API server has the truth, but no file on the node does.
[[nodiscard]] std::string workload_of_pod(std::string_view pod);

// The kubelet names the pod of a manifest on disk NAME-NODE.
[[nodiscard]] std::string workload_of_static_pod(std::string_view pod, std::string_view host);

}  // namespace bpfsamp::containers
