#include <csignal>

#include "base/arch.h"
#include "fixture.h"

namespace bpfsamp::test {
namespace {

class ServedCalls : public ServeTest {
 protected:
  void SetUp() override {
    if (kHostArch == Arch::kPowerPc) GTEST_SKIP() << "needs probes of whole calls";
    ServeTest::SetUp();
  }

  static std::string callee() { return build_path("tests/calls/callee"); }
  void probe(const std::string& name) {
    serve({"-e", "uprobe:" + callee() + ':' + name, "--by", "retval > 0"});
  }
  [[nodiscard]] double lost() const {
    return scrape().sum("bpfsamp_lost_samples_total", {{"reason", "return_not_seen"}});
  }
};

TEST_F(ServedCalls, OneThatCannotReturnIsLostAtTheNextScrapeAndOneThatCanIsNot) {
  probe("stayer");
  Child program(in_cgroup(container("web"), {callee(), "stays"}));
  ASSERT_TRUE(eventually([&] { return !program.out().empty(); }));
  EXPECT_EQ(lost(), 2);
  EXPECT_EQ(lost(), 2);
  program.signal(SIGKILL);
  program.wait();
  EXPECT_EQ(lost(), 4);
  EXPECT_EQ(scrape().sum("bpfsamp_seen_samples_total"), 4);
}

TEST_F(ServedCalls, ThoseBeyondTheLimitAreLostAtOnce) {
  probe("depth");
  ASSERT_EQ(run(in_cgroup(container("web"), {callee(), "overflow"})).status, 0);
  EXPECT_EQ(lost(), 40'000 - 32'768);
  // The last thousand returns bring 4 MiB of new stacks within milliseconds, to a ring of half a
  // MiB.
  const Metrics page = scrape();
  const double without_room = page.sum("bpfsamp_lost_samples_total", {{"reason", "ring_full"}});
  EXPECT_EQ(page.sum(kSamples) + without_room, 32'768) << page.text;
  EXPECT_LE(without_room, 1024);
}

}  // namespace
}  // namespace bpfsamp::test
