#include <cstdint>
#include <cstdlib>
#include <string>

#include "host/containers/cgroup_path.h"
#include "host/containers/directory.h"

// Any user with a delegated cgroup chooses these names.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace containers = bpfsamp::containers;
  const std::string path(reinterpret_cast<const char*>(data), size);
  const containers::Clues clues = containers::read_clues(path);
  const std::string& id = clues.container_id;
  if (!id.empty() && (id.size() != 64 || path.find(id) == std::string::npos)) std::abort();
  if (!path.ends_with(clues.unit) || clues.container.size() > size) std::abort();

  containers::Names names{.cgroup = path};
  if (!id.empty()) names.nesting.push_back({"", id});
  const containers::Selectors by_id{.containers = {id.substr(0, 12)}};
  if (by_id.select(names) == id.empty()) std::abort();
  const containers::Selectors by_unit{.units = {"*"}};
  std::ignore = by_unit.select(names);
  return 0;
}
