#include "cli/list_command.h"

#include <algorithm>
#include <memory>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/event_commands.h"
#include "events/catalog.h"
#include "events/tracefs.h"
#include "metrics/selection.h"
#include "sources/vector_cpu.h"

namespace bpfsamp::cli {
namespace {

struct ListOptions {
  events::Search search;
  events::MachineOptions machine;
  std::string format;
  bool registers = false;
};

using Listing = std::vector<events::Listed>;

std::string listing_as_names(const Listing& listing) {
  std::set<std::string_view> seen;
  std::string text;
  for (const events::Listed& event : listing) {
    if (seen.insert(event.name).second) text += printable(event.name) + '\n';
  }
  return text;
}

const char* field_type(const events::Field& field) {
  using Type = events::Field::Type;
  return field.is_text()                ? "string"
         : field.type == Type::kSigned  ? "signed"
         : field.type == Type::kAddress ? "hex"
                                        : "unsigned";
}

// An array is shown by its last element.
std::string describe_fields(const std::vector<events::Field>& fields) {
  std::vector<std::string> parts;
  for (const events::Field& field : fields) {
    if (field.name.ends_with(']') && !field.name.ends_with("[0]")) parts.pop_back();
    std::string name = field.name;
    if (name.ends_with(']')) name.insert(name.find('[') + 1, "0..");
    parts.push_back(fmt::format("{} ({})", name, field_type(field)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string listing_as_json(const Listing& listing) {
  auto array = nlohmann::ordered_json::array();
  for (const events::Listed& event : listing) {
    nlohmann::ordered_json& object = array.emplace_back();
    object["name"] = valid_utf8(event.name);
    object["pmu"] = valid_utf8(event.pmu);
    object["source"] = event.source;
    object["description"] = valid_utf8(event.description);
    object["deprecated"] = event.deprecated;
    object["can_sample"] = event.can_sample;
    if (event.source == "metric") object["can_count"] = event.obstacle.empty();
    if (!event.obstacle.empty()) object["obstacle"] = valid_utf8(event.obstacle);
    object["data_address"] = event.supplies.address;
    object["latency"] = event.supplies.memory;
    for (const events::Field& field : event.fields)
      object["fields"].push_back({{"name", valid_utf8(field.name)}, {"type", field_type(field)}});
  }
  return array.dump(2) + '\n';
}

std::string_view data_column(const events::Listed& event) {
  if (event.supplies.memory) return "addr,latency";
  if (!event.supplies.address) return "-";
  return event.supplies.precise ? "addr with :p" : "addr";
}

std::string listing_as_table(const Listing& listing) {
  constexpr size_t kWidestName = 52;  // Longer ones push only their own line out.
  size_t name_width = 5;
  size_t pmu_width = 3;
  for (const events::Listed& event : listing) {
    name_width = std::max(name_width, std::min(event.name.size(), kWidestName));
    pmu_width = std::max(pmu_width, event.pmu.size());
  }
  std::string text;
  const auto add_line = [&](std::string_view name, std::string_view pmu, std::string_view usable,
                            std::string_view data, std::string_view description) {
    text += printable(trim(fmt::format("{:{}}  {:{}}  {:6}  {:12}  {}", name, name_width, pmu,
                                       pmu_width, usable, data, description)));
    text += '\n';
  };
  if (!listing.empty()) add_line("EVENT", "PMU", "SAMPLE", "DATA", "DESCRIPTION");
  for (const events::Listed& event : listing) {
    add_line(event.name, event.pmu,
             event.can_sample                                     ? "yes"
             : event.source == "metric" && event.obstacle.empty() ? "count"
                                                                  : "no",
             data_column(event),
             (event.deprecated ? "(deprecated) " : "") + event.description +
                 describe_fields(event.fields));
  }
  return text;
}

std::string register_listing(const std::string& format) {
  auto array = nlohmann::ordered_json::array();
  std::string table = fmt::format("{:9}  {:18}  REGISTERS\n", "AVAILABLE", "NEEDS");
  std::string names;
  for (const auto& [fields, feature, available] :
       sources::register_groups(sources::VectorCpu::detect())) {
    array.push_back({{"fields", fields}, {"needs", feature}, {"available", available}});
    table += fmt::format("{:9}  {:18}  {}\n", available ? "yes" : "no", feature, fields);
    if (available) names += fmt::format("{}\n", fmt::join(split(fields, ' '), "\n"));
  }
  return format == "json" ? array.dump(2) + '\n' : format == "names" ? names : table;
}

Result<Listing> list_all(const ListOptions& options) {
  const auto as_event = [](const metrics::Listed& metric) {
    return events::Listed{
        .name = metric.name,
        .pmu = "metric",
        .source = "metric",
        .description = metric.groups.empty()
                           ? metric.description
                           : fmt::format("{} [{}]", metric.description, metric.groups),
        .can_sample = metric.can_sample,
        .obstacle = metric.obstacle};
  };
  Listing listing = TRY(events::list_events(options.search, options.machine));
  // Bare names are for -e, unless metrics are asked for.
  if (options.search.names_only &&
      std::ranges::count(options.search.words, "metric", lower_case) == 0)
    return listing;
  const auto is_wanted = [&](const metrics::Listed& metric) {
    return options.search.matches(as_event(metric));
  };
  std::ranges::transform(TRY(metrics::list_metrics(options.machine, is_wanted)),
                         std::back_inserter(listing), as_event);
  return listing;
}

Result<int> run_list(ListOptions& options) {
  const std::string format = TRY(choose_listing_format(options.format, {"table", "json", "names"}));
  if (options.registers) {
    TRY(print_listing(register_listing(format)));
    return 0;
  }
  options.search.names_only = format == "names";
  const Listing listing = TRY(list_all(options));
  const std::string text = format == "names"  ? listing_as_names(listing)
                           : format == "json" ? listing_as_json(listing)
                                              : listing_as_table(listing);
  TRY(print_listing(text));
  if (format != "table") return 0;
  if (listing.empty()) {
    log::note(fmt::format("no event matches '{}'", fmt::join(options.search.words, " ")));
  }
  note_missing_pmu(options.machine);
  if (options.machine.cpuid.empty() && options.machine.sysfs.empty()) {
    if (const auto tracefs = events::Tracefs::open("/sys"); !tracefs) {
      log::note(fmt::format("{}; {}", tracefs.error().cause, tracefs.error().fix));
    }
  }
  if (options.search.words.empty()) {
    log::note(
        "breakpoints (mem:0xADDRESS), uprobe:PATH:SYMBOL and raw codes are events too; "
        "`bpfsamp list usdt:PATH` shows the static probes of a file");
  }
  return 0;
}

}  // namespace

Command list_command() {
  auto options = std::make_shared<ListOptions>();
  Command command{
      .name = "list",
      .summary = "Find events and metrics by name or description",
      .options = {{"pattern", "PATTERN", "Words that must all occur, or a glob for the name", "",
                   &options->search.words},
                  {"--format", "FORMAT", "table, json or names", "", &options->format},
                  {"--deprecated", "", "Include deprecated names", "",
                   &options->search.with_deprecated},
                  {"--registers", "", "Show the registers that a query can read on this machine",
                   "", &options->registers}},
      .examples = {"bpfsamp list l3 miss", "bpfsamp list 'sched:*'",
                   "bpfsamp list --cpuid GenuineIntel-6-8F-8 latency"},
      .run = [options] { return run_list(*options); }};
  std::ranges::move(describe_machine(options->machine), std::back_inserter(command.options));
  return command;
}

}  // namespace bpfsamp::cli
