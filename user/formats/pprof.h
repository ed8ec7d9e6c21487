#pragma once

#include <string>

#include "formats/sink.h"
#include "profile/comparison.h"
#include "profile/profile.h"

namespace bpfsamp::formats {

// Gzipped profile.proto. Each event has two sample types: "samples" ("NAME_samples" among several
// events) and NAME, for the sum of periods. Keys become labels, and addresses are file offsets.
void write_pprof(const profile::Profile& profile, Sink& sink);
[[nodiscard]] std::string to_pprof(const profile::Profile& profile);
// As `pprof -diff_base` saves a difference: the base's samples are negative, and labelled so.
void write_comparison_pprof(const profile::Comparison& comparison, bool in_shares, Sink& sink);

// With other names for the sample types. Read back, the events still have their own.
using TypeName = std::string (*)(const profile::EventProfile& event);
[[nodiscard]] std::string to_pprof(const profile::Profile& profile, TypeName type_name);

}  // namespace bpfsamp::formats
