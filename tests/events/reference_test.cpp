// Compares with what perf and libpfm4 encode, where their results are at hand.

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"
#include "events/tables.h"
#include "fixtures.h"

namespace bpfsamp::events {
namespace {

using ReferenceRow = std::map<std::string, std::string>;

class Reference : public ::testing::Test {
 protected:
  void SetUp() override {
    if (folder_.empty()) GTEST_SKIP() << "no reference encodings";
  }

  [[nodiscard]] std::vector<ReferenceRow> rows(const std::string& file) const {
    const std::string text = test::must(read_file(folder_ + '/' + file));
    const std::vector<std::string_view> lines = split(text, '\n');
    const std::vector<std::string_view> header = split(lines.at(0), '\t');
    std::vector<ReferenceRow> parsed(lines.size() - 1);
    for (size_t line = 1; line < lines.size(); ++line) {
      const std::vector<std::string_view> cells = split(lines[line], '\t');
      for (size_t i = 0; i < header.size(); ++i) parsed[line - 1].emplace(header[i], cells.at(i));
    }
    return parsed;
  }

  [[nodiscard]] std::vector<ReferenceRow> corrected_rows(const std::string& file) const {
    std::vector<ReferenceRow> expected = rows(file);
    if (file != "x86-pantherlake.tsv") return expected;
    int corrected = 0;
    for (ReferenceRow& difference : rows("intel-vendor-differences.tsv")) {
      if (difference["model"] != "pantherlake" || difference["counter"] != "general") continue;
      for (ReferenceRow& row : expected) {
        if (row["spec"] != difference["spec"]) continue;
        row["config"] = difference["vendor_config"];
        ++corrected;
      }
    }
    EXPECT_EQ(corrected, 7);
    return expected;
  }

  const std::string folder_ = test::shared_path("reference/encodings");
};

std::string encoding_text(const perf_event_attr& attr) {
  return fmt::format("{} {:#x} {:#x} {:#x}", attr.type, attr.config, attr.config1, attr.config2);
}

std::string encoding_text(ReferenceRow& row) {
  return fmt::format("{} {} {} {}", row["type"], row["config"], row["config1"], row["config2"]);
}

void expect_rows(std::vector<ReferenceRow> rows, const std::string& sysfs) {
  std::vector<std::string> specs;
  for (ReferenceRow& row : rows) specs.push_back(row["spec"]);
  const auto events = test::must(resolve(specs, {rows.at(0)["cpuid"], sysfs}));
  ASSERT_EQ(events.size(), rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    ASSERT_EQ(events[i].counters.size(), 1) << specs[i];
    const Counter& counter = events[i].counters[0];
    EXPECT_EQ(encoding_text(counter.attr), encoding_text(rows[i])) << specs[i];
    EXPECT_EQ(std::to_string(counter.default_period), rows[i]["period"]) << specs[i];
    if (rows[i]["pebs"] == "2") {
      EXPECT_GT(counter.attr.precise_ip, 0) << specs[i];
    }
  }
}

TEST_F(Reference, EveryTableRowMatchesWithSysfsAndWithTheUsualLayout) {
  size_t compared = 0;
  for (const std::string& file : list_directory(folder_)) {
    if (!file.starts_with("x86-") && !file.starts_with("arm64-") && !file.starts_with("powerpc-")) {
      continue;
    }
    SCOPED_TRACE(file);
    const size_t start = file.find('-') + 1;
    std::vector<ReferenceRow> expected = corrected_rows(file);
    expect_rows(expected, folder_ + "/sysfs/" + file.substr(start, file.rfind('.') - start));
    if (file.starts_with("arm64-")) {  // The PMU's name comes from the firmware.
      for (ReferenceRow& row : expected) row["spec"] = split(row["spec"], '/').at(1);
    }
    expect_rows(expected, "");
    compared += expected.size();
  }
  EXPECT_GE(compared, 4584);
}

TEST_F(Reference, EveryCpuGetsPerfsTable) {
  Tables tables("");
  for (ReferenceRow& row : rows("cpuid-to-table.tsv")) {
    const EventTable* table = test::must(tables.for_cpu(test::must(parse_cpuid(row["cpuid"]))));
    EXPECT_EQ(table->name.empty() ? "-" : table->name, row["table"]) << row["cpuid"];
  }
}

TEST_F(Reference, EveryLibpfmRowMatches) {
  for (const char* file : {"libpfm4-amd64_fam16h.tsv", "libpfm4-amd64_fam16h-modifiers.tsv"}) {
    for (ReferenceRow& row : rows(file)) {
      SCOPED_TRACE(row["spec"]);
      if (row["status"] != "ok") {
        const bool unknown = row["status"] == "event not found";
        EXPECT_THAT(refusal(row["spec"], {kJaguar}),
                    HasSubstr(unknown ? "unknown" : row["status"]));
        continue;
      }
      const perf_event_attr attr = counter_of(row["spec"], {kJaguar}).attr;
      EXPECT_EQ(encoding_text(attr), encoding_text(row));
      EXPECT_EQ(attr.exclude_user != 0, row["exclude_user"] == "1");
      EXPECT_EQ(attr.exclude_kernel != 0, row["exclude_kernel"] == "1");
    }
  }
}

}  // namespace
}  // namespace bpfsamp::events
