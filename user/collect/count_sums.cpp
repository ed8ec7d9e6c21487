#include "collect/count_sums.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include <fmt/core.h>

#include "profile/builder.h"
#include "symbols/symbolize.h"

namespace bpfsamp::collect {
namespace {

using CountKey = plan::CountJob::Key;

void add_value(count_value& sum, const count_value& more) {
  sum.count += more.count;
  sum.enabled_ns += more.enabled_ns;
  sum.running_ns += more.running_ns;
}

// The kernel's times can step back by a little.
uint64_t time_or_zero(uint64_t nanoseconds) {
  return std::max<int64_t>(static_cast<int64_t>(nanoseconds), 0);
}

}  // namespace

void CountSums::add(int cpu, const count_owner& owner, std::span<const count_value> values) {
  Values& sums = sums_[{owner, job_->has(CountKey::Kind::kCpu) ? cpu : 0}];
  sums.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) add_value(sums[i], values[i]);
}

std::vector<uint64_t> CountSums::cgroups() const {
  std::vector<uint64_t> ids;
  for (const auto& [owner, values] : sums_) ids.push_back(owner.task.cgroup);
  return ids;
}

std::vector<std::string> CountSums::key_of(const Owner& owner,
                                           const containers::Names& names) const {
  const auto* bytes = reinterpret_cast<const char*>(owner.task.name);
  const std::string name(bytes, strnlen(bytes, sizeof owner.task.name));
  const auto text_of = [&](const CountKey& key) -> std::string {
    if (key.kind == CountKey::Kind::kCpu) return std::to_string(owner.cpu);
    if (key.kind == CountKey::Kind::kHost) return job_->options.query.host;
    if (owner.task.kind == OWNER_UNKNOWN) return std::string(profile::kOther);
    if (key.kind == CountKey::Kind::kCgroup) return symbols::cgroup_name(names, key.name);
    if (key.kind == CountKey::Kind::kProcess) return fmt::format("{}-{}", name, owner.task.pid);
    if (key.kind == CountKey::Kind::kComm) return name;
    return std::to_string(key.kind == CountKey::Kind::kPid ? owner.task.pid : owner.task.tid);
  };
  std::vector<std::string> texts;
  for (const CountKey& key : job_->keys) {
    if (texts.emplace_back(text_of(key)).empty()) texts.back() = profile::kNone;
  }
  return texts;
}

profile::Profile CountSums::finish(
    std::vector<profile::EventProfile> events,
    const absl::flat_hash_map<uint64_t, containers::Names>& names) const {
  // Owners of one name are added up before they are scaled: each may have been off the PMU.
  std::map<std::vector<std::string>, Values> rows;
  const containers::Selectors& selectors = job_->options.scope.selectors;
  uint64_t unknown_ns = 0;
  for (const auto& [owner, values] : sums_) {
    const containers::Names& its_names = names.at(owner.task.cgroup);
    if (owner.task.kind == OWNER_UNKNOWN) {
      unknown_ns += time_or_zero(std::ranges::max(values, {}, &count_value::enabled_ns).enabled_ns);
      if (job_->keys.empty() && !selectors.empty()) continue;
    } else if (!selectors.empty() && !selectors.select(its_names)) {
      continue;
    }
    Values& row = rows[key_of(owner, its_names)];
    row.resize(events.size());
    for (size_t i = 0; i < events.size(); ++i) {
      const plan::CountJob::Shown& event = job_->events[i];
      count_value value = values[event.counter];
      if (event.is_clock && owner.task.kind == OWNER_IDLE) value.count = 0;
      add_value(row[i], value);
    }
  }
  if (job_->keys.empty()) rows.try_emplace({}, events.size());
  if (unknown_ns > 0) {
    events.front().notes.emplace_back(
        "some counts could not be told apart by task, and are [other]: the kernel hid a switch, or "
        "--table-slots had no room");
  }

  profile::Builder builder(job_->options.max_keys);
  for (size_t i = 0; i < events.size(); ++i) {
    std::vector<profile::Row>& counted = events[i].rows;
    profile::Accounting& all = events[i].samples;
    for (const auto& [key, values] : rows) {
      const uint64_t enabled = time_or_zero(values[i].enabled_ns);
      const uint64_t running = std::min(time_or_zero(values[i].running_ns), enabled);
      all.counter_value += values[i].count;
      all.enabled_ns += enabled;
      all.running_ns += running;
      if (running == 0 && enabled > 0) continue;
      const long double scale =
          running == enabled ? 1 : static_cast<long double>(enabled) / running;
      counted.push_back({.total = static_cast<uint64_t>(std::roundl(values[i].count * scale))});
      for (const std::string& text : key) counted.back().key.push_back(builder.intern(text));
    }
    builder.add_event(std::move(events[i]));
  }
  return std::move(builder).finish();
}

}  // namespace bpfsamp::collect
