#include <sys/socket.h>

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <thread>

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/process_usage.h"
#include "base/text.h"
#include "export/push_request.h"
#include "fixture.h"
#include "formats/gzip.h"
#include "profile/builder.h"

namespace bpfsamp::test {
namespace {

constexpr int kStall = 0;
const std::string kSent = "bpfsamp_push_sent_samples_total";
const std::string kDropped = "bpfsamp_push_dropped_samples_total";
const std::string kFailures = "bpfsamp_push_failures_total";

// Refuses connections until open(). Then it answers with `status`, or never.
class MockStore {
 public:
  ~MockStore() {
    shutdown(listener_.get(), SHUT_RDWR);
    if (thread_.joinable()) thread_.join();
  }

  void open() {
    listen(listener_.get(), 16);
    thread_ = std::thread([this] {
      for (Fd client;
           (client = Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))).valid();) {
        handle(std::exchange(client, Fd()));
      }
    });
  }

  [[nodiscard]] std::string url() const {
    return fmt::format("http://127.0.0.1:{}", port_of(listener_));
  }
  [[nodiscard]] std::vector<Reply> received() const {
    const std::lock_guard lock(mutex_);
    return received_;
  }

  std::atomic<int> status = 200;
  std::atomic<int> retry_after = 0;

 private:
  void handle(Fd client) {
    const int answer = status;
    if (answer == kStall) {
      stalled_.push_back(std::move(client));
      return;
    }
    Reply request{answer};
    for (char byte = 0; !request.head.ends_with("\r\n\r\n"); request.head += byte) {
      if (read(client.get(), &byte, 1) != 1) return;
    }
    request.body.resize(std::stoul(request.head.substr(request.head.find("Content-Length:") + 15)));
    recv(client.get(), request.body.data(), request.body.size(), MSG_WAITALL);
    const std::lock_guard lock(mutex_);
    received_.push_back(request);
    const std::string reply = fmt::format(
        "HTTP/1.1 {} X\r\nRetry-After: {}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n",
        answer, retry_after.load());
    send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  Fd listener_ = bind_loopback();
  mutable std::mutex mutex_;
  std::vector<Reply> received_;
  std::vector<Fd> stalled_;
  std::thread thread_;
};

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

  MockStore store_;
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
  serve(kCountFaults + Arguments{"--push", store_.url(), "--push-interval", "100ms"});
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
  EXPECT_EQ(page.sum(kDropped), 0);
  EXPECT_EQ(page.sum("bpfsamp_push_queue_bytes"), 0);
  EXPECT_THAT(server_->err(), AllOf(HasSubstr("cannot push"), HasSubstr("pushing works again")));
}

TEST_F(PushTest, HeedsRetryAfterAndDoesNotRepeatWhatWasRejected) {
  store_.status = 400;
  store_.open();
  serve(kCountFaults + Arguments{"--push", store_.url(), "--push-interval", "100ms"});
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
  store_.status = kStall;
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
  const std::string body = exporting::encode_push(std::move(builder).finish(), {}).at(0).body;
  EXPECT_THAT(formats::gunzip(decode_with_protoc(body).at(0).pprof, SIZE_MAX).value(),
              AllOf(HasSubstr("runnable"), testing::Not(HasSubstr("holder"))));
}

TEST(PushRequests, ALargeProfileIsCutToPyroscopesLimits) {
  REQUIRE_PROGRAM("protoc");
  profile::Builder builder;
  builder.add_event({.name = "cpu-clock", .unit = "nanoseconds", .keys = {"comm", "stack"}});
  constexpr int kRows = 17'000;
  for (int row = 0; row < kRows; ++row) {
    const profile::Frame frame{builder.intern(fmt::format("{:x<250}", row))};
    builder.add_row(0, {{builder.intern("app"), 0}, {builder.intern(frame)}, 1, 1000});
  }
  uint64_t counted = 0;
  size_t decoded = 0;
  for (const exporting::PushRequest& request :
       exporting::encode_push(std::move(builder).finish(), {})) {
    counted += request.samples;
    size_t plain_bytes = 0;
    for (const PushedSeries& series : decode_with_protoc(request.body)) {
      EXPECT_EQ(series.labels.at("__name__"), "process_cpu");
      EXPECT_EQ(series.labels.at("service_name"), "host");
      plain_bytes += formats::gunzip(series.pprof, SIZE_MAX).value().size();
      const TempDir scratch;
      const size_t samples = std::stoul(shell("gunzip < " + scratch.write("p", series.pprof) +
                                              " | protoc --decode_raw | grep -c '^2[ :]'")
                                            .out);
      EXPECT_LE(samples, 16'000);
      decoded += samples;
    }
    EXPECT_LT(plain_bytes, 2'000'000);
  }
  EXPECT_EQ(counted, kRows);
  EXPECT_EQ(decoded, kRows);
}

}  // namespace
}  // namespace bpfsamp::test
