// Shares are those of the work, whatever its tasks and its rhythm.
#include <sys/stat.h>

#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

class Proportions : public Sampling {
 protected:
  // Of the steps "spin 500" and some short tasks, at the default rate.
  void expect_measured_times(const std::string& out) const {
    constexpr double kPeriodNs = 1e9 / 997;
    const double short_ns = std::stod(out.substr(out.find("short ") + 6));
    const auto in_short = static_cast<double>(saved().with_stack("*;short_task*"));
    const auto in_long = static_cast<double>(saved().with_stack("*;main;spin*"));
    const double share = short_ns / (short_ns + 500e6);
    EXPECT_NEAR(in_short / (in_short + in_long), share, share / 10) << saved().text;
    EXPECT_GT(in_short * kPeriodNs, short_ns * 0.8);
  }
  const Arguments clock_ = {"-e", "cpu-clock"};
};

TEST_F(Proportions, ShortThreadsAndProcessesOfACommand) {
  for (const Arguments& tasks :
       {Arguments{"short-threads", "100"}, {"short-processes", "150"}, {"short-threads", "2000"}}) {
    SCOPED_TRACE(tasks[0] + tasks[1]);
    expect_measured_times(
        run(run_to_file(clock_ + Arguments{workload(), "spin", "500"} + tasks)).out);
  }
}

TEST_F(Proportions, ShortThreadsOfARunningProcess) {
  Child target(waiting({"await", "0", "spin", "500", "short-threads", "100"}));
  await_ready(target);
  Child sampler(run_to_file(clock_ + Arguments{"-p", std::to_string(target.pid())}));
  await_sampling(sampler);
  go();
  ASSERT_EQ(sampler.wait().status, 0);
  expect_measured_times(target.wait().out);
}

TEST_F(Proportions, FaultsOfProcessesThatEachHaveFewerThanAPeriod) {
  const Arguments command = {"--by", "comm", workload(), "children", "2000"};
  const auto all =
      static_cast<double>(sample(Arguments{"-e", "page-faults"} + command).rows.at(0).total);
  EXPECT_NEAR(sample(Arguments{"-e", "page-faults", "-c", "100"} + command).rows.at(0).total, all,
              all / 10);
}

TEST_F(Proportions, ASetUserIdProgramStaysInTheProfile) {
  const std::string program = folder.write("privileged", must(read_file(workload())));
  ASSERT_EQ(chown(program.c_str(), 4321, 4321), 0);
  ASSERT_EQ(chmod(program.c_str(), 04755), 0);
  const ReportEvent event = sample({"-e", "page-faults", "sh", "-c", program + " faults 1000; :"});
  EXPECT_THAT(event.with_stack("_start;*;main;touch_pages"), AllOf(Ge(1000U), Le(1002U)));
}

TEST_F(Proportions, ThinningDoesNotFallInStepWithTheProgram) {
  for (const std::string& event :
       {std::string("page-faults"), std::string("syscalls:sys_enter_getppid"), probe_event(),
        "uprobe:" + workload() + ":probe"}) {
    const ReportEvent result = sample({"-e", event, "-c", "20", workload(), "turns", "20000"});
    const uint64_t first = result.with_stack("*;first_in_turn*");
    EXPECT_NEAR(first + result.with_stack("*;second_in_turn*"), 2000, 8) << event;
    EXPECT_NEAR(first, 1000, 150) << event;  // Six standard deviations.
    for (const ReportRow& row : result.rows) EXPECT_EQ(row.total, row.samples * 20);
  }
}

}  // namespace
}  // namespace bpfsamp::test
