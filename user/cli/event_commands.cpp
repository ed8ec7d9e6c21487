#include "cli/event_commands.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "events/catalog.h"

namespace bpfsamp::cli {

std::vector<Option> describe_machine(events::MachineOptions& machine) {
  const std::string group = "Another machine";
  return {
      {"--cpuid", "ID", "Its CPU: GenuineIntel-6-8F-8, an arm64 MIDR or a POWER PVR", group,
       &machine.cpuid},
      {"--sysfs", "DIR", "A copy of its /sys", group, &machine.sysfs},
      {"--event-tables", "DIR", "Read perf's JSON from this kernel tree, not the embedded tables",
       group, &machine.event_tables},
  };
}

Result<std::string> choose_listing_format(const std::string& typed,
                                          const std::vector<std::string>& formats) {
  const std::string format = typed.empty() ? formats.front() : lower_case(trim(typed));
  if (std::ranges::find(formats, format) != formats.end()) return format;
  return mistake(fmt::format("unknown format '{}'", typed),
                 fmt::format("choose one of {}", fmt::join(formats, ", ")));
}

Status print_listing(std::string_view text) {
  Status written = write_all(STDOUT_FILENO, text, "to stdout");
  return !written && written.error().error_number == EPIPE ? Status{} : written;
}

void note_missing_pmu(const events::MachineOptions& machine) {
  if (events::has_core_pmu(machine)) return;
  log::note("this machine has no PMU, so its hardware events cannot be sampled");
}

std::vector<std::string> supplied_fields(const events::Supplies& supplies) {
  std::vector<std::string> fields;
  if (supplies.address) fields.emplace_back("addr");
  if (supplies.memory) fields.insert(fields.end(), {"latency", "mem.*"});
  if (supplies.insn_latency) fields.emplace_back("insn_latency");
  if (supplies.retire_latency) fields.emplace_back("retire_latency");
  if (supplies.transaction) fields.emplace_back("txn");
  if (supplies.waits) fields.insert(fields.end(), {"state", "duration", "waker"});
  if (supplies.syscall) fields.emplace_back("syscall");
  if (supplies.calls) fields.insert(fields.end(), {"duration", "retval"});
  return fields;
}

}  // namespace bpfsamp::cli
