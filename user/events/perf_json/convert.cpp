#include "events/perf_json/convert.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "events/perf_json/mapfile.h"

namespace bpfsamp::events {
namespace {

// One object of a JSON file.
struct JsonEntry {
  std::string place;
  std::map<std::string, std::string, std::less<>> values;

  [[nodiscard]] std::string text(std::string_view key) const {
    const auto value = values.find(key);
    return value == values.end() ? "" : value->second;
  }

  // Of a list only the first item counts, since the kernel finds the alternatives by itself.
  [[nodiscard]] Result<uint64_t> number(std::string_view key) const {
    const std::string value = text(key);
    if (value.empty()) return 0;
    if (const auto number = parse_number(value.substr(0, value.find(',')))) return *number;
    return mistake(fmt::format("{}: {} is not a number: '{}'", place, key, value));
  }

  [[nodiscard]] std::string name() const {
    return lower_case(text(values.contains("EventName") ? "EventName" : "MetricName"));
  }
};

Result<nlohmann::json> parse_json_file(const std::string& path) {
  const std::string content = TRY(read_file(path));
  try {
    return nlohmann::json::parse(content);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view what = error.what();  // Its code in brackets, then line and column.
    return mistake(fmt::format("{}: broken JSON: {:.300}", path, what.substr(what.find(' ') + 1)));
  }
}

Result<JsonEntry> read_entry(const nlohmann::json& object, std::string place) {
  if (!object.is_object()) return mistake(place + ": expected an object");
  JsonEntry entry{std::move(place)};
  for (const auto& [key, value] : object.get_ref<const nlohmann::json::object_t&>()) {
    if (value.is_null()) continue;
    // No key that we use holds a list or an object. If one does, it fails as a number.
    std::string text = value.is_structured() ? "[...]"
                       : value.is_string()   ? value.get<std::string>()
                                             : value.dump();
    std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
    absl::RemoveExtraAsciiWhitespace(&text);
    entry.values[key] = std::move(text);
  }
  if (!entry.name().empty()) entry.place += fmt::format(" ({})", entry.name());
  return entry;
}

Result<std::vector<JsonEntry>> read_entries(const std::string& folder) {
  std::vector<JsonEntry> entries;
  for (const std::string& file : list_directory(folder)) {
    if (!file.ends_with(".json") || file.ends_with("metricgroups.json")) continue;
    const std::string path = fmt::format("{}/{}", folder, file);
    const nlohmann::json array = TRY(parse_json_file(path));
    if (!array.is_array()) return mistake(path + ": expected an array of events at line 1");
    for (size_t i = 0; i < array.size(); ++i) {
      entries.push_back(TRY(read_entry(array[i], fmt::format("{}: entry {}", path, i + 1))));
    }
  }
  return entries;
}

// ArchStdEvent names an entry of the files beside the mapfile.
Status expand_standard_events(const std::string& folder, std::vector<JsonEntry>& entries) {
  std::map<std::string, JsonEntry> standard;
  for (JsonEntry& entry : TRY(read_entries(folder))) standard[entry.name()] = entry;
  for (JsonEntry& entry : entries) {
    const std::string name = entry.text("ArchStdEvent");
    if (name.empty()) continue;
    const auto found = standard.find(lower_case(name));
    if (found == standard.end()) {
      return mistake(fmt::format("{}: no file in {} defines the ArchStdEvent '{}'", entry.place,
                                 folder, name));
    }
    entry.values.erase("EventCode");
    entry.values.insert(found->second.values.begin(), found->second.values.end());
  }
  return {};
}

// Like perf, give these the code of a general counter, which every model and hypervisor accepts.
std::string_view architectural_terms(std::string_view name) {
  if (name == "inst_retired.any" || name == "inst_retired.any_p") return "event=0xc0";
  if (name == "cpu_clk_unhalted.thread" || name == "cpu_clk_unhalted.core") return "event=0x3c";
  if (name == "cpu_clk_unhalted.thread_any") return "event=0x3c,any=0x1";
  return name == "cpu_clk_unhalted.ref" ? "event=0x0,umask=0x3" : "";
}

Result<std::string_view> extra_register_term(const JsonEntry& entry, uint64_t index) {
  if (index == 0x3f6) return "ldlat";
  if (index == 0x3f7) return "frontend";
  if (index == 0x1a6 || index == 0x1a7 || (index >= 0x3e0 && index <= 0x3e3)) return "offcore_rsp";
  return mistake(fmt::format("{}: unknown MSRIndex {:#x}", entry.place, index));
}

Result<std::string> entry_terms(const JsonEntry& entry) {
  if (const auto terms = architectural_terms(entry.name()); !terms.empty()) {
    return fmt::format("{},period=2000003", terms);
  }
  std::string terms = entry.values.contains("ConfigCode")
                          ? fmt::format("config={:#x}", TRY(entry.number("ConfigCode")))
                          : fmt::format("event={:#x}", TRY(entry.number("EventCode")));
  const auto add = [&](std::string_view term, uint64_t value) {
    if (value != 0) terms += fmt::format(",{}={:#x}", term, value);
  };
  add("umask", TRY(entry.number("UMask")) | TRY(entry.number("UMaskExt")) << 8);
  add("cmask", TRY(entry.number("CounterMask")));
  add("edge", TRY(entry.number("EdgeDetect")));
  add("inv", TRY(entry.number("Invert")));
  add("any", TRY(entry.number("AnyThread")));
  if (const uint64_t index = TRY(entry.number("MSRIndex")); index != 0) {
    const std::string_view term = TRY(extra_register_term(entry, index));
    terms += fmt::format(",{}={:#x}", term, TRY(entry.number("MSRValue")));
  }
  if (const uint64_t period = TRY(entry.number("SampleAfterValue")); period != 0) {
    terms += fmt::format(",period={}", period);
  }
  return terms;
}

Result<std::string> entry_flags(const JsonEntry& entry) {
  std::vector<std::string_view> flags;
  if (TRY(entry.number("PEBS")) == 2) flags.emplace_back("precise");
  if (TRY(entry.number("Data_LA")) != 0) flags.emplace_back("address");
  if (TRY(entry.number("Deprecated")) != 0) flags.emplace_back("deprecated");
  return flags.empty() ? "-" : fmt::format("{}", fmt::join(flags, ","));
}

std::string entry_pmu(const JsonEntry& entry) {
  if (!entry.values.contains("EventName")) return "metric";
  const std::string unit = lower_case(entry.text("Unit"));
  if (unit.empty() || unit == "cpu") return "cpu";
  return unit.starts_with("cpu_") ? unit : "uncore";
}

// What follows the name and the PMU on an event's line.
Result<std::string> event_cells(const JsonEntry& entry, Descriptions descriptions) {
  std::string cells = '\t' + TRY(entry_terms(entry));
  cells += '\t' + TRY(entry_flags(entry));
  if (descriptions == Descriptions::kDrop) return cells;
  const std::string brief = entry.text("BriefDescription");
  const std::string description = brief.empty() ? entry.text("PublicDescription") : brief;
  return description.empty() ? cells : cells + '\t' + description;
}

std::string metric_line(const JsonEntry& entry) {
  const std::string unit = lower_case(entry.text("Unit"));
  std::array cells = {entry.name(),
                      std::string("metric"),
                      entry.text("MetricExpr"),
                      entry.text("ScaleUnit"),
                      entry.text("BriefDescription"),
                      entry.text("MetricGroup"),
                      unit.starts_with("cpu_") ? unit : ""};
  std::ranges::replace(cells, "", "-");
  return fmt::to_string(fmt::join(cells, "\t"));
}

}  // namespace

Result<std::string> find_perf_folder(const std::string& tree, Arch arch) {
  const auto has_mapfile = [](const std::string& folder) {
    return access((folder + "/mapfile.csv").c_str(), F_OK) == 0;
  };
  for (const char* middle : {"/tools/perf/pmu-events/arch/", "/perf/pmu-events/arch/",
                             "/pmu-events/arch/", "/arch/", "/"}) {
    std::string folder = tree + middle + arch_folder(arch);
    if (has_mapfile(folder)) return folder;
  }
  if (has_mapfile(tree)) return tree;
  return mistake(fmt::format("{} holds no {}/mapfile.csv", tree, arch_folder(arch)),
                 "give a kernel tree, or its tools/perf/pmu-events/arch");
}

Result<std::string> convert_perf_table(const std::string& folder, const std::string& table,
                                       Descriptions descriptions) {
  std::vector<JsonEntry> entries = TRY(read_entries(folder + '/' + table));
  if (entries.empty()) {
    return mistake(fmt::format("{}/{} has no events, but mapfile.csv names it", folder, table));
  }
  TRY(expand_standard_events(folder, entries));
  std::map<std::string, std::string> lines;
  for (const JsonEntry& entry : entries) {
    const std::string name = entry.name();
    if (name.empty() && entry.values.contains("EventCode")) {
      return mistake(entry.place + ": the event has no EventName");
    }
    const std::string pmu = entry_pmu(entry);
    const bool is_core = pmu.starts_with("cpu");
    if (!name.empty() && pmu == "metric" && descriptions == Descriptions::kKeep) {
      lines.try_emplace(metric_line(entry));
      continue;
    }
    // Formulas write it as EVENT:R.
    if (descriptions == Descriptions::kKeep && entry.values.contains("RetirementLatencyMean"))
      lines.try_emplace(fmt::format("{}:R\tmetric\t{}", name, entry.text("RetirementLatencyMean")));
    // Other names are kept only to say why they cannot be sampled; these prefixes say it already.
    if (name.empty() || (!is_core && (name.starts_with("unc_") || name.starts_with("tma_")))) {
      continue;
    }
    lines.try_emplace(fmt::format("{}\t{}", name, pmu),
                      is_core ? TRY(event_cells(entry, descriptions)) : "");
  }
  std::string text;
  for (const auto& [key, cells] : lines) text += key + cells + '\n';
  return text;
}

}  // namespace bpfsamp::events
