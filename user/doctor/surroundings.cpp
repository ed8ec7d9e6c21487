#include "doctor/surroundings.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "events/machine.h"
#include "host/containers/directory.h"
#include "host/containers/hierarchy.h"
#include "sources/vector_cpu.h"

namespace bpfsamp::doctor {
namespace {

using enum Finding::State;

Result<Finding> check_pmus() {
  events::Machine machine = TRY(events::Machine::open({}));
  TRY(machine.load());
  std::vector<std::string> described;
  bool all_named = true;
  for (const events::Pmu* core : machine.cores()) {
    const std::string& table = TRY(machine.table(core->cpu))->name;
    all_named &= !table.empty();
    described.push_back(fmt::format("{} ({}, {})", core->name, core->cpu.text,
                                    table.empty() ? "no event table" : "table " + table));
  }
  if (machine.pmu("ibs_op") != nullptr) described.emplace_back("ibs_op");
  if (described.empty()) {
    return Finding{"PMU", kLimited, "none, so no hardware events; the default event is cpu-clock",
                   "in a virtual machine, have the hypervisor pass the PMU through"};
  }
  const std::string detail = fmt::to_string(fmt::join(described, ", "));
  if (all_named) return Finding{"PMU", kOk, detail};
  return Finding{"PMU", kLimited, detail, "point --event-tables at a newer kernel tree"};
}

Finding check_registers() {
  std::vector<std::string> offered;
  for (const sources::RegisterGroup& group :
       sources::register_groups(sources::VectorCpu::detect())) {
    if (group.available) offered.push_back(group.fields);
  }
  return {"registers", kOk, fmt::to_string(fmt::join(offered, "; "))};
}

Result<Finding> check_cgroups() {
  const containers::Hierarchies mounts = TRY(containers::find_hierarchies());
  if (mounts.v2.empty()) {
    return Finding{"cgroups", kLimited, "no v2 hierarchy, so containers cannot be told apart",
                   "mount cgroup2, or boot with systemd.unified_cgroup_hierarchy=1"};
  }
  const std::string detail = (mounts.v1.empty() ? "v2 at " : "hybrid, with v2 at ") + mounts.v2;
  if (mounts.v2_is_whole) return Finding{"cgroups", kOk, detail};
  return Finding{"cgroups", kLimited, detail + "; a cgroup namespace hides the host's other groups",
                 "run in the host's cgroup namespace, or mount its /sys/fs/cgroup"};
}

Result<Finding> check_containers(const std::string& host_root) {
  const auto directory = TRY(containers::Directory::create(host_root));
  std::map<std::string, bool> is_named;
  for (const uint64_t id : directory->update()) {
    const containers::Names& names = directory->names(id);
    if (!names.container_id.empty()) {
      is_named[names.container_id] = !names.container_id.starts_with(names.container);
    }
  }
  const size_t named = std::ranges::count_if(is_named, [](const auto& it) { return it.second; });
  if (is_named.empty()) return Finding{"containers", kOk, "none is running"};
  const std::string detail =
      fmt::format("{} running, {} named by their runtime's files", is_named.size(), named);
  if (named > 0) return Finding{"containers", kOk, detail};
  return Finding{
      "containers", kLimited, detail,
      "run with sudo; in a container, mount the host's root and name it with --host-root"};
}

Finding or_its_error(const std::string& topic, const Result<Finding>& finding) {
  return finding ? *finding : Finding{topic, kLimited, finding.error().cause, finding.error().fix};
}

}  // namespace

Findings check_surroundings(const std::string& host_root) {
  return {or_its_error("cgroups", check_cgroups()),
          or_its_error("containers", check_containers(host_root)),
          or_its_error("PMU", check_pmus()), check_registers()};
}

}  // namespace bpfsamp::doctor
