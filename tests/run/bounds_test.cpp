// Memory follows --max-keys and the stated budgets, whatever the sampled program does.
#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

class Bounds : public Sampling {
 protected:
  long peak_mib(const Arguments& options) {
    const Outcome outcome = run(run_to_file(options));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return kSanitized ? 0 : outcome.peak_rss_kib / 1024;
  }
};

TEST_F(Bounds, AMillionDistinctKeys) {
  EXPECT_LT(peak_mib({"-e", "uprobe:" + workload() + ":probe", "--by", "arg0", "--max-keys", "1000",
                      workload(), "ramp", "1000000"}),
            100);
  EXPECT_EQ(saved().seen, 1'000'000U);
  EXPECT_EQ(saved().rows.size(), 1001U);
}

TEST_F(Bounds, ReloadingOneLibraryBesideFiveThousand) {
  EXPECT_LT(peak_mib({"-e", probe_event(), workload(), "libraries", "5000", "reloads", "50000"}),
            64);
  EXPECT_EQ(saved().with_stack("_start;*;main;reloads;probe"), 5000U) << saved().text;
}

TEST_F(Bounds, ProgramsThatHaveLongEndedKeepTheirNames) {
  const std::string script = fmt::format(
      "cd {}; for i in $(seq 300); do cp {} p$i; ./p$i await 0 ramp 1 spin 3; done; sleep 1; rm "
      "p*; sleep 3",
      folder.path(), workload());
  const ReportEvent event = sample({"-e", probe_event(), "env", "GO=/", "sh", "-c", script});
  EXPECT_EQ(event.with_stack("_start;*;main;ramp;probe"), 300U) << event.text;
}

}  // namespace
}  // namespace bpfsamp::test
