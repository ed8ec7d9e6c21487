#pragma once

#include "profile/profile.h"
#include "profile/raw_profile.h"
#include "query/plan.h"
#include "symbols/kernel_names.h"
#include "symbols/names.h"

namespace bpfsamp::symbols {

struct NameSources {
  NameSource& files;
  KernelNames& kernel;
};

// Gives a raw profile its names. `events` describes each of its events, without rows or accounting.
[[nodiscard]] profile::Profile symbolize(const profile::RawProfile& raw, const query::Plan& plan,
                                         std::vector<profile::EventProfile> events,
                                         const NameSources& sources, size_t max_keys);

// One of the names of a cgroup.
[[nodiscard]] const std::string& cgroup_name(const containers::Names& names, query::Name which);

inline constexpr std::string_view kUnknown = "[unknown]";

}  // namespace bpfsamp::symbols
