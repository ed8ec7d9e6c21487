#include <sys/socket.h>

#include <csignal>

#include <fmt/core.h>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

using ClientsTest = ServeTest;

TEST_F(ClientsTest, RefusesWhatItDoesNotServe) {
  serve(kCountFaults);
  const auto status = [this](const std::string& bytes) {
    return read_reply(send_request(port_, bytes)).status;
  };
  EXPECT_EQ(get("/debug/pprof/heap").status, 404);
  EXPECT_EQ(get("/../metrics").status, 404);
  EXPECT_EQ(status("HEAD /metrics HTTP/1.0\r\n\r\n"), 200);
  EXPECT_EQ(status("POST /metrics HTTP/1.0\r\nContent-Length: 9999999999\r\n\r\n"), 405);
  EXPECT_EQ(status("GET /metrics HTTP/1.0\r\nContent-Length: 9999999999\r\n\r\n"), 413);
  EXPECT_EQ(
      status("GET /metrics HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"),
      413);
  EXPECT_THAT(get("/metrics?" + std::string(100'000, 'x')).status, ::testing::AnyOf(414, 0));
  EXPECT_THAT(get("/metrics", "X: " + std::string(100'000, 'x') + "\r\n").status,
              ::testing::AnyOf(431, 0));
  EXPECT_NE(status("\x01\xff nonsense\r\n\r\n"), 200);
  EXPECT_EQ(get("/metrics", "Host: some-site.example\r\n").status, 403);
  EXPECT_EQ(get("/metrics", "Host: localhost:1\r\n").status, 200);
}

TEST_F(ClientsTest, ManySlowClientsNeitherLockOthersOutNorPileUp) {
  serve(kCountFaults);
  const double descriptors = scrape().sum("process_open_fds");
  const Fd pull = ask("/debug/pprof/profile?seconds=200");
  sync();
  std::vector<Fd> slow;
  for (int i = 0; i < 600; ++i) {
    slow.push_back(send_request(
        port_, i % 2 == 0 ? "GET /metr" : "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"));
  }
  EXPECT_TRUE(eventually([&] { return scrape().sum("process_open_fds") <= descriptors + 65; }));
  slow.clear();
  EXPECT_TRUE(eventually([&] { return scrape().sum("process_open_fds") == descriptors + 1; }));
  server_->signal(SIGTERM);
  EXPECT_EQ(read_reply(pull).status, 200);
}

TEST_F(ClientsTest, LimitsWaitingProfilesAndFreesThePlacesOfClientsThatLeft) {
  serve(kCountFaults + Arguments{"--max-profiles", "2"});
  const Fd stays = ask("/debug/pprof/profile?seconds=200");
  Fd leaves = ask("/debug/pprof/profile?seconds=200");
  sync();
  EXPECT_EQ(get("/debug/pprof/profile?seconds=0.1").status, 429);
  leaves = Fd();
  EXPECT_EQ(get("/debug/pprof/profile?seconds=0.1").status, 200);
}

TEST_F(ClientsTest, ATokenGuardsAllButTheHealthCheck) {
  serve(kCountFaults + Arguments{"--token-file", files_.write("token", "\xef\xbb\xbfsesame\r\n")});
  EXPECT_EQ(get("/healthz").status, 200);
  for (const char* path : {"/", "/metrics", "/debug/pprof/profile?seconds=0.01"}) {
    EXPECT_EQ(get(path).status, 401);
    for (const std::string wrong :
         {"Bearer ", "Bearer sesam", "Bearer sesamesesame", "sesame", "Basic !"}) {
      EXPECT_EQ(get(path, "Authorization: " + wrong + "\r\n").status, 401) << wrong;
    }
    EXPECT_EQ(get(path, "authorization: bearer sesame\r\n").status, 200);
    EXPECT_EQ(get(path, "Authorization: Basic bWU6c2VzYW1l\r\n").status, 200);  // me:sesame
  }
  files_.write("token", "new");
  reload();
  EXPECT_EQ(get("/metrics", "Authorization: Bearer sesame\r\n").status, 401);
  EXPECT_EQ(get("/metrics", "Authorization: Bearer new\r\n").status, 200);
}

TEST_F(ClientsTest, ServesTlsAndTakesUpANewCertificate) {
  REQUIRE_PROGRAM("openssl");
  REQUIRE_PROGRAM("curl");
  make_certificate("server");
  serve(kCountFaults +
        Arguments{"--tls-cert", files_ / "server.crt", "--tls-key", files_ / "server.key"});
  const auto fetch = [this](const std::string& path) {
    const Outcome outcome =
        run({"curl", "-fsS", "--noproxy", "*", "--cacert", files_ / "server.crt",
             fmt::format("https://127.0.0.1:{}{}", port_, path)});
    return outcome.out + outcome.err;
  };
  EXPECT_THAT(fetch("/metrics"), HasSubstr("bpfsamp_seen_samples_total"));
  EXPECT_THAT(fetch("/debug/pprof/profile?seconds=0.1"), ::testing::StartsWith("\x1f\x8b"));
  EXPECT_NE(get("/metrics").status, 200);

  make_certificate("server");
  EXPECT_THAT(fetch("/healthz"), HasSubstr("curl: (60)"));
  EXPECT_THAT(reload(), HasSubstr("reloaded"));
  EXPECT_EQ(fetch("/healthz"), "ok\n");

  make_certificate("other");
  rename((files_ / "other.key").c_str(), (files_ / "server.key").c_str());
  EXPECT_THAT(reload(), HasSubstr("its own key"));
  EXPECT_EQ(fetch("/healthz"), "ok\n");
}

}  // namespace
}  // namespace bpfsamp::test
