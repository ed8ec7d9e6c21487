#include <cmath>
#include <random>

#include "export/prometheus.h"
#include "fixture.h"
#include "profile/builder.h"

namespace bpfsamp::test {
namespace {

// Each row has `name` as the value of every key.
profile::Profile window_of(const std::vector<std::string>& keys,
                           const std::map<std::string, uint64_t>& samples_by_name) {
  profile::Builder builder;
  builder.add_event({.name = "cycles:pp", .keys = keys});
  for (const auto& [name, samples] : samples_by_name) {
    builder.add_row(0, {std::vector(keys.size(), builder.intern(name)), {}, samples, samples * 10});
  }
  return std::move(builder).finish();
}

Metrics page_of(const exporting::SeriesTable& table) {
  exporting::MetricsPage page;
  table.write(page);
  return Metrics(page.text());
}

TEST(Series, AnyKeysAndValuesMakeAValidPage) {
  REQUIRE_PROGRAM("promtool");
  const std::vector<std::string> keys = {"mem.level", "mem . level", "popcount(k1)", "event",
                                         "1 + PID",   "()",          "stack"};
  std::mt19937 random(7);
  std::map<std::string, uint64_t> rows;
  for (int i = 0; i < 300; ++i) {
    std::string name(1 + random() % 6, 0);
    for (char& byte : name)
      byte = random() % 2 == 0 ? "\"\\\n\r{},="[random() % 8] : 1 + random() % 255;
    rows[name] = 1;
  }
  exporting::SeriesTable table("q", keys, 5000);
  table.add(window_of(keys, rows), 1);
  const Metrics page = page_of(table);
  EXPECT_EQ(lint_metrics(page.text), "");
  EXPECT_EQ(page.sum(kSamples, {{"event", "cycles:pp"}, {"query", "q"}}), rows.size());
  std::string names;
  const std::vector<Metrics::Sample> series = page.all(kSamples);
  for (const auto& [name, value] : series.front().labels) names += name + ' ';
  EXPECT_EQ(names, "event event_2 key key1_pid mem_level mem_level_2 popcount_k1 query ");
}

TEST(Series, UnderChurnAndACapNothingIsLostAndNothingDecreases) {
  std::mt19937 random(3);
  exporting::SeriesTable table("", {"comm"}, 10);
  std::map<std::string, double> before;
  for (uint64_t time = 5; time < 300; ++time) {
    std::map<std::string, uint64_t> rows;
    for (int i = 0; i < 6; ++i) rows[std::to_string(time / 4 + random() % 20)] = 1 + random() % 9;
    table.add(window_of({"comm"}, rows), time);
    table.drop_idle_since(time - 5);
    ASSERT_LE(table.size(), 10);
    std::map<std::string, double> now;
    double unexplained = 0;
    for (const auto& [name, samples] : rows) unexplained += samples;
    for (const Metrics::Sample& series : page_of(table).all(kSamples)) {
      const std::string& name = series.labels.at("comm");
      ASSERT_GE(now[name] = series.value, before[name]) << name;
      unexplained -= series.value - before[name];
    }
    ASSERT_EQ(unexplained, 0);
    before = now;
  }
  EXPECT_GT(before["[other]"], 0);
  table.drop_idle_since(1000);
  EXPECT_TRUE(page_of(table).all(kSamples).empty());
}

TEST(Series, HistogramBucketsCountExactlyTheValuesUpToTheirBound) {
  for (const bool is_float : {false, true}) {
    std::mt19937 random(5);
    profile::Profile window = window_of({"comm"}, {{"a", 1}, {"b", 1}});
    window.events[0].hist = "x";
    window.events[0].hist_is_float = is_float;
    std::vector<double> values;
    for (int id = 0; id < 200; ++id) {
      const double value =
          std::ldexp(static_cast<int>(random() % 41) - 10, random() % 30) / (is_float ? 1024 : 1);
      window.events[0].rows[id % 2].hist.add({id, 1, value, value}, value);
      values.push_back(value);
    }
    const Metrics page(
        formats::collect([&](formats::Sink& sink) { exporting::write_prometheus(window, sink); }));
    const auto buckets = page.all("bpfsamp_hist_bucket", {{"comm", "a"}, {"hist", "x"}});
    ASSERT_GT(buckets.size(), 30);
    for (const Metrics::Sample& bucket : buckets) {
      const std::string& bound = bucket.labels.at("le");
      EXPECT_EQ(
          page.sum("bpfsamp_hist_bucket", {{"le", bound}}),
          std::ranges::count_if(values, [&](double value) { return value <= std::stod(bound); }))
          << bound;
    }
    EXPECT_EQ(page.sum("bpfsamp_hist_count"), 200);
  }
}

}  // namespace
}  // namespace bpfsamp::test
