#include "cli/sampling_options.h"

#include <algorithm>
#include <climits>

#include <fmt/format.h>

#include "base/socket_address.h"
#include "base/text.h"
#include "events/spec.h"

namespace bpfsamp::cli {
namespace {

Result<plan::Scope> parse_scope(const SamplingOptions& typed) {
  plan::Scope scope{.cgroup = std::string(trim(typed.cgroup)), .selectors = typed.selectors};
  for (std::string list : typed.pids) {
    // As pidof and pgrep print them.
    std::replace_if(list.begin(), list.end(), [](char c) { return c == ' ' || c == '\n'; }, ',');
    const std::vector<std::string_view> pids = split(list, ',');
    if (pids.empty()) return mistake("-p names no process", "give its ID, as in -p 812");
    for (const std::string_view pid : pids) {
      scope.pids.push_back(static_cast<pid_t>(TRY(count_option("-p", pid, INT_MAX))));
    }
  }
  std::sort(scope.pids.begin(), scope.pids.end());
  scope.pids.erase(std::unique(scope.pids.begin(), scope.pids.end()), scope.pids.end());
  scope.with_children = typed.children;
  if (typed.children && scope.pids.empty())
    return mistake("--children needs -p", "a command's descendants are always sampled");
  scope.cpus = TRY(parse_cpu_list(typed.cpus));
  if (typed.all && (!scope.pids.empty() || !scope.cgroup.empty() || !scope.selectors.empty())) {
    return mistake("-a means the whole machine, but another option narrows the scope", "drop one");
  }
  return scope;
}

query::Request parse_query(const SamplingOptions& typed, const std::string& default_by) {
  query::Request request{.by = typed.by, .hist = typed.hist, .weight = typed.weight};
  request.host = trim(typed.host_name);
  if (request.host.empty()) request.host = this_host_name();
  if (request.by.empty()) request.by = {default_by};
  if (typed.add_stack) request.by.emplace_back("stack");
  request.filter = typed.filters.size() == 1 ? typed.filters.front()
                   : typed.filters.empty()
                       ? ""
                       : fmt::format("({})", fmt::join(typed.filters, ") && ("));
  return request;
}

}  // namespace

Result<uint64_t> count_option(std::string_view name, std::string_view text, uint64_t most,
                              uint64_t unset) {
  if (text.empty()) return unset;
  const std::optional<uint64_t> value = parse_number(text);
  if (value && *value >= 1 && *value <= most) return *value;
  return mistake(fmt::format("{} {} is not a whole number from 1 to {}", name, text, most));
}

std::vector<Option> SamplingOptions::describe() {
  const std::string what = "Events";
  const std::string where = "Scope (default: the command, else the whole machine)";
  const std::string how = "Query";
  const std::string tuning = "Tuning";
  return {
      {"-e,--event", "EVENT",
       "Event to sample; repeatable (default: cycles, else or in serve cpu-clock)", what, &events},
      {"-M,--metric", "METRIC",
       "A formula over events for each row, such as ipc or topdown; repeatable", what, &metrics},
      {"-F,--frequency", "HZ", "Samples per second and CPU", what, &frequency},
      {"-c,--period", "N", "Take one sample every N events", what, &period},
      {"--event-tables", "DIR", "Read event names from a kernel tree's JSON", what, &event_tables},
      {"-p,--pid", "PID,...", "Processes, with their present and future threads", where, &pids},
      {"--children", "", "With -p, also the descendants that exist already", where, &children},
      {"--cgroup", "PATH", "A cgroup, with its descendants", where, &cgroup},
      {"--container", "GLOB", "Containers, by name or ID prefix", where, &selectors.containers},
      {"--pod", "NAMESPACE/GLOB", "Kubernetes pods", where, &selectors.pods},
      {"--unit", "GLOB", "systemd units", where, &selectors.units},
      {"-C,--cpus", "CPUS", "CPUs, such as 0-3,8", where, &cpus},
      {"-a,--all", "", "The whole machine", where, &all},
      {"--host-root", "DIR", "Where the host's container files are mounted", where, &host_root},
      {"--host-name", "NAME", "The value of the field host (default: as `uname -n` gives it)",
       where, &host_name},
      {"--filter", "EXPR", "Count only the samples for which this holds", how, &filters},
      {"--by", "EXPR,...", "Keys to add the samples up by", how, &by},
      {"-g,--stacks", "", "Add the stack to the keys", how, &add_stack},
      {"--hist", "EXPR", "Keep this value's distribution for each row", how, &hist},
      {"--weight", "EXPR", "Add this value up, such as a size, in place of the events", how,
       &weight},
      {"--max-keys", "N",
       "Rows to keep; the lightest go to [other] (default: 200000; in serve 50000)", how,
       &max_keys},
      {"--source-lines", "", "Read debug information even where that is costly", tuning,
       &source_lines},
      {"--native", "", "Leave out the frames of Python, Java and JavaScript", tuning, &native},
      {"--table-slots", "N", "Keys that the kernel holds per CPU and event", tuning, &table_slots},
      {"--ring-kib", "KIB", "Size of each CPU's ring buffer", tuning, &ring_kib},
  };
}

Result<plan::Options> SamplingOptions::parse(const std::string& default_by) const {
  if (!frequency.empty() && !period.empty()) {
    return mistake("-F and -c both set the rate", "give one of them");
  }
  plan::Options options;
  options.events = events;
  options.metrics = metrics;
  options.machine.event_tables = event_tables;
  options.frequency = TRY(count_option("-F", frequency, INT_MAX));
  options.period = TRY(count_option("-c", period, INT64_MAX));
  options.query = parse_query(*this, default_by);
  options.scope = TRY(parse_scope(*this));
  options.host_root = host_root;
  options.max_keys = TRY(count_option("--max-keys", max_keys, INT_MAX, options.max_keys));
  options.all_source_lines = source_lines;
  options.only_native = native;
  options.table_slots = TRY(count_option("--table-slots", table_slots, 1 << 20));
  options.ring_bytes = TRY(count_option("--ring-kib", ring_kib, 1 << 20)) * 1024;
  return options;
}

Result<plan::Options> SamplingOptions::parse_for_profile() const {
  const events::HookEvent* event = hook_event();
  if (event == nullptr) return parse(metrics.empty() ? "comm,stack" : "sym");
  plan::Options options = TRY(parse(std::string(event->usual_keys)));
  if (by.empty() && hist.empty()) options.query.hist = event->usual_hist;
  return options;
}

const events::HookEvent* SamplingOptions::hook_event() const {
  if (events.size() != 1 || !metrics.empty()) return nullptr;
  const Result<std::vector<events::Spec>> specs = events::parse_specs(events.front());
  return specs && specs->size() == 1 ? events::find_hook_event(lower_case(specs->front().head))
                                     : nullptr;
}

bool SamplingOptions::names_a_scope() const {
  return all || !pids.empty() || !cgroup.empty() || !selectors.empty() || !cpus.empty();
}

}  // namespace bpfsamp::cli
