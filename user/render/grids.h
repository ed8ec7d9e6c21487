#pragma once

#include <span>
#include <string>
#include <vector>

#include "profile/functions.h"
#include "profile/labels.h"
#include "profile/profile.h"
#include "render/grid.h"

// The tables that the text report and the live view share.
namespace bpfsamp::render {

[[nodiscard]] Grid function_grid(const profile::Profile& profile,
                                 const profile::EventProfile& event, const profile::Labels& labels,
                                 std::span<const profile::FunctionWeight> functions);
[[nodiscard]] Grid key_grid(const profile::Profile& profile, const profile::EventProfile& event,
                            std::span<const profile::RowGroup> groups);

// Of a column of sums of periods.
[[nodiscard]] std::string total_title(const profile::EventProfile& event);

// min, p50, p90, p99 and max, if the event has a histogram.
void add_statistic_columns(Grid& grid, const profile::EventProfile& event);
void add_statistic_cells(std::vector<std::string>& cells, const profile::EventProfile& event,
                         const profile::Histogram& hist);

// The profile's metrics, for the row with those plain keys.
void add_metric_columns(Grid& grid, const profile::Profile& profile);
void add_metric_cells(std::vector<std::string>& cells, const profile::Profile& profile,
                      const std::vector<std::string>& key);
// "Overall: ipc 1.52 · branch_mpki 3.10"
[[nodiscard]] std::string describe_metrics(const profile::Profile& profile);

// A row's plain keys as "comm=xz cpu=3".
[[nodiscard]] std::string describe_keys(const profile::Profile& profile,
                                        const profile::EventProfile& event,
                                        const profile::Row& row);
// A line of statistics, then bars. In fewer lines, each bar covers more.
[[nodiscard]] std::vector<std::string> histogram_lines(const profile::Histogram& hist,
                                                       const profile::EventProfile& event,
                                                       size_t width, size_t height = SIZE_MAX);

}  // namespace bpfsamp::render
