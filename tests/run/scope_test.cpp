#include <csignal>

#include "run/fixture.h"
#include "support/cgroup.h"

namespace bpfsamp::test {
namespace {

using Scope = Sampling;

TEST_F(Scope, CommandIncludesDescendantsAndNobodyElse) {
  const Child outsider({workload(), "ramp", "100000000000"});
  const ReportEvent event = sample(
      {"-e", probe_event(), "--by", "sym", "sh", "-c", workload() + " threads 100 children 7; :"});
  EXPECT_EQ(event.by("sym"), (Tally{{"probe", 407}}));
}

TEST_F(Scope, CommandIsSampledFromItsFirstInstruction) {
  const ReportEvent event = sample({"-e", "page-faults:u", "--by", "comm,dso", workload()});
  EXPECT_EQ(event.by("comm"), (Tally{{"workload", event.seen}}));
  EXPECT_THAT(event.by("dso"), testing::Contains(testing::Key(testing::StartsWith("ld"))));
}

TEST_F(Scope, ProcessIncludesPresentAndFutureThreadsAndEndsWithIt) {
  for (const std::string& event : {probe_event(), "uprobe:" + workload() + ":probe"}) {
    std::remove((folder / "go").c_str());
    Child target(waiting({"old-and-new-threads", "200"}));
    await_ready(target);
    Child sampler(run_to_file({"-e", event, "-p", std::to_string(target.pid())}));
    await_sampling(sampler);
    go();
    ASSERT_EQ(sampler.wait().status, 0);
    EXPECT_EQ(saved().with_stack("*;worker;ramp;probe"), 1000U) << event;
  }
}

TEST_F(Scope, AProcessWhoseMainThreadHasEnded) {
  Child target(waiting({"leave-to-thread", "1000"}));
  await_ready(target);
  ASSERT_TRUE(eventually([&] {
    return must(read_file(fmt::format("/proc/{}/stat", target.pid()))).find(") Z") !=
           std::string::npos;
  }));
  Child sampler(
      run_to_file({"-e", "uprobe:" + workload() + ":probe", "-p", std::to_string(target.pid())}));
  await_sampling(sampler);
  go();
  ASSERT_EQ(sampler.wait().status, 0);
  EXPECT_EQ(saved().with_stack("*;worker;ramp;probe"), 1000U);
}

TEST_F(Scope, ChildrenThatExistAlreadyAreTakenInOrPointedTo) {
  for (const Arguments& option : {Arguments{}, Arguments{"--children"}}) {
    std::remove((folder / "go").c_str());
    Child target(waiting({"leave-to-child", "1000"}));
    await_ready(target);
    Child sampler(
        run_to_file(option + Arguments{"-e", probe_event(), "-p", std::to_string(target.pid())}));
    await_sampling(sampler);
    go();
    ASSERT_EQ(sampler.wait().status, 0);
    EXPECT_EQ(saved().with_stack("*;worker;ramp;probe"), option.empty() ? 0 : 1000U);
    EXPECT_EQ(saved().text.find("add --children") != std::string::npos, option.empty());
  }
}

TEST_F(Scope, LaterChildrenOfAProbedProcessAreTakenInOrPointedTo) {
  for (const Arguments& option : {Arguments{}, Arguments{"--children"}}) {
    std::remove((folder / "go").c_str());
    Child target(
        {"sh", "-c", "until [ -e $1 ]; do :; done; $0 ramp 100; :", workload(), folder / "go"});
    Child sampler(run_to_file(option + Arguments{"-e", "uprobe:" + workload() + ":probe", "-p",
                                                 std::to_string(target.pid())}));
    await_sampling(sampler);
    go();
    ASSERT_EQ(sampler.wait().status, 0);
    EXPECT_EQ(saved().with_stack("*;ramp;probe"), option.empty() ? 0 : 100U);
    EXPECT_EQ(saved().text.find("have no probe") != std::string::npos, option.empty());
  }
}

TEST_F(Scope, CommandRunsAsTheChosenUserWithTheChosenEnvironment) {
  EXPECT_EQ(run(run_to_file({"--user", "nobody", "sh", "-c", "id -un; id -G; echo $USER"})).out,
            "nobody\n65534\nnobody\n");
  const Child other({"env", "-i", "ONLY=this", "sh", "-c", "echo ready; sleep 600"});
  await_ready(other);
  EXPECT_EQ(
      run(run_to_file({"--user", "65534", "--env-from", std::to_string(other.pid()), "env"})).out,
      "ONLY=this\n");
  EXPECT_THAT(run(run_to_file({"--user", "no-such-user", "true"})).err,
              HasSubstr("there is no user"));
}

TEST_F(Scope, CommandPrintsBesideAFormatOnStdout) {
  const Outcome outcome = run_bpfsamp({"run", "--format", "json", "echo", "hello"});
  EXPECT_EQ(parse_report(outcome.out).size(), 1U);
  EXPECT_THAT(outcome.err, testing::StartsWith("hello\n"));
  EXPECT_THAT(run_bpfsamp({"run", "echo", "hello"}).out, testing::StartsWith("hello\n"));
}

TEST_F(Scope, CgroupIncludesDescendantsAndNobodyElse) {
  const TestCgroup parent("scope");
  const std::string child = parent.make("child");
  const Child outsider({workload(), "ramp", "100000000000"});
  for (const std::string& event : {probe_event(), "uprobe:" + workload() + ":probe"}) {
    const ReportEvent result = sample(Arguments{"-e", event, "--cgroup", parent.path(), "--"} +
                                      in_cgroup(child, {workload(), "ramp", "250"}));
    EXPECT_EQ(result.seen, 250U) << event;
    EXPECT_EQ(result.with_stack("*;main;ramp;probe"), 250U) << event;
  }
}

TEST_F(Scope, CpusNarrowAnotherScope) {
  if (sysconf(_SC_NPROCESSORS_ONLN) < 2) GTEST_SKIP() << "needs two CPUs";
  const TestCgroup group("cpus");
  const std::string script =
      fmt::format("taskset -c 0 {0} ramp 30; taskset -c 1 {0} ramp 50", workload());
  const ReportEvent event = sample(
      Arguments{"-e", probe_event(), "--cgroup", group.path(), "-C", "1", "--by", "cpu", "--"} +
      group.inside({"sh", "-c", script}));
  EXPECT_EQ(event.by("cpu"), (Tally{{"1", 50}}));
}

TEST_F(Scope, TaskFieldsAreTheTasks) {
  Child target(Arguments{"setpriv", "--reuid=4321"} +
               Arguments{"sh", "-c", "echo ready; while :; do :; done"});
  await_ready(target);
  const std::string pid = std::to_string(target.pid());
  const ReportEvent event =
      sample({"-e", "cpu-clock", "-p", pid, "-d", "300ms", "--by", "pid,tid,uid,comm"});
  ASSERT_EQ(event.rows.size(), 1U);
  EXPECT_EQ(event.rows[0].key, (std::map<std::string, std::string>{
                                   {"pid", pid}, {"tid", pid}, {"uid", "4321"}, {"comm", "sh"}}));
}

TEST_F(Scope, SignalsGiveTheFullReport) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    Child sampler(
        run_to_file(Arguments{"-e", probe_event()} + waiting({"ramp", "123", "await", "0"})));
    await_ready(sampler);
    sampler.signal(number);
    EXPECT_EQ(sampler.wait().status, 128 + number);
    EXPECT_EQ(saved().counted, 123U);
    std::remove((folder / "out.json").c_str());
  }
}

TEST_F(Scope, DurationEndsTheCommand) {
  EXPECT_EQ(Child(run_to_file({"-d", "100ms", "sleep", "1000"})).wait().status, 0);
}

TEST_F(Scope, CommandKeepsItsStatusArgumentsAndSignals) {
  const Outcome outcome =
      run(run_to_file({"--", "sh", "-c", "echo \"$@\"; grep SigBlk /proc/self/status; exit 7", "sh",
                       "-e", "--", "[a,b]"}));
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.out, "-e -- [a,b]\nSigBlk:\t0000000000000000\n");
  EXPECT_EQ(run(run_to_file({"echo", "-g", "--", "-a"})).out, "-g -- -a\n");
}

}  // namespace
}  // namespace bpfsamp::test
