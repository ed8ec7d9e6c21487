#include "render/grids.h"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/reshape.h"

namespace bpfsamp::render {
namespace {

constexpr size_t kFewestBars = 3;
constexpr size_t kMostBars = 24;
constexpr size_t kLongestBar = 40;

// Equal for the values of one range, which spans so many quarters of a doubling.
std::pair<int, long double> range_of(long double value, int quarters) {
  if (value == 0 || !std::isfinite(value)) return {0, value};
  const int sign = value < 0 ? -1 : 1;
  int exponent = 0;
  const long double fraction = std::frexp(std::abs(value), &exponent);
  const long double logarithm = exponent + 2 * fraction - 2;  // Linear between powers of two.
  return {sign, std::floor(logarithm * 4 / quarters)};
}

std::vector<profile::Histogram::Bucket> join_buckets(const profile::Histogram& hist, int quarters) {
  std::vector<profile::Histogram::Bucket> joined;
  for (const profile::Histogram::Bucket& bucket : hist.buckets) {
    if (joined.empty() || range_of(joined.back().min, quarters) != range_of(bucket.min, quarters)) {
      joined.push_back(bucket);
    } else {
      joined.back().count += bucket.count;
      joined.back().max = bucket.max;
    }
  }
  return joined;
}

struct Bar {
  std::string from;
  std::string to;  // Empty if it holds one value.
  uint64_t count = 0;
};

// The buckets, joined until there are few enough to read.
std::vector<Bar> bars_of(const profile::Histogram& hist, const profile::EventProfile& event,
                         size_t most) {
  std::vector<profile::Histogram::Bucket> buckets = hist.buckets;
  constexpr int kWidestRange = 1 << 17;
  // A quarter, a half, and then whole doublings.
  for (int quarters = 1; buckets.size() > most && quarters <= kWidestRange;
       quarters += std::min(quarters, 4 * (1 + (quarters / 32)))) {
    buckets = join_buckets(hist, quarters);
  }
  std::vector<Bar> bars;
  for (const profile::Histogram::Bucket& bucket : buckets) {
    bars.push_back({formats::hist_value(bucket.min, event),
                    bucket.max == bucket.min ? "" : formats::hist_value(bucket.max, event),
                    bucket.count});
  }
  return bars;
}

std::string draw_bar(uint64_t count, uint64_t most, size_t width) {
  constexpr std::string_view kEighths[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto eighths = static_cast<size_t>(std::ceil(8.0L * width * count / most));
  std::string bar;
  for (size_t i = 0; i < eighths / 8; ++i) bar += "█";
  return bar.append(kEighths[eighths % 8]);
}

}  // namespace

std::string total_title(const profile::EventProfile& event) {
  if (event.unit == profile::kNanoseconds) return "Time";
  return event.unit == "bytes" ? "Bytes" : event.weight.empty() ? "Events" : "Sum";
}

void add_statistic_columns(Grid& grid, const profile::EventProfile& event) {
  if (event.hist.empty()) return;
  for (const formats::Statistic& statistic : formats::statistics({}, false)) {
    grid.columns.push_back({.title = std::string(statistic.name),
                            .is_minor = statistic.name == "min" || statistic.name == "p90"});
  }
}

void add_statistic_cells(std::vector<std::string>& cells, const profile::EventProfile& event,
                         const profile::Histogram& hist) {
  if (event.hist.empty()) return;
  for (const formats::Statistic& statistic : formats::statistics(hist, event.hist_is_float)) {
    cells.push_back(hist.buckets.empty() ? "-" : formats::hist_value(statistic.value, event));
  }
}

void add_metric_columns(Grid& grid, const profile::Profile& profile) {
  for (const profile::Metric& metric : profile.metrics)
    grid.columns.push_back({printable(metric.name)});
}

void add_metric_cells(std::vector<std::string>& cells, const profile::Profile& profile,
                      const std::vector<std::string>& key) {
  for (const profile::Metric& metric : profile.metrics) {
    const auto row = metric.rows.find(key);
    cells.push_back(row == metric.rows.end() ? "-" : formats::metric_value(metric, row->second));
  }
}

std::string describe_metrics(const profile::Profile& profile) {
  std::string text;
  for (const profile::Metric& metric : profile.metrics) {
    text += fmt::format("{}{} {}", text.empty() ? "Overall: " : " · ", metric.name,
                        formats::metric_value(metric, metric.overall));
    if (metric.overall.has_too_few_samples) text += " samples";
    if (metric.overall.number && !metric.unit.empty() && metric.unit != "%")
      text += ' ' + metric.unit;
  }
  return printable(text);
}

Grid function_grid(const profile::Profile& profile, const profile::EventProfile& event,
                   const profile::Labels& labels,
                   std::span<const profile::FunctionWeight> functions) {
  Grid grid{{{"  Self"}, {" Total"}, {"Samples"}}};
  add_statistic_columns(grid, event);
  grid.columns.insert(grid.columns.end(), {{"Module", true}, {"Function", true}});
  const uint64_t whole = event.rows_total();
  for (const profile::FunctionWeight& function : functions) {
    std::vector<std::string> cells{formats::percent(function.self, whole),
                                   formats::percent(function.total, whole),
                                   formats::grouped(function.self_samples)};
    add_statistic_cells(cells, event, function.self_hist);
    cells.push_back(printable(module_name(profile, function.module)));
    cells.push_back(printable(labels.texts[function.label])
                        .append(function.is_inlined ? profile::kInlinedSuffix : ""));
    grid.rows.push_back(std::move(cells));
  }
  return grid;
}

Grid key_grid(const profile::Profile& profile, const profile::EventProfile& event,
              std::span<const profile::RowGroup> groups) {
  const bool shows_total = event.is_weighted() || (event.period != 1 && event.hist.empty());
  const std::vector<size_t> keys = event.plain_keys();
  Grid grid{{{" Share"}, {"Samples"}}};
  if (shows_total) grid.columns.push_back({total_title(event)});
  const bool shows_time = event.hist_unit == profile::kNanoseconds && event.unit == "count";
  if (shows_time) grid.columns.push_back({"Time"});
  add_statistic_columns(grid, event);
  add_metric_columns(grid, profile);
  for (const size_t key : keys) grid.columns.push_back({printable(event.keys[key]), true});
  const uint64_t whole = event.rows_total();
  for (const profile::RowGroup& group : groups) {
    std::vector<std::string> cells{formats::percent(group.total, whole),
                                   formats::grouped(group.samples)};
    if (shows_total) cells.push_back(formats::amount(group.total, event.unit));
    const profile::Histogram hist = group.hist();
    if (shows_time) cells.push_back(formats::hist_value(hist.sum, event));
    add_statistic_cells(cells, event, hist);
    add_metric_cells(cells, profile, plain_key_of(profile, event, group.first()));
    for (const size_t key : keys) {
      cells.push_back(
          printable(formats::key_text(event.keys[key], profile.strings[group.first().key[key]])));
    }
    grid.rows.push_back(std::move(cells));
  }
  return grid;
}

std::string describe_keys(const profile::Profile& profile, const profile::EventProfile& event,
                          const profile::Row& row) {
  std::string text;
  for (const size_t key : event.plain_keys()) {
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", event.keys[key],
                        formats::key_text(event.keys[key], profile.strings[row.key[key]]));
  }
  return printable(text);
}

std::vector<std::string> histogram_lines(const profile::Histogram& hist,
                                         const profile::EventProfile& event, size_t width,
                                         size_t height) {
  const uint64_t count = hist.count();
  if (count == 0) return {"No sample had a value"};
  std::string summary = fmt::format("count {}  sum {}", formats::grouped(count),
                                    formats::hist_value(hist.sum, event));
  for (const formats::Statistic& statistic : formats::statistics(hist, event.hist_is_float)) {
    summary += fmt::format("  {} {}", statistic.name, formats::hist_value(statistic.value, event));
  }
  std::vector<std::string> lines = wrap(summary, width);

  const std::vector<Bar> bars = bars_of(
      hist, event, std::clamp(height - std::min(height, lines.size() + 1), kFewestBars, kMostBars));
  const bool has_ranges = std::ranges::any_of(bars, [](const Bar& bar) { return !bar.to.empty(); });
  Grid grid{{{has_ranges ? "  From" : " Value"}, {"Count"}, {" Share"}}};
  if (has_ranges) grid.columns.insert(grid.columns.begin() + 1, {"To"});
  for (const Bar& bar : bars) {
    auto& cells = grid.rows.emplace_back(std::vector<std::string>{
        bar.from, formats::grouped(bar.count), formats::percent(bar.count, count)});
    if (has_ranges) cells.insert(cells.begin() + 1, bar.to.empty() ? bar.from : bar.to);
  }
  const std::vector<std::string> numbers = grid.lines(width);
  const size_t room = std::min(kLongestBar, width - std::min(width, width_of(numbers[0]) + 2));
  const uint64_t most = std::ranges::max(bars, {}, &Bar::count).count;
  lines.push_back(numbers[0]);
  for (size_t i = 0; i < bars.size(); ++i) {
    lines.push_back(numbers[i + 1] + (room == 0 ? "" : "  " + draw_bar(bars[i].count, most, room)));
  }
  return lines;
}

}  // namespace bpfsamp::render
