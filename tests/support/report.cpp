#include "support/report.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/text.h"
#include "support/paths.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

ReportRow parse_row(const nlohmann::json& json) {
  ReportRow row{.samples = json.at("samples"), .total = json.at("total")};
  for (const auto& [name, value] : json.at("key").items()) {
    if (value.is_array()) row.stack = value.get<std::vector<std::string>>();
    row.key[name] =
        value.is_array() ? fmt::format("{}", fmt::join(row.stack, ";")) : value.get<std::string>();
  }
  if (!json.contains("hist")) return row;
  for (const auto& [name, value] : json["hist"].items()) {
    if (value.is_number()) row.hist[name] = std::stold(value.dump());
    if (value.is_string()) row.hist[name] = std::stold(value.get<std::string>());
  }
  return row;
}

}  // namespace

Tally ReportEvent::by(const std::string& key) const {
  Tally tally;
  for (const ReportRow& row : rows) tally[row.key.at(key)] += row.samples;
  return tally;
}

Tally ReportEvent::totals_by(const std::string& key) const {
  Tally tally;
  for (const ReportRow& row : rows) tally[row.key.at(key)] += row.total;
  return tally;
}

uint64_t ReportEvent::total() const {
  uint64_t sum = 0;
  for (const ReportRow& row : rows) sum += row.total;
  return sum;
}

uint64_t ReportEvent::with_stack(const std::string& glob) const {
  uint64_t samples = 0;
  for (const ReportRow& row : rows) {
    if (glob_matches(glob, row.key.at("stack"))) samples += row.samples;
  }
  return samples;
}

std::vector<ReportEvent> parse_report(const std::string& json) {
  std::vector<ReportEvent> events;
  nlohmann::json parsed = nlohmann::json::parse(json);
  for (nlohmann::json& each : parsed.at("events")) {
    const nlohmann::json& samples = each.at("samples");
    ReportEvent event{each.at("name"),       samples.at("seen"), samples.at("filtered"),
                      samples.at("counted"), samples.at("lost"), samples.value("details", Tally{})};
    uint64_t in_rows = 0;
    for (const nlohmann::json& row : each.at("rows")) {
      in_rows += event.rows.emplace_back(parse_row(row)).samples;
    }
    each.erase("rows");
    event.text = each.dump();
    if (event.seen != event.filtered + event.counted + event.lost || in_rows != event.counted ||
        event.text.find("unexplained") != std::string::npos) {
      throw std::runtime_error(
          fmt::format("{} samples in rows do not fit {}", in_rows, event.text));
    }
    events.push_back(std::move(event));
  }
  return events;
}

MetricValues parse_metrics(const std::string& json, const std::string& key) {
  const auto value_of = [](const nlohmann::json& object) {
    return object.at("value").is_null() ? NAN : object.at("value").get<double>();
  };
  MetricValues all;
  const nlohmann::json parsed = nlohmann::json::parse(json);
  for (const nlohmann::json& metric : parsed.at("metrics")) {
    auto& values = all[metric.at("name")] = {{"", value_of(metric)}};
    for (const nlohmann::json& row : metric.at("rows")) {
      if (!key.empty()) values[row.at("key").at(key)] = value_of(row);
    }
  }
  return all;
}

std::vector<ReportEvent> sample_events(const Arguments& arguments) {
  const TempDir folder;
  Arguments call{"run", "-o", folder / "result.json"};
  call.insert(call.end(), arguments.begin(), arguments.end());
  const Outcome outcome = run_bpfsamp(call);
  if (outcome.status != 0) {
    throw std::runtime_error(fmt::format("exit status {}: {}", outcome.status, outcome.err));
  }
  return parse_report(must(read_file(folder / "result.json", 1024 * kMiB)));
}

ReportEvent sample(const Arguments& arguments) { return sample_events(arguments).at(0); }

bool can_sample() { return geteuid() == 0 && access("/sys/kernel/btf/vmlinux", R_OK) == 0; }

}  // namespace bpfsamp::test
