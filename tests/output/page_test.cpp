#include <random>
#include <set>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "examples.h"
#include "profile/call_tree.h"
#include "profile/functions.h"
#include "profile/reshape.h"
#include "render/html.h"
#include "support/browser.h"
#include "support/process.h"
#include "support/profiles.h"
#include "support/results.h"

namespace bpfsamp::output {
namespace {

using testing::ElementsAre;

// Uses the page as a person would, and reads what they would see.
constexpr char kDriver[] = R"js(
  const drawn = depth => (flame.levels[depth] ?? []).map(
      box => `${nameOfNode(box.node)}=${Math.round(100 * box.width / flame.width)}`).join(' ');
  const pointAt = (type, depth, share) => {
    const area = byId('spacer').getBoundingClientRect();
    byId('flame').dispatchEvent(new MouseEvent(type,
        {clientX: area.left + share * area.width, clientY: area.top + (depth + 0.5) * ROW_HEIGHT}));
  };
  const drag = (from, to) => {
    const area = byId('timeline').getBoundingClientRect();
    for (const [type, share] of [['pointerdown', from], ['pointermove', to], ['pointerup', to]])
      byId('timeline').dispatchEvent(new PointerEvent(type, {clientX: area.left + share * area.width}));
  };
  const hueAt = (id, share, y) => {
    const [red, green, blue, alpha] =
        byId(id).getContext('2d').getImageData(share * byId(id).width, y * devicePixelRatio, 1, 1).data;
    return alpha < 99 ? 'empty' : green > Math.max(red, blue) + 20 ? 'green' : red > blue + 40 ? 'red' :
        blue > red + 20 ? 'blue' : 'grey';
  };
  const colorAt = (depth, share) => hueAt('flame', share, depth * ROW_HEIGHT + 3);
  const enter = (control, property, value, type) => {
    control[property] = value;
    control.dispatchEvent(new Event(type));
  };
  const press = (...keys) => keys.forEach(key => document.activeElement.dispatchEvent(
      new KeyboardEvent('keydown', {key: key.replace('Shift+', ''), shiftKey: key.includes('+'), bubbles: true})));
  const back = () => new Promise(done => (addEventListener('hashchange', done, {once: true}), history.back()));
  const rowOf = (id, row) => [...byId(id).querySelectorAll('tr')[row].cells].map(cell => cell.textContent).join('|');
  const headline = () => byId('heading').firstChild.textContent;
)js";

class Page : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (!test::has_program(GetParam())) GTEST_SKIP() << "needs " << GetParam();
  }

  static std::vector<std::string> drive(const std::string& html, const std::string& script,
                                        const std::string& address = "", int width = 1200) {
    return test::drive_page(GetParam(), html, kDriver + script, address, width);
  }
};

// Four seconds of steady work, with a collection at 1 s and a sleep at 3 s.
profile::Profile stalling() {
  std::vector<uint64_t> steady(40, 100);
  std::vector<uint64_t> collecting(40);
  steady[10] = steady[30] = 40;
  collecting[10] = 60;
  return test::known_profile({"comm", "stack"}, {{{"app"}, "main;serve", 0, {}, steady, 7},
                                                 {{"app"}, "main;collect", 0, {}, collecting, 8}});
}

TEST_P(Page, ZoomsSearchesInvertsFiltersAndSwitchesEvents) {
  EXPECT_THAT(
      drive(render::to_html(test::full_example()), R"js(
      say(drawn(1), '/', drawn(3), '/', drawn(4));
      say(rowOf('functions', 2));
      pointAt('mousemove', 3, 0.5);
      say([...byId('tip').children].map(line => line.textContent).join('|'));
      pointAt('click', 3, 0.5);
      say('zoomed', drawn(4));
      enter(byId('search'), 'value', 'square', 'input');
      say(byId('matched').textContent);
      byId('search').focus();
      press('Escape');
      say('reset', drawn(4), byId('search').value.length);
      byId('functions-sort-3').click();
      for (const query of ['SQU', '/(/', '/^(WORK|square)$/i']) {
        enter(byId('search'), 'value', query, 'input');
        say(byId('matched').textContent);
      }
      say('sorted by', byId('functions').querySelector('[aria-sort]').textContent);
      byId('invert').click();
      say('inverted', drawn(1));
      byId('key.comm').focus();
      enter(byId('key.comm'), 'selectedIndex', 2, 'change');
      say('filtered', drawn(1), document.activeElement.id, headline());
      byId('events').lastChild.click();
      say(byId('hists').querySelector('.statistics').textContent);
      say('loaded', performance.getEntriesByType('resource').length);)js",
            "#event=length"),
      ElementsAre(
          "app=90 reader=10 / work=90 do_read_[k]=10 / square=50", "40.0%|90.0%|40|work|app",
          "work|app|90.0% · 90 samples · 90.0 ms|Self 40.0% · 40 samples · 40.0 ms",
          "zoomed square=56", "55.6% of the zoom matched, 50.0% of all", "reset square=50 0",
          "50.0% matched", "Not a valid regular expression", "90.0% matched", "sorted by Function",
          "inverted do_read_[k]=10 square=50 work=40",
          "filtered do_read_[k]=100 key.comm cpu-clock · selected: 10.0 ms · 10 samples",
          "count 100 · sum 338,350 · min 1 · p50 2,500 · p90 8,100 · p99 9,608 · max 10,000",
          "loaded 0"));
}

TEST_P(Page, ShowsStallsAndNarrowsEverythingToADrag) {
  EXPECT_THAT(
      drive(render::to_html(stalling()), R"js(
      say([5, 10, 30].map(slice => hueAt('timeline', (slice + 0.5) / 40, 10)));
      drag(10.5 / 40, 11.5 / 40);
      say(location.hash, headline());
      say(drawn(3), rowOf('functions', 2), rowOf('rows', 1));
      byId('timeline').focus();
      press('ArrowLeft', 'Shift+ArrowLeft');
      say(location.hash, drawn(3));
      await back();
      say(drawn(3));
      enter(byId('thread'), 'selectedIndex', 2, 'change');
      say(byId('thread').selectedOptions[0].text, drawn(3));)js"),
      ElementsAre("grey,red,empty",
                  "#time=1s..1.2s cycles · selected from 1s to 1.2s: 2,000 · 200 samples",
                  "collect=30 serve=70 30.0%|30.0%|60|collect|app 100.0%|200|2,000|app",
                  "#time=0.9s..1s serve=100", "collect=2 serve=98", "thread: 8 app collect=100"));
}

TEST_P(Page, SpreadsAWaitOverTheTimeThatItTook) {
  profile::Profile profile = test::known_profile(
      {"state", "stack"}, {{{"running"}, "work", 0, {}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 2}, 7},
                           {{"io"}, "nap", 0, {}, {0, 0, 0, 0, 0, 0, 0, 0, 1}, 7}});
  test::make_waits(profile, {100'000'000, 600'000'000});
  EXPECT_THAT(
      drive(render::to_html(profile), R"js(
      say([1, 5, 9].map(slice => hueAt('timeline', (slice + 0.5) / 10, 10)));
      drag(0.25, 0.45);
      say(headline());)js"),
      ElementsAre("empty,blue,red", "cycles · selected from 0.2s to 0.5s: 250.0 ms · 1 sample"));
}

TEST_P(Page, WorksByKeyboardAndKeepsTheZoomInTheAddress) {
  const profile::Profile profile = test::known_profile({"stack"}, {{{}, "main;a;lock;wait", 3000},
                                                                   {{}, "main;b;lock", 1000},
                                                                   {{}, "main;b;c;d;needle", 1},
                                                                   {{}, "main;b", 5999}});
  EXPECT_THAT(
      drive(render::to_html(profile), R"js(
      say(drawn(2), drawn(3));
      byId('flame').focus();
      press('Escape', 'ArrowDown', 'ArrowDown', 'ArrowLeft', 'ArrowDown', 'Enter');
      say(location.hash);
      byId('invert').click();
      say(drawn(1), drawn(2));
      byId('invert').click();
      say(drawn(2), drawn(4));
      byId('flame').focus();
      press('f');
      say(rowOf('callers', 1), rowOf('callers', 2), rowOf('callees', 1));
      byId('callers-row-0').focus();
      press('ArrowDown', 'Enter');
      say(byId('function-name').textContent);
      await back();
      say(byId('function-name').textContent);
      press('/');
      enter(byId('search'), 'value', 'needle', 'input');
      press('Enter');
      say(drawn(5));)js",
            "#zoom=main&zoom=b"),
      ElementsAre("b=100 lock=14", "#zoom=main&zoom=a&zoom=lock", "lock=100 a=75 b=25",
                  "a=100 wait=100", "30.0%|a 10.0%|b 30.0%|wait", "b", "lock", "needle=100"));
}

TEST_P(Page, ShowsLinesAndInstructionsAndKeepsMarkupAsText) {
  const std::string markup = "</script><!--<script><img src=x>";
  profile::Profile profile =
      test::known_profile({"container", "pod", "stack"},
                          {{{"web", "[none]"}, "f", 1}, {{markup, "[none]"}, markup, 5}}, markup);
  profile.scope = markup;
  profile::Frame& frame = profile.frames.back();
  frame.source = profile.strings.size();
  profile.strings.emplace_back("f.c");
  frame.line = 2;
  frame.offset = 17;
  frame.is_sampled = true;
  const render::ReportView view{.kind = render::ReportView::Kind::kAnnotation,
                                .function = "f",
                                .listings = {{frame,
                                              "f.c",
                                              {{1, "cold"}, {2, markup}},
                                              {{16, "+0x0", "nop", 1}, {17, "+0x1", markup, 2}},
                                              {markup}}}};
  EXPECT_THAT(drive(formats::collect([&](formats::Sink& sink) {
                      render::write_html(profile, {.view = &view}, sink);
                    }),
                    R"js(
      say(rowOf('source', 1), rowOf('source', 2));
      say(rowOf('instructions', 2));
      enter(byId('key.container'), 'selectedIndex', 0, 'change');
      pointAt('mousemove', 2, 0.5);
      say(document.images.length, document.querySelectorAll('select[id^=key]').length, drawn(2));)js",
                    "#key.container=web"),
              ElementsAre("||1|cold 100.0%|100.0%|2|" + markup, "100.0%|2|+0x1|" + markup,
                          "0 1 " + markup + "=83 f=17"));
}

TEST_P(Page, ColoursOnlyChangesBeyondNoise) {
  const auto run = [](uint64_t hot, uint64_t same, uint64_t less) {
    return test::known_profile({"comm", "stack"},
                               {{{"x"}, "a", hot}, {{"y"}, "b", same}, {{"x"}, "c", less}});
  };
  const auto comparison =
      test::must(profile::compare({run(3000, 1000, 2000)}, {run(6000, 1030, 1000)}));
  EXPECT_THAT(
      drive(formats::collect(
                [&](formats::Sink& sink) { render::write_comparison_html(comparison, {}, sink); }),
            R"js(
      say(drawn(1), colorAt(1, 0.3), colorAt(1, 0.82), colorAt(1, 0.95));
      say(rowOf('functions', 1));
      byId('basewidth').click();
      byId('shares').click();
      say(drawn(1), colorAt(1, 0.6));
      byId('shares').click();
      enter(byId('key.comm'), 'selectedIndex', 2, 'change');
      say(headline());)js"),
      ElementsAre("a=75 b=13 c=12 red grey blue",
                  "+30,000 (+100.0%)|30,000|60,000|+30,000 (+100.0%)|30,000|60,000|6,000|a|app",
                  "a=50 b=17 c=33 blue",
                  "cycles · selected: 10,000 to 10,300 for each run · +300 (+3.0%), noise"));
}

TEST_P(Page, TellsScriptsAndWaitingByColourAndFitsANarrowWindow) {
  const std::string arguments = "<" + std::string(900, 'T') + ">";
  profile::Profile profile = test::known_profile(
      {"state", "a", "b", "c", "stack"},
      {{{"running", arguments, arguments, arguments}, "ns::Box" + arguments + "::get", 1},
       {{"io", "", "", ""}, "ns::Box" + arguments + "::get", 1},
       {{"running", "", "", ""}, "script", 2}});
  test::make_script(profile, "script", "app.py");
  profile.metrics = {{.name = "ipc", .rows = {{{"running", "", "", ""}, {2.0}}}}};
  EXPECT_THAT(
      drive(render::to_html(profile), R"js(
      say(colorAt(1, 0.2), colorAt(1, 0.4), colorAt(1, 0.9), /python.*waiting: io/.test(byId('legend').textContent));
      say(rowOf('functions', 1), rowOf('rows', 1));
      pointAt('mousemove', 1, 0.45);
      const tip = byId('tip').getBoundingClientRect();
      say(tip.right <= innerWidth && tip.bottom <= innerHeight,
          [...document.querySelectorAll('section')].every(card => card.scrollWidth <= card.clientWidth));)js",
            "#keys=0", 800),
      ElementsAre("red blue green true",
                  "50.0%|50.0%|2|ns::Box<…>::get|app 50.0%|2|20|2.00|running|||", "true true"));
}

TEST_P(Page, AddsUpAsTheTablesDo) {
  std::mt19937 random(7);
  std::vector<test::KnownRow> rows;
  for (int i = 0; i < 2000; ++i) {
    rows.push_back({{std::to_string(random() % 2)},
                    "main",
                    0,
                    {},
                    {random() % 2, 1 + (random() % 2), random() % 2}});
    if (i % 3 == 0) rows.back().slices = {1};
    for (size_t depth = random() % 7; depth > 0; --depth)
      rows.back().stack += fmt::format(";f{}", random() % 4);
  }
  const profile::Profile whole = test::known_profile({"cpu", "stack"}, rows);
  const profile::Profile part =
      keep_time(whole, test::kKnownStartNs + test::kKnownSliceNs, UINT64_MAX);
  const profile::Labels labels(part);
  std::multiset<std::string> expected;
  for (const auto& function :
       weigh_functions(part, part.events[0], labels, profile::Modules::kTogether))
    expected.insert(
        fmt::format("{} {} {}", labels.texts[function.label], function.self, function.total));
  for (const profile::TreeNode& node :
       callee_tree(profile::TreeRows(part.events[0]), labels, {}).nodes)
    expected.insert(
        fmt::format("{}: {} {} {}", node.depth, labels.texts[node.label], node.self, node.total));
  const std::vector<std::string> said = drive(render::to_html(whole), R"js(
      const lines = view.selection.functions().map(f => `${names[f.name]} ${f.self.total[NEW]} ${f.weight.total[NEW]}`);
      const visit = node => {
        view.tree.children(node).forEach(visit);
        if (node.parent) lines.push(`${node.depth - 1}: ${names[node.id]} ${node.self.total[NEW]} ${node.weight.total[NEW]}`);
      };
      visit(view.tree.root);
      say(lines.sort().join());)js",
                                              "#time=0.1s..&keys=0");
  EXPECT_THAT(said, ElementsAre(fmt::to_string(fmt::join(expected, ","))));
}

TEST_P(Page, SaysWhenThereIsNothing) {
  EXPECT_THAT(drive(render::to_html({}), "say(byId('heading').textContent);"),
              ElementsAre("No samples"));
}

INSTANTIATE_TEST_SUITE_P(Browsers, Page, testing::Values("chromium", "firefox-esr"),
                         [](const auto& info) { return info.index == 0 ? "Chromium" : "Firefox"; });

}  // namespace
}  // namespace bpfsamp::output
