#include "render/system_call_table.h"

#include <algorithm>
#include <map>
#include <span>

#include "base/text.h"
#include "formats/numbers.h"
#include "profile/labels.h"

namespace bpfsamp::render {
namespace {

struct SystemCall {
  profile::StringId name = 0;
  uint64_t calls = 0;
  long double time_ns = 0;
  profile::Histogram durations;
  std::string errors;  // The commonest first.
};

// With -c, a sample stands for several calls.
std::vector<SystemCall> slowest_calls(const profile::Profile& profile,
                                      const profile::EventProfile& event) {
  const uint64_t period = std::max<uint64_t>(event.period, 1);
  std::vector<profile::RowGroup> groups = group_by_plain_keys(event);
  std::ranges::stable_sort(groups, std::greater(), &profile::RowGroup::samples);
  std::map<profile::StringId, SystemCall> by_name;
  for (const profile::RowGroup& group : groups) {
    SystemCall& call = by_name[group.first().key[0]];
    call.name = group.first().key[0];
    call.calls += group.samples * period;
    call.durations.merge(group.hist());
    call.time_ns = call.durations.sum * period;
    const std::string& error = profile.strings[group.first().key[1]];
    if (error == profile::kNone || error == profile::kOther) continue;
    call.errors += fmt::format("{}{} {}", call.errors.empty() ? "" : ", ",
                               formats::grouped(group.samples * period), printable(error));
  }
  std::vector<SystemCall> all;
  for (auto& [name, call] : by_name) all.push_back(std::move(call));
  std::ranges::stable_sort(all, std::greater(), &SystemCall::time_ns);
  return all;
}

}  // namespace

bool has_system_call_table(const profile::EventProfile& event) {
  return event.plain_keys() == std::vector<size_t>{0, 1} && event.keys[0] == "syscall" &&
         event.keys[1] == "errno" && event.hist == "duration" &&
         (event.weight.empty() || event.weight == event.hist);
}

void print_system_calls(const profile::Profile& profile, const profile::EventProfile& event,
                        size_t most, TablePrinter& printer) {
  const std::vector<SystemCall> all = slowest_calls(profile, event);
  const size_t shown = std::min(all.size(), most);
  Grid grid{{{"Time"},
             {"Calls"},
             {"p50"},
             {"p99"},
             {"max"},
             {"System call", true},
             {"Errors", true, true}}};
  for (const SystemCall& call : std::span(all).first(shown)) {
    const auto time = [&](long double ns) {
      return call.durations.buckets.empty() ? "-" : formats::hist_value(ns, event);
    };
    grid.rows.push_back({time(call.time_ns), formats::grouped(call.calls),
                         time(call.durations.percentile(50)), time(call.durations.percentile(99)),
                         time(call.durations.max()), printable(profile.strings[call.name]),
                         call.errors});
  }
  printer.grid(grid);
  long double rest_ns = 0;
  for (const SystemCall& call : std::span(all).subspan(shown)) rest_ns += call.time_ns;
  printer.left_out(all.size() - shown, "row", formats::hist_value(rest_ns, event));
}

}  // namespace bpfsamp::render
