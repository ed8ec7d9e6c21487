#include "top/view.h"

#include <random>

#include <gmock/gmock.h>

#include "support/profiles.h"

namespace bpfsamp::top {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class LiveView : public testing::Test {
 protected:
  void add(const std::vector<test::KnownRow>& rows) {
    add_window(test::known_profile({"comm", "stack"}, rows));
  }
  void add_window(profile::Profile window) {
    sums_.add(std::move(window));
    view_.update();
  }
  // The selected line ends in " <".
  std::string screen_after(std::initializer_list<Key> keys = {}, Size size = {}) {
    for (const Key key : keys) view_.press(key);
    std::string text;
    for (const Line& line : view_.draw(size)) {
      text += line.text + (line.style == Line::Style::kSelected ? " <\n" : "\n");
    }
    return text;
  }

  WindowSums sums_{1000};
  View view_{sums_};
};

TEST(LiveMetrics, AreColumnsOfTheKeys) {
  WindowSums sums(1000, *metrics::Selection::of({"ipc"}, {.cpuid = "GenuineIntel-6-8F-8"}, false));
  for (const auto& [event, samples] :
       {std::pair{"cycles", uint64_t{400}}, {"instructions", 1000}}) {
    profile::Profile window =
        test::known_profile({"sym"}, {{{"hot"}, "", samples}, {{"rare"}, "", 1}});
    window.events[0].name = event;
    sums.add(std::move(window));
  }
  View view(sums);
  view.update();
  std::string text;
  for (const Line& line : view.draw({})) text += line.text + '\n';
  EXPECT_THAT(text, ContainsRegex("Overall: ipc 2.50\n.* 2.50 +hot\n.* too few +rare\n"));
}

TEST_F(LiveView, SortsAndStepsIntoCallersAndBack) {
  add({{{"x"}, "main;a;leaf", 6}, {{"y"}, "main;b;leaf", 3}, {{"y"}, "main;b", 1}});
  const std::string first = screen_after();
  EXPECT_THAT(first, ContainsRegex("90.0% +90.0% +9 +app +leaf <\n +10.0% +40.0% +1 +app +b\n"));
  EXPECT_THAT(screen_after({Key::kStepIn}),
              ContainsRegex("Callers of leaf.*60.0% +6 +app +a <\n.*30.0% +3 +app +b\n"));
  EXPECT_THAT(screen_after({Key::kDown, Key::kStepIn}),
              ContainsRegex("Callers of leaf ← b.*30.0% +3 +app +main <"));
  EXPECT_EQ(screen_after({Key::kStepOut, Key::kStepOut, Key::kStepOut}), first);
  EXPECT_THAT(screen_after({Key::kSort}), ContainsRegex("by total.*100.0% +0 +app +main <"));
  EXPECT_THAT(screen_after({Key::kSort}),
              ContainsRegex("by name.* app +a <\n.* b\n.* leaf\n.* main\n"));
}

TEST_F(LiveView, NarrowsToAKeyOrShowsItsHistogram) {
  add({{{"x"}, "main;only_x", 6}, {{"y"}, "main;only_y", 3}});
  const std::string functions = screen_after({Key::kOtherList, Key::kDown, Key::kStepIn});
  EXPECT_THAT(functions, ContainsRegex("Functions in y.*only_y"));
  EXPECT_THAT(functions, Not(HasSubstr("only_x")));

  add_window(test::known_profile({"sym"}, {{{"load"}, "", 2, {5, 7}}}, "mem-loads"));
  EXPECT_THAT(screen_after({Key::kNextEvent, Key::kStepIn}),
              ContainsRegex("event 2 of 2.*latency in load\ncount 2  sum 12"));
}

TEST_F(LiveView, KeepsTheCursorOnItsRowAsTheOrderChanges) {
  add({{{"x"}, "a", 3}, {{"x"}, "b", 2}, {{"x"}, "c", 1}});
  view_.press(Key::kDown);
  add({{{"x"}, "c", 9}});
  EXPECT_THAT(screen_after(), ContainsRegex(" app +c\n.* app +a\n.* app +b <"));
}

TEST_F(LiveView, ForgetsOldRowsButNotLosses) {
  profile::Profile lossy = test::known_profile({"comm", "stack"}, {{{"x"}, "early"}});
  lossy.events[0].samples.lost["ring_full"] = 4;
  add_window(lossy);
  EXPECT_THAT(screen_after({Key::kPause}), HasSubstr("4 ring full"));
  for (size_t i = 0; i < WindowSums::kRecentWindows; ++i) add({{{"x"}, "late"}});
  EXPECT_THAT(screen_after(), ContainsRegex("PAUSED.*early"));
  EXPECT_THAT(screen_after({Key::kPause}), Not(HasSubstr("early")));
  EXPECT_THAT(screen_after(), HasSubstr("4 samples lost since the start"));
  EXPECT_THAT(screen_after({Key::kSpan}), HasSubstr("early"));
}

TEST_F(LiveView, FitsEverySizeAfterAnyKeys) {
  std::mt19937 random(5);
  for (int step = 0; step < 1500; ++step) {
    if (step % 20 == 19) {
      std::vector<test::KnownRow> rows(step % 300 < 150 ? random() % 40 : 0);
      for (test::KnownRow& row : rows) {
        row = {{"漢\x1b" + std::to_string(random() % 9)},
               "main;\a" + std::to_string(random() % 50)};
        if (step % 40 == 19) row.values = {random() % 1000};
      }
      add_window(
          test::known_profile({"comm", "stack"}, rows, step % 40 == 19 ? "mem-loads" : "cycles"));
    }
    view_.press(static_cast<Key>(random() % (static_cast<int>(Key::kRedraw) + 1)));
    const Size size{1 + random() % 100, 1 + random() % 30};
    const Screen screen = view_.draw(size);
    ASSERT_EQ(screen.size(), size.height);
    for (const Line& line : screen) {
      ASSERT_LE(render::width_of(line.text), size.width);
      ASSERT_EQ(printable(line.text), line.text);
    }
  }
}

}  // namespace
}  // namespace bpfsamp::top
