#include <sched.h>
#include <sys/mount.h>

#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "base/files.h"
#include "base/time.h"
#include "fixture.h"
#include "formats/saved_result.h"
#include "support/browser.h"
#include "support/stores.h"

namespace bpfsamp::test {
namespace {

class StoreTest : public ServeTest {
 protected:
  void TearDown() override {
    server_.reset();
    umount2(disk_.path().c_str(), MNT_DETACH);
  }

  void serve_with_store() { serve(kCountFaults + Arguments{"--store", store_}); }
  void stop() {
    server_->signal(SIGTERM);
    ASSERT_EQ(server_->wait().status, 0);
  }
  [[nodiscard]] SamplesByLeaf reported(const std::string& folder = "") const {
    const Outcome outcome = run_bpfsamp({"report", store_ + folder, "--format", "json"});
    return outcome.status == 0 ? samples_by_leaf(must(formats::parse_saved_result(outcome.out)))
                               : SamplesByLeaf();
  }
  [[nodiscard]] SamplesByLeaf pulled(const std::string& parameters) const {
    std::ignore = scrape();
    const Reply reply = get("/debug/pprof/profile?" + parameters);
    EXPECT_EQ(reply.status, 200) << reply.body;
    return samples_by_leaf(must(formats::parse_saved_result(reply.body)));
  }
  // Three hours up to an hour ago. Release 1 runs for two of them, and release 2 costs twice as
  // much.
  void fill_with_releases() {
    store::Writer writer(store_);
    for (uint64_t part = 0; part < 18; ++part) {
      const KnownRow row = part < 12 ? KnownRow{{"shop:1"}, "main;old", 6000}
                                     : KnownRow{{"shop:2"}, "main;new", 12'000};
      profile::Profile window = known_window(start_ns_ + (part * 10 * kOneMinuteNs),
                                             10 * kOneMinuteNs, {row}, {"image", "stack"});
      window.slice_ns = window.duration_ns;
      window.events[0].rows[0].slices[0].start_ns = window.start_unix_ns;
      store_window(writer, window);
    }
  }
  [[nodiscard]] std::string hour(uint64_t number) const {
    return std::to_string((start_ns_ + (number * kOneHourNs)) / kOneSecondNs);
  }
  static bool can_mount() {
    return unshare(CLONE_NEWNS) == 0 &&
           mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
  }

  TempDir disk_;
  const std::string store_ = disk_ / "store";
  const uint64_t start_ns_ = ((unix_ns() / kOneHourNs) - 4) * kOneHourNs;
};

TEST_F(StoreTest, HistorySurvivesARestartAndOtherToolsReadIt) {
  REQUIRE_PROGRAM("go");
  serve_with_store();
  fault(container("web"), 30, "alpha");
  stop();
  EXPECT_THAT(pprof({"-raw", store_ + '/' + list_directory(store_).at(0)}), HasSubstr("hot_alpha"));
  serve_with_store();
  fault(container("db"), 500, "beta");
  const SamplesByLeaf both{{"hot_alpha", 30}, {"hot_beta", 500}};
  EXPECT_EQ(pulled("from=now-1h"), both);
  EXPECT_EQ(pulled("to=now&container=w*"), (SamplesByLeaf{{"hot_alpha", 30}}));
  EXPECT_EQ(lint_metrics(scrape().text), "");
  stop();
  EXPECT_EQ(reported(), both);
}

// Without a scrape, so that the daemon has to end the window by itself.
TEST_F(StoreTest, WhatIsAMinuteOldSurvivesSigkill) {
  serve_with_store();
  fault(container("web"), 30);
  ASSERT_TRUE(eventually(
      [this] {
        return !list_directory(store_).empty() && list_directory(store_).back() != ".draft";
      },
      kPatience));
  server_.reset();
  EXPECT_EQ(reported(), (SamplesByLeaf{{"hot_alpha", 30}}));
  const store::StoredFile file = must(store::Listing::read({store_})).files.at(0);
  EXPECT_LT(file.to_ns - file.from_ns, 59 * kOneSecondNs);
}

TEST_F(StoreTest, ASecondDaemonOrAFileInThePlaceOfTheFolderIsRefused) {
  serve_with_store();
  for (const auto& [folder, message] :
       {std::pair(store_, "another bpfsamp serve keeps its store in"),
        std::pair(disk_.write("file", ""), "Not a directory")}) {
    const Outcome second =
        run(command("serve") + Arguments{"--listen", "127.0.0.1:0", "--store", folder});
    EXPECT_NE(second.status, 0);
    EXPECT_THAT(second.err, HasSubstr(message));
  }
}

TEST_F(StoreTest, ReloadsAddAStoreAndChangeQueriesWithoutLosingSamples) {
  const std::string faults = "event = 'page-faults'\nperiod = 1\nfilter = 'sym ~ \"hot_*\"'\n";
  const std::string config = files_.write("config.toml", faults);
  const auto change = [&](const std::string& more) {
    files_.write("config.toml",
                 faults + fmt::format("store = '{}'\nstore-age = '2d'\n", store_) + more);
    EXPECT_THAT(reload(), HasSubstr("reloaded"));
  };
  serve({"--config", config});
  const std::string web = container("web");
  fault(web, 1);
  change("");
  fault(web, 20);
  change("[query.first]\nby = 'cpu'\n[query.second]\n");
  fault(web, 300);
  change("[query.first]\nby = 'pid'\n");
  fault(web, 4000);
  EXPECT_EQ(pulled("from=-1h"), (SamplesByLeaf{{"hot_alpha", 4321}}));
  EXPECT_EQ(pulled("from=-1h&query=second"), (SamplesByLeaf{{"hot_alpha", 300}}));
  EXPECT_EQ(get("/?query=third").status, 400);
  stop();
  EXPECT_EQ(reported("/query-first"), (SamplesByLeaf{{"hot_alpha", 4300}}));
}

TEST_F(StoreTest, AFullDiskIsReportedAndCaughtUpWith) {
  if (!can_mount() || mount("none", disk_.path().c_str(), "tmpfs", 0, "size=64k") != 0)
    GTEST_SKIP() << "needs mount namespaces";
  const std::string filler = disk_.write("filler", std::string(size_t{64} * 1024, 'x'));
  const std::string common = fmt::format(
      "store = '{}'\nevent = 'page-faults'\nperiod = 1\nfilter = 'sym ~ \"hot_*\"'\n", store_);
  serve({"--config", files_.write("config.toml", common)});
  // A changed query ends its file.
  const auto end_file = [&](const std::string& key) {
    files_.write("config.toml", common + fmt::format("by = '{}'", key));
    reload();
  };
  fault(container("web"), 30);
  end_file("cpu");
  ASSERT_TRUE(eventually([this] { return scrape().sum("bpfsamp_store_up") == 0; }));
  EXPECT_THAT(server_->err(), HasSubstr("No space left on device"));
  EXPECT_GT(scrape().sum("bpfsamp_store_failures_total"), 0);
  fault(container("web"), 500);
  EXPECT_EQ(pulled("from=-1h"), (SamplesByLeaf{{"hot_alpha", 530}}));
  std::filesystem::remove(filler);
  end_file("pid");
  ASSERT_TRUE(eventually([this] { return reported() == SamplesByLeaf{{"hot_alpha", 530}}; }));
  EXPECT_TRUE(eventually([this] { return scrape().sum("bpfsamp_store_up") == 1; }));
  EXPECT_EQ(pulled("from=-1h"), (SamplesByLeaf{{"hot_alpha", 530}}));
}

TEST_F(StoreTest, ADiskThatHangsStopsNeitherSamplingNorHttp) {
  if (access("/dev/fuse", W_OK) != 0 || !can_mount())
    GTEST_SKIP() << "needs FUSE and mount namespaces";
  const Child disk({build_path("tests/serve/one_file_mount"), burn(), disk_.path()});
  ASSERT_TRUE(eventually([this] { return access((disk_ / "program").c_str(), X_OK) == 0; }));
  disk.signal(SIGSTOP);
  serve_with_store();
  fault(container("web"), 30);
  EXPECT_EQ(scrape().sum(kSamples), 30);
  EXPECT_EQ(scrape().sum("bpfsamp_store_up"), 0);
  EXPECT_EQ(pulled("from=-1h"), (SamplesByLeaf{{"hot_alpha", 30}}));
  stop();
  EXPECT_THAT(server_->err(), AllOf(HasSubstr("does not answer"), HasSubstr("never reached")));
}

TEST_F(StoreTest, AClockThatLeapsAheadAndBackIsReportedAndCostsNothing) {
  if (kSanitized) GTEST_SKIP() << "a sanitizer must be the first library";
  fill_with_releases();
  const std::string shift = files_.write("shift", "");
  serve(kCountFaults + Arguments{"--store", store_},
        {"env", "CLOCK_SHIFT=" + shift,
         "LD_PRELOAD=" + build_path("tests/serve/libshifted_clock.so")});
  const std::string web = container("web");
  for (const auto& [days, pages] : {std::pair(0, 1), std::pair(30, 20), std::pair(0, 300)}) {
    std::filesystem::resize_file(shift, days * 86'400UL);
    fault(web, pages);
    std::ignore = pulled("from=-1m");
  }
  EXPECT_EQ(scrape().sum("bpfsamp_clock_jumps_total"), 2);
  EXPECT_THAT(server_->err(),
              AllOf(HasSubstr("jumped ahead by 2592000 s"), HasSubstr("jumped back")));
  EXPECT_EQ(pulled("from=-10m"), (SamplesByLeaf{{"hot_alpha", 301}}));
  stop();
  EXPECT_EQ(reported(), (SamplesByLeaf{{"old", 72'000}, {"new", 72'000}, {"hot_alpha", 321}}));
}

TEST_F(StoreTest, FilesThatAreDamagedOrDeletedAreLeftOutAndReported) {
  fill_with_releases();
  serve_with_store();
  ASSERT_TRUE(eventually([this] { return list_directory(store_).size() == 3; }));
  const std::vector<store::StoredFile> files = must(store::Listing::read({store_})).files;
  std::filesystem::resize_file(files.at(0).path, 0);
  std::filesystem::remove(files.at(1).path);
  EXPECT_EQ(pulled("from=-1d"), (SamplesByLeaf{{"new", 72'000}}));
  EXPECT_TRUE(
      eventually([this] { return scrape().sum("bpfsamp_store_damaged_files_total") == 1; }));
  EXPECT_THAT(server_->err(), HasSubstr(files.at(0).path + " is damaged"));
}

TEST_F(StoreTest, SpansAndImagesAreChosenAndCompared) {
  fill_with_releases();
  serve_with_store();
  EXPECT_EQ(pulled("from=" + hour(1) + "&to=" + hour(3)),
            (SamplesByLeaf{{"old", 36'000}, {"new", 72'000}}));
  EXPECT_THAT(get("/").body, AllOf(HasSubstr("\"old\""), HasSubstr("\"new\"")));
  const std::string doubled = "total +100.0% · 100 to 200";
  EXPECT_THAT(get("/?image=shop:2&base_image=shop:1").body, HasSubstr(doubled));
  EXPECT_THAT(get(fmt::format("/?from={0}&to={1}&base_to={0}", hour(2), hour(3))).body,
              HasSubstr(doubled));
  for (const auto& [path, message] : std::map<std::string, std::string>{
           {"/?from=soon", "'soon' is neither an offset nor a time"},
           {"/?from=2001-01-01&to=2001-01-02T00:00+02:00", "is outside"},
           {"/?from=-1h&seconds=5", "leave out seconds"},
           {"/?base_event=x", "no parameter 'base_event'"},
           {"/debug/pprof/profile?from=-1h&base_from=-2h", "only / compares"}}) {
    const Reply reply = get(path);
    EXPECT_EQ(reply.status, 400) << path;
    EXPECT_THAT(reply.body, HasSubstr(message));
  }
}

TEST_F(StoreTest, ThePageAsksForWhatIsDraggedAndChosen) {
  REQUIRE_PROGRAM("chromium");
  fill_with_releases();
  serve_with_store();
  const std::vector<std::string> asked = drive_page("chromium", get("/?to=" + hour(3)).body, R"js(
    historyBar.go = url => say(url.split('#')[0]);
    const area = byId('timeline').getBoundingClientRect();
    const drag = (from, to) => [['pointerdown', from], ['pointerup', to]].forEach(([type, share]) =>
      byId('timeline').dispatchEvent(new PointerEvent(type, {clientX: area.left + share * area.width})));
    byId('compareimages').click();
    drag(0.68, 0.99);
    byId('open').click();
    byId('comparespans').click();
    drag(0.01, 0.02);
    byId('markbase').click();
    drag(0.98, 0.99);
    byId('comparespans').click();
  )js");
  ASSERT_EQ(asked.size(), 4U);
  EXPECT_EQ(pulled(asked[1].substr(1)), (SamplesByLeaf{{"new", 72'000}}));
  for (const size_t comparison : {0, 2, 3})
    EXPECT_THAT(get('/' + asked[comparison]).body, HasSubstr("100 to 200")) << asked[comparison];
}

TEST_F(StoreTest, WithoutAStoreThePageSaysWhatItHas) {
  serve(kCountFaults);
  EXPECT_THAT(get("/?seconds=3600").body, HasSubstr("start serve with --store"));
  EXPECT_THAT(get("/?seconds=300").body, HasSubstr("goes back no further"));
  EXPECT_THAT(get("/?pod=x,y&comm=sh").body, HasSubstr("comm sh, pod x or y in cgroup"));
}

}  // namespace
}  // namespace bpfsamp::test
