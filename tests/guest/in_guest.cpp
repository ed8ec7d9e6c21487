#include "guest/in_guest.h"

#include <memory>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "support/paths.h"
#include "support/results.h"

namespace bpfsamp::test {
namespace {

std::unique_ptr<Guest> boot(const std::string& kernel) {
  // Three CPUs, so that one in the middle can go offline.
  GuestOptions options = {.kernel = kernel,
                          .files = {build_path("tests/guest/workload"), mitos_script_path()},
                          .more = {"--cpus", "3"}};
  if (has_program("perf")) options.files.emplace_back(trim(shell("command -v perf").out));
  return std::make_unique<Guest>(options);
}

std::string recording(const std::string& name) {
  const std::string path = shared_path("reference/pebs/" + name);
  return path.empty() ? "" : must(read_file(path));
}

}  // namespace

std::string skylake_records() {
  const std::string listing = recording("pebs-load-latency.script.txt");
  std::string records;
  for (const std::string_view line : split(listing, '\n')) {
    if (line.starts_with('#')) continue;
    const std::vector<std::string_view> words = split(line, ' ');
    records += fmt::format("addr=0x{} data_src=0x{} latency={} ip=0x{}\n", words[3], words[4],
                           words[words.size() - 2], words.back());
  }
  return records;
}

std::string mitos_records() {
  const std::string table = recording("pebs-mitos-samples.csv");
  std::string records;
  for (const std::string_view line : split(table, '\n')) {
    if (line.starts_with("source,")) continue;
    const std::vector<std::string_view> cells = split(line, ',');
    const auto from_end = [&cells](size_t n) { return cells[cells.size() - n]; };
    records += fmt::format("ip={} addr={} latency={}\n", from_end(14), from_end(4), from_end(2));
  }
  return records;
}

std::string mitos_script_path() {
  static const TempDir folder;
  static const std::string path = folder.write("mitos", mitos_records());
  return path;
}

Tally GuestResult::by(const Arguments& keys, const std::string& figure) const {
  Tally tally;
  for (const ReportRow& row : rows) {
    std::vector<std::string> values;
    for (const std::string& key : keys) values.push_back(row.key.at(key));
    tally[fmt::to_string(fmt::join(values, " "))] +=
        figure == "samples" ? row.samples
        : figure == "total" ? row.total
                            : static_cast<uint64_t>(row.hist.at(figure));
  }
  return tally;
}

void InGuest::SetUp() {
  static std::map<std::string, std::unique_ptr<Guest>> guests;
  std::unique_ptr<Guest>& shared = guests[GetParam()];
  if (!shared) shared = boot(GetParam());
  if (!shared->unavailable().empty()) GTEST_SKIP() << shared->unavailable();
  guest_ = shared.get();
}

void InGuest::TearDown() {
  if (guest_ == nullptr) return;
  EXPECT_THAT(sh(undo_ + "dmesg -c"), testing::Not(testing::ContainsRegex("WARNING:|BUG:")));
}

std::string InGuest::sh(const std::string& script) {
  const Outcome outcome = guest_->shell("set -e\n" + script);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{}\nexited with {}:\n{}", script, outcome.status, outcome.err));
  }
  return outcome.out;
}

void InGuest::change(const std::string& script, const std::string& undo) {
  undo_ = undo + '\n' + undo_;
  sh(script);
}

GuestResult InGuest::sample(const std::string& arguments) {
  const Outcome outcome = guest_->shell("bpfsamp run --format json " + arguments);
  if (outcome.status != 0) throw std::runtime_error(arguments + " failed:\n" + outcome.err);
  const std::vector<ReportEvent> events = parse_report(outcome.out);
  return {events.at(0), events, outcome.out, outcome.err};
}

std::string InGuest::refusal(const std::string& options) {
  const Outcome outcome = guest_->shell("bpfsamp run " + options + " -- echo ran");
  EXPECT_EQ(outcome.status, 2) << options;
  EXPECT_EQ(outcome.out, "") << options;
  return outcome.err;
}

void InGuest::script(const std::string& model, const std::string& records) {
  change("pmu " + model, "pmu none");
  guest_->write("script", records);
}

INSTANTIATE_TEST_SUITE_P(Linux, InGuest, testing::ValuesIn(kGuestKernels), [](const auto& info) {
  std::string name = info.param;
  std::ranges::replace(name, '.', '_');
  return name;
});

}  // namespace bpfsamp::test
