#pragma once

#include <string>
#include <vector>

#include "base/result.h"
#include "events/machine.h"

// Why a name cannot be sampled. Each cause follows "event 'NAME': ".
namespace bpfsamp::events {

// The cause when nothing more is known about a name.
inline constexpr const char* kUnknownEvent = "unknown event";

// `name` is as typed, and may go on after a colon.
[[nodiscard]] Unexpected unknown_event_error(const std::string& name, Machine& machine);
[[nodiscard]] Unexpected unknown_pmu_error(const std::string& name, Machine& machine);
[[nodiscard]] Unexpected no_pmu_error();
[[nodiscard]] Unexpected uncore_error();
// Refuses the PMUs whose events never run a BPF program.
[[nodiscard]] Status check_reaches_bpf(const Pmu& pmu, const Machine& machine);

// Empty if no name is close.
[[nodiscard]] std::string did_you_mean(std::string_view typed,
                                       const std::vector<std::string>& names);

}  // namespace bpfsamp::events
