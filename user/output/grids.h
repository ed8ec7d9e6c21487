#pragma once

#include <span>
#include <string>
#include <vector>

#include "output/grid.h"
#include "profile/functions.h"
#include "profile/labels.h"
#include "profile/profile.h"

// The tables that the text report and the live view share.
namespace bpfsamp::output {

[[nodiscard]] Grid function_grid(const profile::Profile& profile,
                                 const profile::EventProfile& event, const profile::Labels& labels,
                                 std::span<const profile::FunctionWeight> functions);
[[nodiscard]] Grid key_grid(const profile::Profile& profile, const profile::EventProfile& event,
                            std::span<const profile::RowGroup> groups);

// A row's plain keys as "comm=xz cpu=3".
[[nodiscard]] std::string describe_keys(const profile::Profile& profile,
                                        const profile::EventProfile& event,
                                        const profile::Row& row);
// A line of statistics, then bars.
[[nodiscard]] std::vector<std::string> histogram_lines(const profile::Histogram& hist,
                                                       bool is_float, size_t width);

struct Bar {
  std::string from;
  std::string to;  // Empty if it holds one value.
  uint64_t count = 0;
};
// The buckets, joined until there are few enough to read.
[[nodiscard]] std::vector<Bar> bars_of(const profile::Histogram& hist, bool is_float);

}  // namespace bpfsamp::output
