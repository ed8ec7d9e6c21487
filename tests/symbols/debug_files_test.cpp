#include <arpa/inet.h>
#include <sys/socket.h>

#include <atomic>
#include <future>
#include <thread>

#include "base/confined_open.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

using testing::Each;

std::string build_id_path(const std::string& name) {
  const std::string id = build_id(program(name));
  return fmt::format("usr/lib/debug/.build-id/{}/{}.debug", id.substr(0, 2), id.substr(2));
}

TEST_F(Names, ADebugFileByBuildIdInsideTheRoot) {
  copy_program("stripped", root, "bin/app");
  copy_program("stripped.debug", root, build_id_path("stripped"));
  const CodeFile file = code_file("/bin/app", root.path());
  EXPECT_THAT(hot_places(file), Contains(hot_loop()));
  EXPECT_EQ(names.variable(file, symbol_extent(program("bfd_pie"), "sink").address), "sink");
}

TEST_F(Names, ADebugFileByLinkInEachUsualPlace) {
  for (const std::string place : {"bin/", "bin/.debug/", "usr/lib/debug/bin/"}) {
    const TempDir other;
    copy_program("linked", other, "bin/app");
    copy_program("stripped.debug", other, place + "stripped.debug");
    EXPECT_THAT(hot_places(code_file("/bin/app", other.path())), Contains(hot_loop())) << place;
  }
}

TEST_F(Names, ALinkedDebugFileThatIsGoneByTheEnd) {
  copy_program("linked", root, "app");
  const std::string debug = copy_program("stripped.debug", root, "stripped.debug");
  const CodeFile file = code_file("/app", root.path());
  unlink(debug.c_str());
  EXPECT_THAT(hot_places(file), Contains(hot_loop()));
}

TEST_F(Names, WithoutABuildIdTheChecksumDecides) {
  const Extent hot = hot_code();
  Extent moved = section_extent(program("without_id"), ".text");
  moved.offset += hot.offset - section_extent(program("bfd_pie"), ".text").offset;
  copy_program("without_id", root, "app");
  copy_program("without_id.debug", root, "without_id.debug");
  EXPECT_EQ(names.function(code_file("/app", root.path()), moved.offset), "hot_a");
  output_of("echo >>" + root / "without_id.debug");
  EXPECT_THAT(names.function(code_file("/app", root.path()), moved.offset), StartsWith("app+0x"));
}

TEST_F(Names, TheDebugFileOfAnotherBuildIsRefused) {
  copy_program("linked", root, "app");
  copy_program("other", root, "stripped.debug");
  copy_program("other", root, build_id_path("stripped"));
  EXPECT_THAT(hot_places(code_file("/app", root.path())), Each(StartsWith("app+0x")));
}

TEST_F(Names, ALinkCannotLeadOutOfTheRoot) {
  copy_program("linked", root, "app");
  ASSERT_EQ(symlink(program("stripped.debug").c_str(), (root / "stripped.debug").c_str()), 0);
  EXPECT_THAT(hot_places(code_file("/app", root.path())), Each(StartsWith("app+0x")));
  EXPECT_THAT(hot_places(code_file(root / "app")), Contains(hot_loop()));
}

TEST_F(Names, AFifoInThePlaceOfADebugFileIsNotOpened) {
  copy_program("linked", root, "app");
  copy_program("shared_dwarf", root, "shared");
  for (const char* name : {"stripped.debug", "shared.dwz"}) {
    ASSERT_EQ(mkfifo((root / name).c_str(), 0600), 0);
  }
  EXPECT_THAT(hot_places(code_file("/app", root.path())), Each(StartsWith("app+0x")));
  EXPECT_THAT(hot_places(code_file("/shared", root.path())), Each(StartsWith("hot_a")));
}

TEST_F(Names, ConfinedOpenTakesOnlyRegularFilesInside) {
  root.write("inner/data", "inside");
  root.write("data", "outside");
  const Fd inner(open((root / "inner").c_str(), O_PATH | O_CLOEXEC));
  EXPECT_EQ(must(read_all(must(open_regular_in_root(inner.get(), "../data")).get(), "", 99)),
            "inside");
  for (const char* path : {"/dev/null", "/proc/self/status", "/"}) {
    EXPECT_THAT(error_of(open_regular(path)), HasSubstr("is not a regular file"));
  }
}

TEST_F(Names, MiniDebugInfo) { EXPECT_THAT(hot_places(code_file(program("mini"))), Each("hot_a")); }

// A debuginfod server on the loopback interface that has one file.
class MockDebuginfod {
 public:
  MockDebuginfod(const TempDir& cache, std::string body, std::function<void()> on_request = [] {}) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (bind(socket_.get(), generic, size) != 0 || listen(socket_.get(), 4) != 0 ||
        getsockname(socket_.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    setenv("DEBUGINFOD_URLS", fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port)).c_str(),
           1);
    setenv("DEBUGINFOD_CACHE_PATH", (cache / "cache").c_str(), 1);
    setenv("no_proxy", "127.0.0.1", 1);
    thread_ = std::jthread([this, body = std::move(body), on_request = std::move(on_request)] {
      const std::string wanted = "GET /buildid/" + build_id(program("stripped")) + "/debuginfo ";
      for (Fd client; (client = Fd(accept(socket_.get(), nullptr, nullptr))).valid();) {
        std::string request(4096, '\0');
        if (read(client.get(), request.data(), request.size()) <= 0) continue;
        ++requests;
        on_request();
        const bool found = request.starts_with(wanted);
        const std::string answer = fmt::format(
            "HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
            found ? "200 OK" : "404 Not Found", found ? body.size() : 0, found ? body : "");
        send(client.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
      }
    });
  }
  ~MockDebuginfod() {
    stop();
    unsetenv("DEBUGINFOD_URLS");
  }
  void stop() const { shutdown(socket_.get(), SHUT_RDWR); }

  std::atomic<int> requests = 0;

 private:
  Fd socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::jthread thread_;
};

TEST_F(Names, DebuginfodIsAskedOnlyByLocateAndOnlyWhenConfigured) {
  MockDebuginfod server(root, must(read_file(program("stripped.debug"))));
  const CodeFile file = code_file(program("stripped"));
  EXPECT_THAT(hot_places(file), Each(StartsWith("stripped+0x")));  // Made without the variable.
  Symbolizer online(Detail::kCheap);
  EXPECT_THAT(online.function(file, hot_code().offset), StartsWith("stripped+0x"));
  EXPECT_THAT(describe_all(online, code_file(program("bfd_pie")), hot_code()),
              Contains(hot_loop()));
  EXPECT_EQ(server.requests, 0);

  EXPECT_THAT(describe_all(online, file, hot_code()), Contains(hot_loop()));
  EXPECT_EQ(server.requests, 1);
  const Extent unknown = symbol_extent(program("other"), "hot_b");
  EXPECT_THAT(describe_all(online, code_file(program("other")), unknown), Each("hot_b"));
  EXPECT_EQ(server.requests, 2);
  EXPECT_THAT(online.take_warnings(), IsEmpty());
}

TEST_F(Names, AWrongFileFromDebuginfodIsRefused) {
  const MockDebuginfod server(root, must(read_file(program("other"))));
  Symbolizer online(Detail::kCheap);
  EXPECT_THAT(describe_all(online, code_file(program("stripped")), hot_code()),
              Each(StartsWith("stripped+0x")));
  EXPECT_EQ(server.requests, 1);
}

TEST_F(Names, ADeadDebuginfodCostsOneWarning) {
  const MockDebuginfod server(root, "");
  server.stop();
  Symbolizer online(Detail::kCheap);
  for (const char* name : {"stripped", "other"}) {
    EXPECT_THAT(online.locate(code_file(program(name)), hot_code().offset).frames,
                testing::SizeIs(1));
  }
  EXPECT_THAT(online.take_warnings(), ElementsAre(HasSubstr("DEBUGINFOD_URLS")));
}

}  // namespace
}  // namespace bpfsamp::test
