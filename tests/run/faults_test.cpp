// Every fault must end in a right result or a clear error. parse_report checks the accounting.
#include <csignal>
#include <thread>

#include "run/fixture.h"

namespace bpfsamp::test {
namespace {

class Faults : public Sampling {
 protected:
  // Runs the steps while the sampler is stopped.
  ReportEvent with_stopped_reader(const Arguments& options, const Arguments& steps) {
    Child target(waiting(Arguments{"await", "0"} + steps));
    await_ready(target);
    Child sampler(run_to_file(options + Arguments{"-p", std::to_string(target.pid())}));
    await_sampling(sampler);
    sampler.signal(SIGSTOP);
    go();
    target.wait();
    sampler.signal(SIGCONT);
    EXPECT_EQ(sampler.wait().status, 0);
    return saved();
  }
};

TEST_F(Faults, StoppedReaderLosesOnlyNewKeysAndSaysSo) {
  const ReportEvent event = with_stopped_reader(
      {"-e", probe_event(), "--by", "arg0", "--ring-kib", "16"}, {"heavy", "10000"});
  EXPECT_EQ(event.seen, 40000U);
  EXPECT_GT(event.lost, 0U);
  EXPECT_THAT(event.text, HasSubstr("ring_full"));
  EXPECT_EQ(event.by("arg0")["0x7"], 20000U);
}

TEST_F(Faults, StoppedReaderKeepsRepeatingStacksWhole) {
  const ReportEvent event = with_stopped_reader({"-e", probe_event()}, {"ramp", "30000"});
  EXPECT_EQ(event.with_stack("_start;*;main;ramp;probe"), 30000U) << event.text;
}

TEST_F(Faults, StoppedReaderNeverMakesUpStacks) {
  const ReportEvent event =
      with_stopped_reader({"-e", probe_event(), "--by", "arg0 % 1000,stack"}, {"ramp", "30000"});
  EXPECT_EQ(event.counted, 30000U);
  EXPECT_EQ(event.with_stack("*;main;ramp;probe") + event.with_stack("\\[truncated\\];probe"),
            30000U);
}

TEST_F(Faults, StoppedReaderSaysThatRecordsOfMappingsWereLost) {
  const ReportEvent event = with_stopped_reader({"-e", probe_event()}, {"reloads", "30000"});
  EXPECT_EQ(event.seen, 3000U);
  EXPECT_GT(event.details.at("mapping_records_lost"), 0U);
  EXPECT_THAT(event.text, HasSubstr("dropped records of memory mappings"));
}

TEST_F(Faults, ShortProcessesLeaveNoGapToTheCounter) {
  for (const Arguments& event :
       {Arguments{"page-faults", "-c", "500"}, {"cpu-clock", "-F", "20"}}) {
    const Outcome outcome =
        run_bpfsamp(Arguments{"run", "-e"} + event +
                    Arguments{"sh", "-c", "seq 100 | xargs -n1 " + workload() + " ramp"});
    EXPECT_THAT(outcome.out, AllOf(HasSubstr("0 lost"), testing::Not(HasSubstr("gave no sample"))));
  }
}

TEST_F(Faults, HighestRate) {
  const ReportEvent event = sample({"-e", "cpu-clock", "-F", "1000000", workload(), "spin", "200"});
  EXPECT_THAT(event.text, HasSubstr("the kernel's limit"));
  EXPECT_GT(event.with_stack("*;main;spin*"), 1000U);
}

TEST_F(Faults, ExecStorm) {
  const ReportEvent event = sample({"-e", probe_event(), "sh", "-c",
                                    "seq 600 | xargs -P8 -n1 " + workload() + " ramp 1 recurse"});
  EXPECT_EQ(event.with_stack("_start;*;main;ramp;probe"), 600U) << event.text;
  EXPECT_EQ(event.with_stack("_start;*;main;recurse;*probe"), 600U) << event.text;
}

TEST_F(Faults, ReusedProcessIdsKeepTheirOwnNames) {
  // In a namespace of its own, where the next ID can be chosen.
  const std::string script = fmt::format(
      "cp {0} {1}/a; cp {0} {1}/b; for i in $(seq 20); do for p in a b; do "
      "echo 499 >/proc/sys/kernel/ns_last_pid; {1}/$p ramp 50; done; done",
      workload(), folder.path());
  const Outcome outcome =
      run(Arguments{"unshare", "-pf", "--mount-proc"} +
          run_to_file({"-e", probe_event(), "--by", "pid,comm,dso", "sh", "-c", script}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const ReportEvent event = saved();
  EXPECT_EQ(event.by("pid"), (Tally{{"500", 2000}}));
  for (const ReportRow& row : event.rows) EXPECT_EQ(row.key.at("dso"), row.key.at("comm"));
}

TEST_F(Faults, TwoInstancesEachSeeEverything) {
  const ReportEvent outer =
      sample(Arguments{"-e", probe_event(), "--"} +
             run_to_file({"-e", "uprobe:" + workload() + ":touch_pages", "-e", probe_event(),
                          workload(), "faults", "1", "ramp", "400"}));
  EXPECT_EQ(outer.with_stack("*;main;ramp;probe"), 400U);
  const auto inner = parse_report(must(read_file(folder / "out.json")));
  EXPECT_EQ(inner.at(0).counted, 1U);
  EXPECT_EQ(inner.at(1).with_stack("*;main;ramp;probe"), 400U);
}

TEST_F(Faults, FullDiskAndClosedPipe) {
  const std::string call = build_path("bpfsamp") + " run -e page-faults ";
  const Outcome full = shell(call + "true >/dev/full");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.err, HasSubstr("No space left"));
  const Outcome closed = shell("set -o pipefail; " + call + "sleep 0.2 | true");
  EXPECT_LE(closed.status, 1) << "died of a signal";
}

TEST_F(Faults, LowSoftDescriptorLimitIsRaisedButNotForTheCommand) {
  const Outcome outcome = run(Arguments{"prlimit", "--nofile=16:"} +
                              run_to_file({"-e", "cs,faults,cpu-clock", "sh", "-c", "ulimit -n"}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, "16\n");
}

TEST_F(Faults, EveryLowHardLimitGivesAResultOrAnError) {
  if (test::kSanitized) GTEST_SKIP() << "a sanitizer needs descriptors and address space";
  std::vector<std::string> limits;
  for (int files = 8; files <= 88; files += 8) limits.push_back(fmt::format("--nofile={}", files));
  for (int mib = 40; mib <= 160; mib += 20) limits.push_back(fmt::format("--as={}", mib << 20));
  for (const std::string& limit : limits) {
    const Outcome outcome = run(Arguments{"prlimit", limit} +
                                run_to_file({"-e", probe_event(), workload(), "ramp", "10"}));
    if (outcome.status != 0) {
      EXPECT_EQ(outcome.status, 1) << limit << outcome.err;
      EXPECT_THAT(outcome.err, HasSubstr("limit")) << limit;
    } else if (saved().with_stack("_start;*;main;ramp;probe") != 10) {
      EXPECT_THAT(saved().text, HasSubstr("limit")) << limit;
    }
  }
}

TEST_F(Faults, SignalAtAnyStageLeavesAWholeFileOrNone) {
  for (int milliseconds = 0; milliseconds < 120; milliseconds += 8) {
    std::remove((folder / "out.json").c_str());
    Child sampler(run_to_file({"-e", "page-faults", workload(), "faults", "5000"}));
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    sampler.signal(milliseconds % 16 == 0 ? SIGTERM : SIGKILL);
    sampler.wait();
    for (const std::string& name : list_directory(folder.path())) {
      ASSERT_EQ(name, "out.json");
      EXPECT_EQ(saved().name, "page-faults");
    }
  }
}

}  // namespace
}  // namespace bpfsamp::test
