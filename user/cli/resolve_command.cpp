#include "cli/resolve_command.h"

#include <algorithm>
#include <memory>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/event_commands.h"

namespace bpfsamp::cli {
namespace {

struct ResolveOptions {
  std::vector<std::string> specs;
  events::MachineOptions machine{.encode_only = true};
  std::string format;
};

nlohmann::ordered_json describe_counter(const events::Event& event,
                                        const events::Counter& counter) {
  const auto hex = [](uint64_t value) { return fmt::format("{:#x}", value); };
  const perf_event_attr& attr = counter.attr;
  nlohmann::ordered_json object;
  object["spec"] = valid_utf8(event.spec);
  if (event.name != event.spec) object["name"] = valid_utf8(event.name);
  object["pmu"] = valid_utf8(counter.pmu);
  object["type"] = attr.type;
  object["config"] = hex(attr.config);
  object["config1"] = hex(attr.config1);
  object["config2"] = hex(attr.config2);
  object["period"] =
      event.period != 0 || event.frequency != 0 ? event.period : counter.default_period;
  if (event.frequency != 0) object["frequency"] = event.frequency;
  object["precise_ip"] = uint64_t{attr.precise_ip};
  object["highest_precision"] = counter.highest_precision;
  object["exclude_user"] = attr.exclude_user != 0;
  object["exclude_kernel"] = attr.exclude_kernel != 0;
  object["exclude_hv"] = attr.exclude_hv != 0;
  object["exclude_idle"] = attr.exclude_idle != 0;
  object["exclude_host"] = attr.exclude_host != 0;
  object["exclude_guest"] = attr.exclude_guest != 0;
  if (attr.pinned != 0) object["pinned"] = true;
  if (attr.exclusive != 0) object["exclusive"] = true;
  if (attr.type == PERF_TYPE_BREAKPOINT) object["bp_type"] = attr.bp_type;
  if (!event.uprobe_path.empty()) object["uprobe_path"] = valid_utf8(event.uprobe_path);
  if (!counter.cpus.empty()) object["cpus"] = fmt::format("{}", fmt::join(counter.cpus, ","));
  if (event.group >= 0) object["group"] = event.group;
  if (counter.leader) object["leader_config"] = hex(counter.leader->config);
  if (counter.only != events::Counter::Only::kAll) {
    object["only"] = counter.only == events::Counter::Only::kLoads ? "loads" : "stores";
  }
  object["supplies"] = supplied_fields(counter.supplies);
  return object;
}

// The same facts for people, without the flags that are off.
std::string counter_as_text(const nlohmann::ordered_json& object) {
  std::string text = printable(object["spec"].get<std::string>()) + '\n';
  for (const auto& [key, value] : object.items()) {
    if (key == "spec" || value == false || value.empty()) continue;
    std::string shown = value.is_string() ? value.get<std::string>() : value.dump();
    if (value.is_array())
      shown = fmt::format("{}", fmt::join(value.get<std::vector<std::string>>(), " "));
    text += fmt::format("  {:18} {}\n", key, printable(shown));
  }
  return text;
}

Result<int> run_resolve(const ResolveOptions& options) {
  const std::string format = TRY(choose_listing_format(options.format, {"table", "json"}));
  if (options.specs.empty()) {
    return mistake("resolve needs an event", "`bpfsamp list` shows this machine's events");
  }
  auto array = nlohmann::ordered_json::array();
  bool needs_pmu = false;
  for (const events::Event& event : TRY(events::resolve(options.specs, options.machine))) {
    for (const events::Counter& counter : event.counters) {
      array.push_back(describe_counter(event, counter));
      needs_pmu |= counter.pmu == "cpu";
    }
  }
  std::string text;
  if (format == "json") {
    text = array.dump(2) + '\n';
  } else {
    for (const auto& object : array) text += counter_as_text(object);
  }
  TRY(print_listing(text));
  if (needs_pmu) note_missing_pmu(options.machine);
  return 0;
}

}  // namespace

Command resolve_command() {
  auto options = std::make_shared<ResolveOptions>();
  Command command{.name = "resolve",
                  .summary = "Show the perf_event_attr of events",
                  .options = {{"event", "EVENT", "Anything that -e takes", "", &options->specs},
                              {"--format", "FORMAT", "table or json", "", &options->format}},
                  .examples = {"bpfsamp resolve cycles:u page-faults",
                               "bpfsamp resolve --cpuid GenuineIntel-6-CC-2 mem-loads/ldlat=30/"},
                  .run = [options] { return run_resolve(*options); }};
  std::ranges::move(describe_machine(options->machine), std::back_inserter(command.options));
  return command;
}

}  // namespace bpfsamp::cli
