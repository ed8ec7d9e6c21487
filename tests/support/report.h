#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/process.h"

// A JSON result, read as a user's script would read it: without the product's own reader.
namespace bpfsamp::test {

using Tally = std::map<std::string, uint64_t>;

struct ReportRow {
  std::map<std::string, std::string> key;  // A stack is joined with semicolons here.
  std::vector<std::string> stack;
  uint64_t samples = 0;
  uint64_t total = 0;
  std::map<std::string, long double> hist;  // count, sum, min, max, p50 ...
};

struct ReportEvent {
  std::string name;
  uint64_t seen = 0;
  uint64_t filtered = 0;
  uint64_t counted = 0;
  uint64_t lost = 0;
  Tally details;
  std::vector<ReportRow> rows;
  std::string text;  // The event's JSON without its rows, for notes and reasons.

  // Samples by the value of one key.
  [[nodiscard]] Tally by(const std::string& key) const;
  [[nodiscard]] Tally totals_by(const std::string& key) const;
  [[nodiscard]] uint64_t total() const;
  // Samples whose stack, joined with semicolons, matches a glob.
  [[nodiscard]] uint64_t with_stack(const std::string& glob) const;
};

// Throws unless seen = filtered + counted + lost, and the rows add up to counted.
[[nodiscard]] std::vector<ReportEvent> parse_report(const std::string& json);
// By metric and by the value of `key`; under "" for all rows together. NaN where there is no value.
using MetricValues = std::map<std::string, std::map<std::string, double>>;
[[nodiscard]] MetricValues parse_metrics(const std::string& json, const std::string& key = {});
// Runs `bpfsamp run ARGUMENTS`, and throws unless it succeeds.
[[nodiscard]] std::vector<ReportEvent> sample_events(const Arguments& arguments);
[[nodiscard]] ReportEvent sample(const Arguments& arguments);

[[nodiscard]] bool can_sample();

}  // namespace bpfsamp::test

#define SKIP_UNLESS_SAMPLING() \
  if (!::bpfsamp::test::can_sample()) GTEST_SKIP() << "needs root and a kernel with BTF"
