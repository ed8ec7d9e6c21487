#include <gmock/gmock.h>

#include "examples.h"
#include "render/html.h"
#include "support/paths.h"
#include "support/process.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::output {
namespace {

using testing::ElementsAre;

// Uses the page as a person would, and reads what they would see.
constexpr char kDriver[] = R"js(
  const say = (...parts) => document.body.append(element('output', {}, parts.join(' ')));
  const drawn = depth => (flame.levels[depth] ?? []).map(
      box => `${nameOfNode(box.node)}=${Math.round(100 * box.width / flame.width)}`).join(' ');
  const pointAt = (type, depth, share) => {
    const area = byId('flame').getBoundingClientRect();
    byId('flame').dispatchEvent(new MouseEvent(type,
        {clientX: area.left + share * area.width, clientY: area.top + (depth + 0.5) * ROW_HEIGHT}));
  };
  const colorAt = (depth, share) => {
    const canvas = byId('flame'), y = (depth * ROW_HEIGHT + 1) * devicePixelRatio;
    const [red, , blue] = canvas.getContext('2d').getImageData(share * canvas.width, y, 1, 1).data;
    return red > blue + 20 ? 'red' : blue > red + 20 ? 'blue' : 'grey';
  };
  const enter = (control, property, value, type) => {
    control[property] = value;
    control.dispatchEvent(new Event(type));
  };
  const rowOf = (id, row) => [...byId(id).querySelectorAll('tr')[row].cells].map(cell => cell.textContent).join('|');
)js";

class Page : public testing::Test {
 protected:
  void SetUp() override {
    if (!test::has_program("chromium")) GTEST_SKIP() << "needs chromium";
  }

  // What the script says, with <, > and & as entities.
  std::vector<std::string> drive(const std::string& html, const std::string& script,
                                 const std::string& address = "") {
    const std::string path =
        directory_.write("page.html", html + "<script>" + kDriver + "try {" + script +
                                          "} catch (e) { say(e.stack) }</script>");
    const test::Outcome outcome = test::run(
        {"env", "HOME=" + directory_.path(), "chromium", "--headless", "--no-sandbox",
         "--disable-gpu", "--disable-background-networking",
         "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1200,900",
         "--user-data-dir=" + directory_ / "browser", "--dump-dom", "file://" + path + address});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<std::string> said;
    for (size_t at = 0; (at = outcome.out.find("<output>", at)) != std::string::npos;) {
      at += std::string_view("<output>").size();
      said.push_back(outcome.out.substr(at, outcome.out.find("</output>", at) - at));
    }
    return said;
  }

  const test::TempDir directory_;
};

TEST_F(Page, MetricsAreColumnsOfTheKeys) {
  profile::Profile profile = test::known_profile({"sym"}, {{{"<b>"}, "", 3}, {{"rare"}, "", 1}});
  profile.metrics = {{.name = "ipc",
                      .keys = {"sym"},
                      .overall = {1.5},
                      .rows = {{{"<b>"}, {2.0}}, {{"rare"}, {.has_too_few_samples = true}}}}};
  EXPECT_THAT(
      drive(render::to_html(profile), "say(rowOf('rows', 1)); say(rowOf('rows', 2))"),
      ElementsAre(testing::EndsWith("|2.00|&lt;b&gt;"), testing::EndsWith("|too few|rare")));
}

TEST_F(Page, ZoomsSearchesInvertsFiltersAndSwitchesEvents) {
  EXPECT_THAT(
      drive(render::to_html(test::full_example()), R"js(
      say(drawn(1), '/', drawn(3), '/', drawn(4));
      say(rowOf('functions', 2));
      pointAt('mousemove', 3, 0.5);
      say([...byId('tip').children].map(line => line.textContent).join('|'));
      pointAt('click', 3, 0.5);
      say('zoomed', drawn(4));
      dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));
      say('reset', drawn(4));
      for (const query of ['SQU', '/^(work|square)$/', '/(/']) {
        enter(byId('search'), 'value', query, 'input');
        say(byId('matched').textContent);
      }
      byId('invert').click();
      say('inverted', drawn(1));
      enter(document.querySelector('select[name=comm]'), 'selectedIndex', 2, 'change');
      say('filtered', drawn(1));
      byId('events').lastChild.click();
      say(byId('hists').querySelector('.statistics').textContent);
      say('loaded', performance.getEntriesByType('resource').length);)js"),
      ElementsAre(
          "app=90 reader=10 / work=90 do_read_[k]=10 / square=50", "40.0%|90.0%|40|work|app",
          "work|app|90.0% · 90 samples · 90.0 ms|Self 40.0% · 40 samples · 40.0 ms",
          "zoomed square=56", "reset square=50", "50.0% matched", "90.0% matched",
          "Not a valid regular expression", "inverted do_read_[k]=10 square=50 work=40",
          "filtered do_read_[k]=100",
          "count 100 · sum 338,350 · min 1 · p50 2,500 · p90 8,100 · p99 9,608 · max 10,000",
          "loaded 0"));
}

TEST_F(Page, KeepsMarkupAsTextAndTakesAFilterFromTheAddress) {
  const std::string markup = "</script><!--<script><img src=x>";
  profile::Profile profile = test::known_profile(
      {"container", "stack"}, {{{"web"}, markup, 1}, {{markup}, "main", 5}}, markup);
  profile.scope = markup;
  EXPECT_THAT(drive(render::to_html(profile),
                    "pointAt('mousemove', 2, 0.5); say(document.images.length, drawn(2));",
                    "#key.container=web"),
              ElementsAre("0 &lt;/script&gt;&lt;!--&lt;script&gt;&lt;img src=x&gt;=100"));
}

TEST_F(Page, ShowsGrowthInRedAndShrinkingInBlue) {
  const auto comparison = test::must(profile::compare(
      test::known_profile({"pid", "stack"},
                          {{{"1"}, "a", 1}, {{"1"}, "b", 5}, {{"1"}, "c", 2}, {{"1"}, "gone", 2}}),
      test::known_profile({"pid", "stack"},
                          {{{"2"}, "a", 600}, {{"2"}, "b", 200}, {{"2"}, "c", 200}})));
  EXPECT_THAT(
      drive(formats::collect(
                [&](formats::Sink& sink) { render::write_comparison_html(comparison, sink); }),
            R"js(
      say(drawn(1), colorAt(1, 0.3), colorAt(1, 0.7), colorAt(1, 0.9));
      say(rowOf('functions', 1));
      byId('basewidth').click();
      say(drawn(1));)js"),
      ElementsAre("a=60 b=20 c=20 red blue grey", "+50.0|10.0%|60.0%|+50.0|10.0%|60.0%|600|a|app",
                  "a=10 b=50 c=20 gone=20"));
}

TEST_F(Page, SaysWhenThereIsNothing) {
  EXPECT_THAT(drive(render::to_html({}), "say(byId('heading').textContent);"),
              ElementsAre("No samples"));
}

TEST_F(Page, DrawsAHundredThousandStacks) {
  const std::vector<std::string> said = drive(render::to_html(test::large_profile(100'000)), R"js(
      const ready = performance.now();
      say(byId('selection').textContent, colorAt(2, 0.2));
      say(Math.round(ready));)js");
  ASSERT_THAT(said, ElementsAre(testing::MatchesRegex("100,000 samples.* red"), testing::_));
  std::printf("drawn %s ms after the page began to load\n", said[1].c_str());
}

}  // namespace
}  // namespace bpfsamp::output
