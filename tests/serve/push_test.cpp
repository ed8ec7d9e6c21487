#include <csignal>
#include <filesystem>

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/files.h"
#include "base/process_usage.h"
#include "base/text.h"
#include "base/time.h"
#include "export/portable_pprof.h"
#include "export/push_request.h"
#include "fixture.h"
#include "formats/gzip.h"
#include "formats/pprof.h"
#include "profile/builder.h"
#include "pyroscope.h"

namespace bpfsamp::test {
namespace {

const std::string kSent = "bpfsamp_push_sent_samples_total";
const std::string kDropped = "bpfsamp_push_dropped_samples_total";
const std::string kFailures = "bpfsamp_push_failures_total";

struct PushedSeries {
  Labels labels;
  std::string pprof;
};

std::vector<PushedSeries> decode_with_protoc(const std::string& body) {
  const TempDir scratch;
  const Outcome outcome =
      shell(fmt::format("cd {} && protoc --decode=PushRequest push.proto < {}",
                        source_path("tests/serve"), scratch.write("body", body)));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::vector<PushedSeries> all;
  std::string name;
  for (const std::string_view line : split(outcome.out, '\n')) {
    if (line == "series {") all.emplace_back();
    if (!line.ends_with('"')) continue;
    const size_t start = line.find('"') + 1;
    std::string text;
    absl::CUnescape(std::string(line.substr(start, line.size() - start - 1)), &text);
    if (line.starts_with("name:")) name = text;
    if (line.starts_with("value:")) {
      EXPECT_TRUE(all.back().labels.emplace(name, text).second) << name;
    }
    if (line.starts_with("raw_profile:")) all.back().pprof = text;
  }
  return all;
}

class PushTest : public ServeTest {
 protected:
  bool reaches(const std::string& name, double value, const Labels& labels = {}) {
    return eventually([&] { return scrape().sum(name, labels) >= value; });
  }

  // Ends the interval, so that all that came before is in one request.
  void push_now() { ASSERT_THAT(reload(), HasSubstr("reloaded")); }

  [[nodiscard]] Arguments pushing(const std::string& interval) const {
    return kCountFaults + Arguments{"--push", store_.url(), "--push-interval", interval};
  }

  Pyroscope store_;
};

TEST_F(PushTest, SigtermFlushesOneSeriesPerContainer) {
  REQUIRE_PROGRAM("protoc");
  REQUIRE_PROGRAM("go");
  store_.open();
  serve(kCountFaults + Arguments{"--push", store_.url(), "--push-interval", "1h", "--push-tenant",
                                 "team", "--push-label", "region=eu", "--push-token-file",
                                 files_.write("token", "old\n")});
  files_.write("token", "rotated\n");
  fault(container("db"), 123, "beta");
  fault(container("web"), 45);
  server_->signal(SIGTERM);
  ASSERT_EQ(server_->wait().status, 0);
  ASSERT_EQ(store_.received().size(), 1);
  const Reply request = store_.received().front();
  EXPECT_THAT(
      request.head,
      AllOf(HasSubstr("POST /push.v1.PusherService/Push "), HasSubstr("application/proto"),
            HasSubstr("Authorization: Bearer rotated\r"), HasSubstr("X-Scope-OrgID: team\r")));
  const std::vector<PushedSeries> series = decode_with_protoc(request.body);
  ASSERT_EQ(series.size(), 2);
  EXPECT_THAT(series[0].labels, ::testing::IsSupersetOf(Labels{{"__name__", "page_faults"},
                                                               {"service_name", "db"},
                                                               {"container", "db"},
                                                               {"region", "eu"}}));
  EXPECT_THAT(pprof({"-top", files_.write("db.pb.gz", series[0].pprof)}),
              AllOf(HasSubstr("of 123 total"), HasSubstr("hot_beta"), Not(HasSubstr("alpha"))));
}

TEST_F(PushTest, NothingIsLostToAStoreThatRefusesAndThenThrottles) {
  serve(pushing("100ms"));
  fault(container("web"), 100);
  ASSERT_TRUE(reaches(kFailures, 1));
  store_.status = 429;
  store_.open();
  fault(container("web"), 20);
  ASSERT_TRUE(eventually([this] { return !store_.received().empty(); }));
  store_.status = 200;
  ASSERT_TRUE(reaches(kSent, 120));
  const Metrics page = scrape();
  EXPECT_EQ(page.sum(kSent), 120);
  EXPECT_EQ(store_.samples_of("web"), 120);
  EXPECT_EQ(page.sum(kDropped), 0);
  EXPECT_EQ(page.sum("bpfsamp_push_queue_bytes"), 0);
  EXPECT_THAT(server_->err(), AllOf(HasSubstr("cannot push"), HasSubstr("pushing works again")));
}

TEST_F(PushTest, DeploymentsWithOneContainerNameAreServicesOfTheirOwn) {
  store_.open();
  Arguments options = pushing("1h") + Arguments{"--host-name", "node-1"};
  for (int i = 0; i < 16; ++i) options.push_back(fmt::format("--push-label=mine{}=x", i));
  serve(options);
  fault(pod("cart-668d6bf9bc-7xkq2", "cart:7"), 1);
  fault(pod("cart-5d78c9869d-zzbvw", "cart:8"), 20);
  fault(pod("search-5d78c9869d-h9s4d", "search:1"), 300);
  push_now();
  ASSERT_TRUE(reaches(kSent, 321));
  EXPECT_EQ(store_.samples_of("shop/cart"), 21);
  EXPECT_EQ(store_.samples_of("shop/search"), 300);
  EXPECT_THAT(store_.kept().back().labels, ::testing::IsSupersetOf(Labels{{"instance", "node-1"},
                                                                          {"host", "node-1"},
                                                                          {"workload", "search"},
                                                                          {"image", "search:1"},
                                                                          {"container", "app"}}));
}

TEST_F(PushTest, ByDefaultPullsAndPushesAreCpuTimeThatPyroscopeTakes) {
  store_.open();
  serve({"--push", store_.url(), "--push-interval", "100ms"});
  const Child web(in_cgroup(container("web"), {burn(), "spin", "60000"}));
  const std::string pulled = get("/debug/pprof/profile?seconds=1").body;
  EXPECT_EQ(store_.ingest({{"__name__", "process_cpu"}, {"service_name", "alloy"}}, pulled), "");
  ASSERT_TRUE(reaches(kSent, 1));
  EXPECT_GT(store_.samples_of("alloy"), 0);
  for (const Pyroscope::Profile& profile : store_.kept()) {
    EXPECT_EQ(profile.labels.at("__name__"), "process_cpu");
    EXPECT_THAT(profile.types, ::testing::ElementsAre("samples", "cpu", "cpu"));
    EXPECT_EQ(profile.period, 1'000'000'000 / 99);
  }
  // It was the first choice, not what was left without a PMU.
  EXPECT_THAT(server_->err(), Not(HasSubstr("cycles")));
  EXPECT_THAT(run_bpfsamp({"report", files_.write("p.pb.gz", pulled)}).out, HasSubstr("cpu-clock"));
}

class ThrottledSeriesTest : public PushTest, public ::testing::WithParamInterface<bool> {};

TEST_P(ThrottledSeriesTest, WaitsAloneAndArrivesLater) {
  store_.names_failed_series = GetParam();
  store_.refuse("noisy", 429);
  store_.open();
  serve(pushing("1h"));
  for (uint64_t round = 1; round <= 2; ++round) {
    for (const char* name : {"api", "db", "noisy", "web"}) fault(container(name), 10);
    push_now();
    ASSERT_TRUE(reaches(kSent, 30.0 * round));
    for (const char* name : {"api", "db", "web"}) EXPECT_EQ(store_.samples_of(name), 10 * round);
  }
  EXPECT_EQ(store_.kept().size(), 6);
  store_.refuse("noisy", 200);
  ASSERT_TRUE(reaches(kSent, 80));
  EXPECT_EQ(store_.samples_of("noisy"), 20);
  EXPECT_EQ(scrape().sum(kDropped), 0);
}

INSTANTIATE_TEST_SUITE_P(WhetherOrNotTheStoreNamesIt, ThrottledSeriesTest, ::testing::Bool());

TEST_F(PushTest, OnlyTheSeriesThatWasRejectedCountsAsDropped) {
  store_.refuse("db", 400);
  store_.open();
  serve(pushing("1h"));
  fault(container("db"), 7);
  fault(container("web"), 100);
  push_now();
  ASSERT_TRUE(reaches(kDropped, 7));
  const Metrics page = scrape();
  EXPECT_EQ(page.sum(kDropped), 7);
  EXPECT_EQ(page.sum(kSent), 100);
}

TEST_F(PushTest, UnsentPushesSurviveAKillAnExitAndADamagedFile) {
  namespace fs = std::filesystem;
  const std::string folder = files_ / "store/push";
  fs::create_directories(files_ / "store");
  const Arguments options = pushing("1h") + Arguments{"--store", files_ / "store"};
  serve(options);
  fault(container("web"), 100);
  push_now();
  ASSERT_TRUE(eventually([&] {
    const std::vector<std::string> names = list_directory(folder);
    return !names.empty() && fs::file_size(folder + '/' + names[0]) > 0;
  }));
  server_->signal(SIGKILL);
  server_->wait();
  const std::string first = folder + '/' + list_directory(folder).at(0);
  EXPECT_EQ(fs::status(folder).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(first).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  files_.write("store/push/torn.push", read_file(first).value().substr(0, 100));

  serve(options);
  fault(container("web"), 20);
  server_->signal(SIGTERM);
  EXPECT_THAT(server_->wait().err,
              AllOf(HasSubstr("damaged push " + folder + "/torn.push"),
                    HasSubstr("wait for the next start"), Not(HasSubstr("never pushed"))));

  store_.open();
  serve(options);
  ASSERT_TRUE(reaches(kSent, 120));
  EXPECT_EQ(store_.samples_of("web"), 120);
  EXPECT_EQ(store_.kept().size(), 2);
  EXPECT_THAT(list_directory(folder), ::testing::IsEmpty());
}

TEST_F(PushTest, PushingGoesOnWhereNothingCanBeSaved) {
  files_.write("store/push", "a file in the folder's place");
  serve(pushing("100ms") + Arguments{"--store", files_ / "store"});
  fault(container("web"), 100);
  ASSERT_TRUE(eventually(
      [&] { return server_->err().find("would not survive a restart") != std::string::npos; }));
  store_.open();
  EXPECT_TRUE(reaches(kSent, 100));
}

TEST_F(PushTest, HeedsRetryAfterAndDoesNotRepeatWhatWasRejected) {
  store_.status = 400;
  store_.open();
  serve(pushing("100ms"));
  fault(container("web"), 30);
  ASSERT_TRUE(reaches(kDropped, 30, {{"reason", "rejected"}}));
  const size_t before = store_.received().size();
  store_.status = 429;
  store_.retry_after = 200;
  fault(container("web"), 1);
  ASSERT_TRUE(eventually([&] { return store_.received().size() > before; }));
  EXPECT_FALSE(
      eventually([&] { return store_.received().size() > before + 1; }, std::chrono::seconds(2)));
}

TEST_F(PushTest, AStalledStoreCostsBoundedMemoryAndCountedDrops) {
  store_.status = Pyroscope::kStall;
  store_.open();
  serve(kCountFaults + Arguments{"--push", store_.url(), "--push-interval", "10ms",
                                 "--push-queue-kib", "8", "--push-timeout", "1h"});
  const std::string web = container("web");
  const auto work = [&] {
    run(in_cgroup(web,
                  {"sh", "-c", "for i in $(seq 80); do $0 fault 10; sleep 0.01; done", burn()}));
    return scrape();
  };
  // Without the pages of files, which the kernel may map megabytes at a time.
  const auto heap_bytes = [this] {
    const ResidentMemory memory = resident_memory(server_->pid());
    return memory.bytes - memory.shared_bytes;
  };
  const Metrics before = work();
  const uint64_t heap_before = heap_bytes();
  const Metrics after = work();
  EXPECT_EQ(after.sum(kSamples), 1600);
  EXPECT_GT(after.sum(kDropped, {{"reason", "queue_full"}}), before.sum(kDropped));
  EXPECT_LE(after.sum("bpfsamp_push_queue_bytes"), 8192);
  if (!test::kSanitized) {
    EXPECT_LT(heap_bytes(), heap_before + (2 << 20));
  }
  server_->signal(SIGTERM);
  const Outcome outcome = server_->wait(std::chrono::seconds(30));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err,
              HasSubstr(fmt::format("{} samples were never pushed", 1600 - after.sum(kDropped))));
}

TEST_F(PushTest, VerifiesTheStoresCertificate) {
  REQUIRE_PROGRAM("openssl");
  make_certificate("store");
  make_certificate("stranger");
  // It takes no POST, but can only say so after the handshake.
  serve(kCountFaults +
        Arguments{"--tls-cert", files_ / "store.crt", "--tls-key", files_ / "store.key"});
  for (const auto& [trusted, problem] :
       Labels{{"store.crt", "HTTP 405"}, {"stranger.crt", "certificate"}}) {
    const Child pusher(command("serve") + kCountFaults +
                       Arguments{"--listen", "0", "--push",
                                 fmt::format("https://127.0.0.1:{}", port_), "--push-interval",
                                 "50ms", "--push-ca", files_ / trusted});
    EXPECT_TRUE(eventually([&] {
      fault(top_->path(), 1);
      return pusher.err().find("cannot push") != std::string::npos;
    }));
    EXPECT_THAT(pusher.err(), HasSubstr(problem));
  }
}

TEST(PushRequests, WaitsKeepTheirStateAndNoOtherKey) {
  REQUIRE_PROGRAM("protoc");
  profile::Builder builder;
  builder.add_event({.name = "wall", .unit = "nanoseconds", .keys = {"state", "waker", "stack"}});
  const profile::FrameId frame = builder.intern(profile::Frame{builder.intern("main")});
  builder.add_row(0, {{builder.intern("runnable"), builder.intern("holder"), 0}, {frame}, 1, 1000});
  const std::string body = exporting::encode_push(std::move(builder).finish(), {}).at(0).body();
  EXPECT_THAT(formats::gunzip(decode_with_protoc(body).at(0).pprof, SIZE_MAX).value(),
              AllOf(HasSubstr("runnable"), testing::Not(HasSubstr("holder"))));
}

TEST(PushRequests, NumberedThreadsMakeOneSeries) {
  REQUIRE_PROGRAM("protoc");
  profile::Builder builder;
  builder.add_event({.name = "cpu-clock", .keys = {"comm", "stack"}});
  const profile::FrameId frame = builder.intern(profile::Frame{builder.intern("main")});
  for (const char* comm : {"pool-1-thread-7", "pool-2-thread-4", "kworker/13:0", "python3"})
    builder.add_row(0, {{builder.intern(comm), 0}, {frame}, 1, 1000});
  const std::string body = exporting::encode_push(std::move(builder).finish(), {}).at(0).body();
  EXPECT_EQ(run_bpfsamp({"report", TempDir().write("p.pb.gz", decode_with_protoc(body).at(0).pprof),
                         "--format", "folded"})
                .out,
            "pool-*-thread-*;main 2\nkworker/*:*;main 1\npython3;main 1\n");
}

// Each row has one sample of 1,000.
profile::Profile profile_of(const profile::EventProfile& event, int rows) {
  profile::Builder builder;
  builder.add_event(event);
  for (int row = 0; row < rows; ++row) {
    const profile::Frame frame{builder.intern(fmt::format("{:x<250}", row))};
    builder.add_row(0, {{builder.intern("app"), 0}, {builder.intern(frame)}, 1, 1000});
  }
  profile::Profile profile = std::move(builder).finish();
  profile.events[0].samples.counted = rows;
  profile.start_unix_ns = unix_ns();
  return profile;
}

TEST(PushRequests, EveryPartOfALargeProfileIsKept) {
  constexpr int kRows = 17'000;
  const profile::Profile whole =
      profile_of({.name = "cpu-clock", .unit = "nanoseconds", .keys = {"comm", "stack"}}, kRows);
  Pyroscope store;
  EXPECT_NE(
      store.ingest({{"__name__", "x"}, {"service_name", "x"}}, exporting::to_portable_pprof(whole)),
      "");
  uint64_t counted = 0;
  for (const exporting::PushRequest& request : exporting::encode_push(whole, {})) {
    counted += request.samples();
    // The second is a replica.
    for (int time = 0; time < 2; ++time) EXPECT_EQ(store.push(request.body()).body, "");
  }
  EXPECT_EQ(counted, kRows);
  EXPECT_EQ(store.samples_of("host"), kRows);
}

TEST(PushRequests, TypesAndPeriodsAreThoseThatStoresExpect) {
  const Labels labels = {{"__name__", "process_cpu"}, {"service_name", "x"}};
  for (const auto& [name, unit, type, period] :
       {std::tuple("cpu-clock", "nanoseconds", "cpu", 10'101'010),
        std::tuple("cycles:pp", "count", "cycles_pp", 1000),
        std::tuple("page-faults", "count", "page_faults", 1000)}) {
    // On an idle machine, the periods between samples are long.
    const profile::Profile profile =
        profile_of({.name = name,
                    .unit = unit,
                    .frequency = 99,
                    .keys = {"comm", "stack"},
                    .samples = {.seen = 3, .periods_seen = 1'874'999'979}},
                   3);
    Pyroscope store;
    EXPECT_THAT(store.ingest(labels, formats::to_pprof(profile)), HasSubstr("sample type"));
    ASSERT_EQ(store.ingest(labels, exporting::to_portable_pprof(profile)), "");
    EXPECT_EQ(store.kept().at(0).types.at(1), type);
    EXPECT_EQ(store.kept().at(0).period, period);
  }
}

}  // namespace
}  // namespace bpfsamp::test
