#include "events/tables.h"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "events/embedded_files.h"
#include "events/perf_json/convert.h"

namespace bpfsamp::events {
namespace {

std::string_view embedded_text(std::string_view name) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.name == name) return file.content;
  }
  return {};
}

Result<std::string> match_mapfile(const CpuId& id, std::string_view text, const std::string& path) {
  return match_cpuid(id, TRY(parse_mapfile(text, path)));
}

void parse_table(std::string_view text, EventTable& table) {
  const std::vector<std::string_view> lines = split(text, '\n');
  table.events.reserve(lines.size());
  for (const std::string_view line : lines) {
    std::vector<std::string_view> cells = split(line, '\t');
    cells.resize(7);
    if (cells[1] == "metric" && !cells[2].empty()) {
      std::ranges::replace(cells, "-", "");
      table.metrics.push_back({cells[0], cells[2], cells[3], cells[4], cells[5], cells[6]});
      table.events.push_back({cells[0], cells[1]});
      continue;
    }
    const auto flagged = [&](const char* flag) { return cells[3].find(flag) != std::string::npos; };
    table.events.push_back({cells[0], cells[1], std::string(cells[2]), flagged("precise"),
                            flagged("address"), flagged("deprecated"), cells[4]});
  }
}

// A correction only fills a gap, so a table that its vendor has repaired wins.
void apply_corrections(EventTable& table) {
  for (const std::string_view line : split(embedded_text("corrections.tsv"), '\n')) {
    const std::vector<std::string_view> cells = split(line, '\t');
    if (cells.size() != 4 || cells[0] != table.name) continue;
    const std::string_view term = cells[3].substr(0, cells[3].find('=') + 1);
    for (TableEvent& event : table.events) {
      if (event.name == cells[1] && event.pmu == cells[2] &&
          event.terms.find(term) == std::string::npos) {
        event.terms += fmt::format(",{}", cells[3]);
      }
    }
  }
}

}  // namespace

std::vector<const TableEvent*> EventTable::named(std::string_view event) const {
  std::vector<const TableEvent*> found;
  for (const TableEvent& entry : std::ranges::equal_range(events, event, {}, &TableEvent::name)) {
    found.push_back(&entry);
  }
  return found;
}

const TableEvent* EventTable::find(std::string_view event, std::string_view core_pmu) const {
  const std::vector<const TableEvent*> entries = named(event);
  for (const TableEvent* entry : entries) {
    if (entry->is_on(core_pmu)) return entry;
  }
  return nullptr;
}

Result<const EventTable*> Tables::for_cpu(const CpuId& id) {
  const auto [slot, is_new] = by_cpuid_.try_emplace(id.text);
  if (is_new) {
    TRY(load(id, slot->second).map_error([&, slot = slot](Error error) {
      by_cpuid_.erase(slot);
      return error;
    }));
  }
  return &slot->second.table;
}

Status Tables::load(const CpuId& id, Loaded& loaded) const {
  EventTable& table = loaded.table;
  if (perf_tree_.empty()) {
    const std::string mapfile = arch_folder(id.arch) + "/mapfile.csv";
    table.name = TRY(match_mapfile(id, embedded_text(mapfile), mapfile));
    parse_table(embedded_text(fmt::format("{}/{}.tsv", arch_folder(id.arch), table.name)), table);
  } else {
    const std::string folder = TRY(find_perf_folder(perf_tree_, id.arch));
    const std::string mapfile = folder + "/mapfile.csv";
    table.name = TRY(match_mapfile(id, TRY(read_file(mapfile)), mapfile));
    if (table.name.empty()) return {};
    loaded.converted = TRY(convert_perf_table(folder, table.name, Descriptions::kKeep));
    parse_table(loaded.converted, table);
  }
  apply_corrections(table);
  return {};
}

std::map<std::string, std::string> tables_naming(std::string_view event) {
  const std::string line_start = fmt::format("\n{}\t", event);
  std::map<std::string, std::string> tables;
  for (auto [path, text] : embedded_files()) {
    if (!path.ends_with(".tsv") || path.find('/') == std::string_view::npos) continue;
    if (!text.starts_with(line_start.substr(1))) {
      const void* found = memmem(text.data(), text.size(), line_start.data(), line_start.size());
      if (found == nullptr) continue;
      text = {static_cast<const char*>(found) + 1, text.end()};
    }
    text.remove_prefix(event.size() + 1);
    path.remove_prefix(path.rfind('/') + 1);
    tables.emplace(path.substr(0, path.rfind('.')), text.substr(0, text.find_first_of("\t\n")));
  }
  return tables;
}

std::vector<TableMetric> built_in_metrics() {
  EventTable table;
  parse_table(embedded_text("metrics.tsv"), table);
  return std::move(table.metrics);
}

Result<std::string> libpfm_pmu_of(const CpuId& id) {
  if (id.arch != Arch::kX86) return "";
  return match_mapfile(id, embedded_text("libpfm.csv"), "libpfm.csv");
}

}  // namespace bpfsamp::events
