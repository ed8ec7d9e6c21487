#include <csignal>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

class ProfilesTest : public ServeTest {
 protected:
  // One line for each stack, with its keys and its count.
  std::string folded(const Reply& reply) {
    EXPECT_EQ(reply.status, 200) << reply.body;
    return run_bpfsamp({"report", files_.write("pulled.pb.gz", reply.body), "--format", "folded"})
        .out;
  }
};

TEST_F(ProfilesTest, GoToolPprofReadsTheUrl) {
  REQUIRE_PROGRAM("go");
  serve({"-e", "cpu-clock", "-F", "499", "--by", "cpu"});
  const Child web(in_cgroup(container("web"), {burn(), "spin", "60000"}));
  const std::string raw = pprof({"-raw", url("/debug/pprof/profile?seconds=1")});
  EXPECT_THAT(raw, AllOf(HasSubstr("hot_alpha"), HasSubstr(" main "), HasSubstr("container:[web]"),
                         HasSubstr("comm:[burn_alpha]"), HasSubstr("cpu/nanoseconds")));
  EXPECT_THAT(pprof({"-raw", url("/debug/pprof/profile?seconds=9999")}),
              HasSubstr("--max-seconds"));
}

TEST_F(ProfilesTest, NoRunTimeAddressLeaves) {
  REQUIRE_PROGRAM("go");
  serve({"-e", "cpu-clock", "-F", "999"});
  const Child load(top_->inside({"dd", "if=/dev/zero", "of=/dev/null", "bs=4k"}));
  const std::string raw = pprof({"-raw", url("/debug/pprof/profile?seconds=1")});
  EXPECT_THAT(raw, AllOf(HasSubstr("_[k]"), HasSubstr("libc.so")));
  EXPECT_THAT(raw, Not(::testing::ContainsRegex("0x[0-9a-f]{9}")));
}

TEST_F(ProfilesTest, OverlappingRequestsEachGetTheirOwnWindowAndPart) {
  serve(kCountFaults + Arguments{"-e", "minor-faults"});
  const std::string web = container("web");
  const std::string path = "/debug/pprof/profile?seconds=200&event=page-faults";
  fault(web, 1);
  const Fd early = ask(path);
  const Fd only_db = ask(path + "&container=d*");
  sync();
  fault(web, 20);
  const Fd late = ask(path);
  sync();
  fault(web, 300);
  fault(container("db"), 4000, "beta");
  server_->signal(SIGTERM);
  EXPECT_THAT(folded(read_reply(early)),
              AllOf(HasSubstr("main;hot_alpha 320\n"), HasSubstr("hot_beta 4000\n")));
  EXPECT_THAT(folded(read_reply(late)), HasSubstr("hot_alpha 300\n"));
  const Reply narrow = read_reply(only_db);
  EXPECT_THAT(folded(narrow), HasSubstr("hot_beta 4000\n"));
  const std::string bytes = run({"gunzip", "-c", files_ / "pulled.pb.gz"}).out;
  EXPECT_THAT(
      bytes, AllOf(HasSubstr("hot_beta"), Not(HasSubstr("alpha")), Not(HasSubstr("minor-faults"))));
  EXPECT_EQ(server_->wait().status, 0);
}

TEST_F(ProfilesTest, TheFrontPageShowsRecentStacksPerContainer) {
  serve(kCountFaults);
  fault(container("web"), 10, "alpha");
  fault(container("db"), 10, "beta");
  std::ignore = scrape();
  const Reply page = get("/");
  EXPECT_THAT(page.head, HasSubstr("text/html"));
  EXPECT_THAT(page.body, AllOf(HasSubstr("hot_alpha"), HasSubstr("hot_beta")));
  EXPECT_THAT(get("/?container=db").body,
              AllOf(Not(HasSubstr("hot_alpha")), HasSubstr("hot_beta")));
}

TEST_F(ProfilesTest, ARequestCannotWidenWhatIsSampled) {
  serve(kCountFaults + Arguments{"--container", "web"});
  for (const char* parameters : {"event=cpu-clock", "query=other", "filter=1", "by=reg.ax",
                                 "seconds=0", "seconds=-1", "seconds=301", "seconds=x"}) {
    EXPECT_EQ(get(std::string("/debug/pprof/profile?") + parameters).status, 400) << parameters;
  }
  EXPECT_THAT(get("/?event=cycles").body, HasSubstr("there is event=page-faults"));
  const Fd pull = ask("/debug/pprof/profile?container=*");
  sync();
  fault(container("web"), 10, "alpha");
  fault(container("db"), 10, "beta");
  server_->signal(SIGTERM);
  EXPECT_THAT(folded(read_reply(pull)), AllOf(HasSubstr("hot_alpha 10"), Not(HasSubstr("beta"))));
}

}  // namespace
}  // namespace bpfsamp::test
