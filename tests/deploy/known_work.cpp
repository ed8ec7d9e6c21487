#include "deploy/known_work.h"

#include <thread>

#include <gmock/gmock.h>

#include "support/paths.h"
#include "support/process.h"

namespace bpfsamp::test {
namespace {

double sum_of(const Metrics& page, const std::string& query, Labels labels,
              const std::string& metric = "bpfsamp_samples_total") {
  labels["query"] = query;
  return page.sum(metric, labels);
}

void expect_events(const Metrics& page) {
  const Labels work = {{"comm", "known_work"}};
  EXPECT_EQ(sum_of(page, "tracepoint", work), 100);
  EXPECT_EQ(sum_of(page, "uprobe", {{"arg0", "0x2a"}}), 100);
  EXPECT_EQ(sum_of(page, "usdt", {{"arg0", "42"}}), 100);
  EXPECT_EQ(sum_of(page, "calls", {{"syscall", "getppid"}}), 100);
  EXPECT_EQ(sum_of(page, "counts", work, "bpfsamp_count_total"), 100);
  // It sleeps for half a second, and runs for as long.
  for (const char* query : {"off", "wall"}) {
    EXPECT_GT(sum_of(page, query, {{"state", "sleep"}}, "bpfsamp_events_total"), 0.4e9) << query;
  }
  EXPECT_GT(sum_of(page, "wall", {{"state", "running"}}), 0);
  EXPECT_EQ(page.all("bpfsamp_query_up", {{"query", "cycles"}}).at(0).value, 0);
}

void expect_names(const Metrics& page) {
  for (const char* program : {"known_work", "known_stripped", "known_short"}) {
    EXPECT_EQ(touched_pages(page, {{"comm", program}, {"container", "[none]"}}), 20) << program;
  }
  EXPECT_EQ(sum_of(page, "faults", {{"sym", "generated_touch"}}), 20);
  EXPECT_EQ(sum_of(page, "faults", {{"dso", "[kernel]"}}), 20);
  EXPECT_EQ(sum_of(page, "faults", {{"sym", "[kernel]"}}), 0);
  EXPECT_GT(sum_of(page, "clock", {{"sym", "spin_in_c"}}), 0);
}

}  // namespace

std::string known_work_folder() { return build_path("tests/deploy/known_work"); }

// A scrape waits five seconds for names and then goes without the newest samples. An emulated CPU
// can take longer, so only a quicker answer is known to be whole.
Metrics whole_metrics(const std::function<std::string()>& fetch) {
  std::string page;
  const auto is_quick = [&] {
    const auto start = std::chrono::steady_clock::now();
    page = fetch();
    return std::chrono::steady_clock::now() - start < std::chrono::seconds(5);
  };
  EXPECT_TRUE(eventually(is_quick, std::chrono::minutes(5)));
  return Metrics(page);
}

double touched_pages(const Metrics& page, Labels labels) {
  labels["sym"] = "touch";
  return sum_of(page, "faults", std::move(labels));
}

void expect_kept_work(const std::string& html) {
  for (const char* text : {"spin_in_c", "spin_in_python"})
    EXPECT_TRUE(html.find(text) != std::string::npos) << text;
}

void expect_known_work(const std::function<std::string(const std::string&)>& shell,
                       const std::function<Metrics()>& scrape) {
  shell("/opt/known_work/run.sh");
  // The program for script frames is loaded when the first runtime is met.
  Metrics page("");
  EXPECT_TRUE(eventually(
      [&] {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        page = scrape();
        return sum_of(page, "clock", {{"sym", "spin_in_python"}}) > 0;
      },
      kPatience));
  shell("/opt/known_work/run.sh end");
  expect_events(page);
  expect_names(page);
  EXPECT_FALSE(testing::Test::HasFailure()) << page.text;
}

}  // namespace bpfsamp::test
