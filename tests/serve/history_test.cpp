#include "serve/history.h"

#include <gmock/gmock.h>

#include "support/results.h"

namespace bpfsamp::test {
namespace {

constexpr uint64_t kQuarterMinuteNs = 15'000'000'000;

// One sample, whose function is named after the minute.
profile::Profile quarter_minute(uint64_t number) {
  profile::Builder builder;
  builder.add_event(
      {.name = "cycles", .keys = {"container", "stack"}, .samples = {.seen = 1, .counted = 1}});
  const profile::Frame frame{builder.intern(std::to_string(number / 4))};
  builder.add_row(0, {{builder.intern("web"), 0}, {builder.intern(frame)}, 1, 100});
  profile::Profile window = std::move(builder).finish();
  window.start_unix_ns = (number + 1) * kQuarterMinuteNs;
  window.duration_ns = kQuarterMinuteNs;
  return window;
}

std::map<std::string, uint64_t> totals_by_function(const profile::Profile& profile) {
  std::map<std::string, uint64_t> totals;
  for (const profile::Row& row : profile.events.at(0).rows) {
    EXPECT_EQ(profile.strings[row.key[0]], "web");
    totals[profile.strings[profile.frames[row.stack.at(0)].function]] += row.total;
  }
  return totals;
}

TEST(History, KeepsFiveWholeMinutesAndTheCurrentOne) {
  using Totals = std::map<std::string, uint64_t>;
  serve::History history(100);
  for (int number = 0; number < 8 * 4 + 1; ++number) history.add(quarter_minute(number));
  EXPECT_EQ(totals_by_function(must(history.recent(0))),
            (Totals{{"3", 400}, {"4", 400}, {"5", 400}, {"6", 400}, {"7", 400}, {"8", 100}}));
  EXPECT_EQ(must(history.recent(0)).duration_ns, 21 * kQuarterMinuteNs);
  EXPECT_EQ(totals_by_function(must(history.recent(2 * kQuarterMinuteNs))),
            (Totals{{"7", 400}, {"8", 100}}));
}

TEST(History, KeepsTheDeepestStackThatSamplingCanGive) {
  constexpr size_t kFrames =
      size_t{1024 + 128} * 129;  // User and kernel, each with all its inlined calls.
  profile::Profile window = quarter_minute(0);
  window.events[0].rows[0].stack.resize(kFrames);
  window.duration_ns = 4 * kQuarterMinuteNs;
  serve::History history(100);
  history.add(window);
  EXPECT_EQ(must(history.recent(0)).events.at(0).rows.at(0).stack.size(), kFrames);
}

}  // namespace
}  // namespace bpfsamp::test
