#pragma once

#include <string>

#include "profile/profile.h"

namespace bpfsamp::exporting {

// "cpu" for cpu-clock, as Grafana's views of CPU time expect. Others lose their punctuation:
// Pyroscope refuses a type with "-", and cannot query one with ":".
[[nodiscard]] std::string portable_type_name(const profile::EventProfile& event);

// For pulls and pushes, with sample types that every profile store takes.
[[nodiscard]] std::string to_portable_pprof(const profile::Profile& profile);

}  // namespace bpfsamp::exporting
