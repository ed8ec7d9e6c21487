#include "formats/heading.h"

#include <algorithm>
#include <ctime>

#include <absl/time/time.h>
#include <fmt/core.h>

#include "base/text.h"
#include "formats/numbers.h"

namespace bpfsamp::formats {
namespace {

std::string utc_time(uint64_t unix_ns) {
  const auto seconds = static_cast<time_t>(unix_ns / 1'000'000'000);
  tm parts{};
  char text[32];
  return {text, strftime(text, sizeof(text), "%F %T UTC", gmtime_r(&seconds, &parts))};
}

// From an hour up, such as "26h5m".
std::string span_length(uint64_t ns) {
  const absl::Duration length = absl::Nanoseconds(std::min<uint64_t>(ns, INT64_MAX));
  if (length < absl::Hours(1)) return amount(ns, "nanoseconds");
  return absl::FormatDuration(absl::Trunc(length, absl::Seconds(1)));
}

std::string rate_of(const profile::EventProfile& event) {
  if (event.frequency != 0) return fmt::format(" at {} Hz", grouped(event.frequency));
  if (event.period == 0) return "";
  if (event.unit != "count" && event.weight.empty())
    return ", every " + amount(event.period, event.unit);
  return event.period == 1 ? ", every event" : ", one in " + grouped(event.period);
}

// "12 samples (0.4%) WHAT: 10 ring full, 2 nested"
void add_reasons_line(std::vector<HeadingLine>& lines, const profile::Reasons& reasons,
                      uint64_t whole, std::string_view what, uint64_t warns_from) {
  uint64_t sum = 0;
  std::string list;
  for (const auto& [reason, count] : reasons) {
    if (count == 0) continue;
    sum += count;
    list += fmt::format("{} {} {}", list.empty() ? ":" : ",", grouped(count), reason);
  }
  if (sum == 0) return;
  std::ranges::replace(list, '_', ' ');
  lines.push_back(
      {fmt::format("{} ({}) {}{}", counted(sum, "sample"), percent(sum, whole), what, list),
       sum >= warns_from});
}

// Every CPU ends with part of a period, so a small gap means nothing.
void add_gap_line(std::vector<HeadingLine>& lines, const profile::EventProfile& event) {
  const profile::Accounting& samples = event.samples;
  if (event.is_count || samples.counter_value <= samples.periods_seen) return;
  const uint64_t gap = samples.counter_value - samples.periods_seen;
  const uint64_t period = samples.seen == 0 ? event.period : samples.periods_seen / samples.seen;
  if (period == 0 || gap / 3 < period || gap < samples.counter_value / 50) return;
  const bool is_retuned = event.frequency != 0 && event.unit == "count";
  lines.push_back(
      {fmt::format("{} of the counter's {} gave no sample: the kernel withheld its interrupts{}",
                   percent(gap, samples.counter_value), amount(samples.counter_value, event.unit),
                   is_retuned ? ", or dropped them to keep the frequency, which -c avoids" : ""),
       gap > samples.counter_value / 10});
}

}  // namespace

std::string title(const profile::Profile& profile) {
  std::string text = profile.scope.empty() ? "Scope not recorded" : printable(profile.scope);
  if (profile.duration_ns != 0) text += " · ";
  if (profile.gaps_ns != 0 && profile.gaps_ns < profile.duration_ns)
    text += span_length(profile.duration_ns - profile.gaps_ns) + " within ";
  if (profile.duration_ns != 0) text += span_length(profile.duration_ns);
  if (profile.runs > 1U) text += " · " + counted(*profile.runs, "run");
  if (profile.start_unix_ns != 0) text += " · from " + utc_time(profile.start_unix_ns);
  return text;
}

std::vector<HeadingLine> heading(const profile::EventProfile& event) {
  const profile::Accounting& samples = event.samples;
  std::vector<HeadingLine> lines;
  lines.push_back({fmt::format("{}{} · total {}{}", event.name, rate_of(event),
                               event.weight.empty() ? "" : event.weight + ' ',
                               amount(event.rows_total(), event.unit))});
  if (!event.is_count)
    lines.push_back({fmt::format("{} seen = {} filtered + {} counted + {} lost",
                                 counted(samples.seen, "sample"), grouped(samples.filtered),
                                 grouped(samples.counted), grouped(samples.lost_total()))});
  add_reasons_line(lines, samples.lost, samples.seen, "lost", 1);
  // Most programs have a few, as while they start.
  add_reasons_line(lines, samples.truncated, samples.counted, "with a cut stack",
                   std::max<uint64_t>(10, samples.counted / 50));
  if (const auto throttled = samples.details.find("throttled");
      throttled != samples.details.end() && throttled->second != 0) {
    lines.push_back(
        {fmt::format("Throttled by the kernel {}", counted(throttled->second, "time")), true});
  }
  if (samples.running_ns < samples.enabled_ns) {
    lines.push_back({fmt::format("Multiplexed: it ran {} of the time, and totals are scaled up",
                                 percent(samples.running_ns, samples.enabled_ns)),
                     true});
  }
  add_gap_line(lines, event);
  if (!event.vector_source.empty()) lines.push_back({"Vector registers: " + event.vector_source});
  for (const std::string& note : event.notes) lines.push_back({"Note: " + note});
  if (event.rows.empty() && !event.is_count) {
    const bool all_filtered = samples.seen != 0 && samples.seen == samples.filtered;
    lines.push_back(
        {all_filtered ? "No samples: the filter rejected them all" : "No samples", true});
  }
  for (HeadingLine& line : lines) line.text = printable(line.text);
  return lines;
}

std::optional<HeadingLine> waiting_hint(const profile::Profile& profile,
                                        const profile::EventProfile& event) {
  constexpr uint64_t kShortestNs = 200'000'000;
  const bool is_clock = event.name == "cpu-clock" || event.name == "task-clock";
  const uint64_t lived_ns = profile.duration_ns - std::min(profile.gaps_ns, profile.duration_ns);
  if (!profile.is_of_processes || lived_ns < kShortestNs || event.is_count) return std::nullopt;
  if (!is_clock && (event.name != "cycles" || event.samples.running_ns < event.samples.enabled_ns))
    return std::nullopt;
  const uint64_t period_ns = event.frequency != 0 ? 1'000'000'000 / event.frequency
                             : is_clock           ? event.period
                                                  : 0;
  const uint64_t busy_ns = event.samples.seen * period_ns;
  if (period_ns == 0 || period_ns > lived_ns / 10 || busy_ns >= lived_ns / 2) return std::nullopt;
  return HeadingLine{
      fmt::format("It mostly waited, and ran for {} of the time. To see where: run -e wall",
                  percent(busy_ns, lived_ns)),
      true};
}

std::vector<std::string> title(const profile::Comparison& comparison, bool in_shares) {
  std::vector<std::string> lines;
  for (const profile::Comparison::Side& side : comparison.sides) {
    lines.push_back((lines.empty() ? "Base: " : "New:  ") + title(side.description));
    if (side.results > 1) lines.back() += fmt::format(", and {} more", side.results - 1);
  }
  if (in_shares) {
    lines.emplace_back(
        "Shares are of each side's own total, and changes are in percentage points.");
  } else {
    lines.push_back(fmt::format("Figures are for each {}.",
                                comparison.per == profile::Per::kRun ? "run" : "second"));
    if (comparison.sides[0].results + comparison.sides[1].results == 2)
      lines.back() += " Repeated runs on either side tell noise better.";
  }
  for (const std::string& note : comparison.notes) lines.push_back(printable(note));
  return lines;
}

std::vector<HeadingLine> heading(const profile::Comparison& comparison, size_t pair) {
  const profile::EventProfile& before = comparison.before(pair);
  const profile::EventProfile& after = comparison.after(pair);
  const profile::Change& total = comparison.changes[pair].total;
  std::vector<HeadingLine> lines{
      {fmt::format("{} · total {}{} · {} to {}", printable(after.name), relative_change(total),
                   total.is_significant() ? "" : ", within noise",
                   mean_amount(total.before, after.unit), mean_amount(total.after, after.unit))}};
  for (const profile::EventProfile* side : {&before, &after}) {
    std::string_view prefix = side == &before ? "Base: " : "New:  ";
    for (HeadingLine& line : heading(*side)) {
      line.text.insert(0, std::exchange(prefix, "      "));
      lines.push_back(std::move(line));
    }
  }
  return lines;
}

}  // namespace bpfsamp::formats
