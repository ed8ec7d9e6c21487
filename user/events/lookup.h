#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "events/candidate.h"
#include "events/generic_events.h"
#include "events/machine.h"

// From a name to an encoding on each PMU that has it. No candidates means that none has.
namespace bpfsamp::events {

using PmuList = std::vector<const Pmu*>;

// `cores` may be empty, if the machine has none and only the encoding is wanted.
[[nodiscard]] Candidates look_up_generic(const GenericEvent& event, const PmuList& cores,
                                         const Machine& machine);
// The vendor's table, then the aliases in sysfs.
[[nodiscard]] Result<Candidates> look_up_name(const std::string& name, const PmuList& pmus,
                                              Machine& machine);
// [pmu::]EVENT[:UMASK...][:modifier...], with perf's modifiers allowed at the end.
[[nodiscard]] Result<Candidates> look_up_libpfm(std::string_view text, Machine& machine);
// The core PMUs that libpfm4 has for this machine; none if the library is missing.
[[nodiscard]] std::vector<std::string> libpfm_cores(const Machine& machine);

}  // namespace bpfsamp::events
