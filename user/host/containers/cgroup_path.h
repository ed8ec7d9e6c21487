#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

namespace bpfsamp::containers {

// What the last component of a cgroup's path says, in the conventions of runtimes and of systemd.
struct Clues {
  std::string container_id;  // 64 hexadecimal digits.
  std::string container;     // From the runtimes that put the name itself in the path.
  std::string pod_uid;
  std::string unit;
  std::optional<uid_t> user;  // Whose slice the path is in; a rootless runtime's files are theirs.

  [[nodiscard]] bool is_container() const { return !container_id.empty() || !container.empty(); }
};

[[nodiscard]] Clues read_clues(std::string_view path);

[[nodiscard]] bool is_unit_name(std::string_view name);
[[nodiscard]] bool is_hexadecimal(std::string_view text);
[[nodiscard]] std::string_view last_component(std::string_view path);
// Empty for a child of the root.
[[nodiscard]] std::string_view parent_path(std::string_view path);

}  // namespace bpfsamp::containers
