// off-cpu and wall against a program that times itself.
#include <linux/bpf.h>

#include <filesystem>
#include <fstream>

#include <nlohmann/json.hpp>

#include "run/fixture.h"
#include "support/cgroup.h"
#include "waiting/waiter.h"

namespace bpfsamp::test {
namespace {

using testing::ElementsAre;
using testing::Key;

// A cgroup that may use a fifth of a CPU. Its path is empty if the machine cannot make one.
class Throttle {
 public:
  Throttle() {
    for (const auto& [mount, file] :
         {std::pair{"/sys/fs/cgroup/cpu", "cpu.cfs_quota_us"}, {"/sys/fs/cgroup", "cpu.max"}}) {
      std::string path = std::string(mount) + "/bpfsamp-test-XXXXXX";
      if (!path_.empty() || mkdtemp(path.data()) == nullptr) continue;
      if (std::filesystem::exists(path + '/' + file)) {
        std::ofstream(path + '/' + file) << "20000";
        path_ = path;
      } else {
        rmdir(path.c_str());
      }
    }
  }
  Throttle(const Throttle&) = delete;
  Throttle& operator=(const Throttle&) = delete;
  ~Throttle() { rmdir(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

class Waits : public Sampling {
 protected:
  void record(const Arguments& options, const Arguments& command) {
    // The waiter syncs a file in its folder.
    const Outcome outcome =
        run(Arguments{"sh", "-c", R"(cd "$0" && exec "$@")", build_path("tests/waiting")} +
            run_to_file(options + Arguments{"--"} + command));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    truth = own_timings(outcome.out);
    event = saved();
    EXPECT_EQ(event.lost, 0U) << event.text;
  }

  // Of the rows whose keys match these globs.
  [[nodiscard]] double time_of(const std::map<std::string, std::string>& globs) const {
    double sum = 0;
    for (const ReportRow& row : event.rows) {
      const auto matches = [&](const auto& glob) {
        return glob_matches(glob.second, row.key.at(glob.first));
      };
      if (std::ranges::all_of(globs, matches)) sum += static_cast<double>(row.total);
    }
    return sum;
  }

  // Some kernels hide the switches from certain tasks. The waits that end in those have no stack.
  void expect_time_under(const std::string& function, const std::string& name, double tolerance) {
    ASSERT_EQ(truth[name].size(), 1U);
    const auto& [thread, ns] = *truth[name].begin();
    const double ratio = time_of({{"tid", thread}, {"stack", "*;" + function + "*"}}) / ns;
    const double hidden = time_of({{"tid", thread}, {"stack", R"(\[truncated\])"}}) / ns;
    RecordProperty(name, fmt::format("{:.3f}, and {:.3f} without a stack", ratio, hidden));
    EXPECT_THAT(ratio, AllOf(Ge(1 - tolerance - std::min(hidden, 0.25)), Le(1 + tolerance)))
        << name;
  }

  void expect_whole_account(const Arguments& mode, const Arguments& functions) {
    record({"-e", "wall", "--by", "tid,state,stack"}, Arguments{waiter()} + mode);
    for (const std::string& name : functions) expect_time_under("mix;" + name, name, 0.05);
    ASSERT_EQ(truth["life"].size(), 2U);
    for (const auto& [thread, ns] : truth["life"]) {
      RecordProperty("life" + thread,
                     fmt::format("{:.3f}; of its span {:.3f}", time_of({{"tid", thread}}) / ns,
                                 time_of({{"tid", thread}}) / truth["span"][thread]));
      EXPECT_THAT(time_of({{"tid", thread}}), is_life_of(thread, truth));
    }
    EXPECT_GT(time_of({{"state", "sleep"}, {"stack", "*;take_lock;*futex*"}}), 0);
    EXPECT_EQ(time_of({{"state", "sleep"}, {"stack", "*;compute;*"}}), 0);
  }

  void expect_crowd_to_add_up(size_t threads) {
    const Child crowd({waiter(), "crowd", std::to_string(threads - 1)});
    await_ready(crowd);
    const Outcome outcome = run(run_to_file(
        {"-e", "wall", "--by", "tid,stack", "-p", std::to_string(crowd.pid()), "-d", "2s"}));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    event = saved();
    const double span =
        nlohmann::json::parse(must(read_file(folder / "out.json"))).at("duration_ns");
    const Tally totals = event.totals_by("tid");
    ASSERT_EQ(totals.size(), threads);
    double worst = 0;
    for (const auto& [thread, ns] : totals)
      worst = std::max(worst, std::abs((static_cast<double>(ns) / span) - 1));
    RecordProperty("worst", std::to_string(worst));
    EXPECT_LT(worst, 0.02) << event.text;
    const size_t sleepers = (threads / 2) + 1;  // With the main thread.
    EXPECT_NEAR(time_of({{"stack", "*;*;sleep_for_ever;read_pipe;*pipe_read_*"}}) / span / sleepers,
                1, 0.01);
    EXPECT_NEAR(time_of({{"stack", "_start;*;main;*read_pipe;*"}}) / span, 1, 0.001);
  }

  std::map<std::string, std::map<std::string, double>> truth;
  ReportEvent event;
};

TEST_F(Waits, EachIsUnderItsFunctionAndAThreadAddsUpToItsLife) {
  expect_whole_account({"mixed", "5000"},
                       {"read_pipe", "take_lock", "short_sleeps", "sync_file", "compute"});
}

TEST_F(Waits, ThreadsMayMoveBetweenCpus) {
  expect_whole_account({"hopping", "3000"}, {"read_pipe", "take_lock"});
}

TEST_F(Waits, AThreadThatRunsOnlyForMomentsAddsUpToo) {
  record({"-e", "wall", "--by", "tid,stack"}, {waiter(), "naps", "1500"});
  expect_time_under("nap_to_the_end", "naps", 0.02);
}

TEST_F(Waits, ThreadsThatNeverRunAreCounted) { expect_crowd_to_add_up(20); }

TEST_F(Waits, TenThousandThreadsAddUp) { expect_crowd_to_add_up(10'000); }

TEST_F(Waits, ALongWaitIsSpreadOverTheTimeAxis) {
  record({"-e", "off-cpu"}, {"sleep", "3"});
  const Outcome part =
      run_bpfsamp({"report", folder / "out.json", "--time", "1s..2s", "--format", "json"});
  event = parse_report(part.out).at(0);
  EXPECT_NEAR(time_of({{"stack", "*nanosleep*"}}), 1e9, 0.5e9);
}

TEST_F(Waits, ThrottlingIsWaitingForACpu) {
  const Throttle throttle;
  if (throttle.path().empty()) GTEST_SKIP() << "needs the cpu controller";
  record({"-e", "off-cpu", "--filter", "state == 'runnable'", "--by", "tid,stack"},
         in_cgroup(throttle.path(), {waiter(), "spin", "2000"}));
  expect_time_under("main;compute;", "waited", 0.05);
  EXPECT_GT(truth["waited"].begin()->second, 1e9);
}

TEST_F(Waits, ASyncWaitsForIo) {
  if (shell("stat -f -c %T " + build_path("")).out.find("ext") != 0)
    GTEST_SKIP() << "needs a disk under the build";
  record({"-e", "off-cpu"}, {waiter(), "mixed", "300"});
  EXPECT_GT(time_of({{"state", "io"}, {"stack", "*;sync_file;fsync;*"}}), 0);
  EXPECT_EQ(time_of({{"state", "running"}}), 0);
}

TEST_F(Waits, OneLongWaitIsFoundAmongManySwitchesOfWhichFewAreWalked) {
  record({"-e", "off-cpu", "--by", "state,stack"}, {"taskset", "1", waiter(), "pingpong", "1000"});
  EXPECT_NEAR(time_of({{"stack", "*;rare_wait;*"}}) / truth["rare_wait"].begin()->second, 1, 0.05);
  EXPECT_LT(event.counted, 4000U) << "of rounds: " << truth["rounds"].begin()->second;
}

TEST_F(Waits, AHistogramHasEveryWait) {
  record(
      {"-e", "off-cpu", "--filter", "state == 'sleep' && duration > 100ms && comm == 'waiter'",
       "--by", "comm", "--hist", "duration"},
      {"sh", "-c",
       "for i in 1 2 3; do " + waiter() + " crowd 0 >/dev/null & sleep 0.3; kill $!; done; wait"});
  for (const ReportRow& row : event.rows) {
    EXPECT_EQ(row.hist.at("sum"), row.total);
  }
  EXPECT_EQ(event.by("comm")["waiter"], 3U);
}

TEST_F(Waits, TheWakerIsTheThreadOrAnInterrupt) {
  record({"-e", "off-cpu", "--filter", "comm == 'mixer' && state == 'sleep' && waker != 'mixer'",
          "--by", "waker,stack"},
         {waiter(), "mixed", "500"});
  const auto wakers_of = [this](const std::string& function) {
    Tally wakers;
    for (const ReportRow& row : event.rows) {
      if (glob_matches(function, row.key.at("stack"))) ++wakers[row.key.at("waker")];
    }
    return wakers;
  };
  EXPECT_THAT(wakers_of("*;take_lock;*"), ElementsAre(Key("holder")));
  EXPECT_THAT(wakers_of("*;short_sleeps;*"), ElementsAre(Key("[interrupt]")));
}

TEST_F(Waits, OnlyTheCgroupsThreadsCount) {
  if (!can_make_cgroups()) GTEST_SKIP() << "needs cgroup v2";
  const TestCgroup group;
  const Child inside(in_cgroup(group.make("below"), {waiter(), "crowd", "0"}));
  const Child outside({waiter(), "crowd", "0"});
  await_ready(inside);
  for (const char* name : {"off-cpu", "wall"}) {
    EXPECT_THAT(
        sample({"-e", name, "--cgroup", group.path(), "--by", "pid,sym", "-d", "100ms"}).by("pid"),
        ElementsAre(Key(std::to_string(inside.pid()))));
  }
}

TEST_F(Waits, OtherQueriesLoadNoneOfThis) {
  const auto objects_of = [](const char* name) {
    return run_bpfsamp({"run", "-e", name, "--", "sh", "-c", "cat /proc/$PPID/fdinfo/*"}).out;
  };
  const std::string task_storage = fmt::format("map_type:\t{}\n", +BPF_MAP_TYPE_TASK_STORAGE);
  EXPECT_THAT(objects_of("off-cpu"), AllOf(HasSubstr("sched_switch"), HasSubstr(task_storage)));
  EXPECT_THAT(objects_of("syscalls"), AllOf(HasSubstr("sys_enter"), HasSubstr(task_storage)));
  EXPECT_THAT(objects_of("cpu-clock"),
              testing::Not(testing::AnyOf(HasSubstr("sched_switch"), HasSubstr("sys_enter"),
                                          HasSubstr(task_storage))));
}

TEST_F(Waits, FieldsOfOtherEventsAreRefusedByName) {
  const auto refusal = [](const char* name, const char* key) {
    return run_bpfsamp({"run", "-e", name, "--by", key, "true"}).err;
  };
  EXPECT_THAT(refusal("cpu-clock", "state"), HasSubstr("does not supply 'state'"));
  EXPECT_THAT(refusal("page-faults", "waker"), HasSubstr("use -e off-cpu"));
  EXPECT_THAT(refusal("off-cpu", "retval"), HasSubstr("does not supply 'retval'"));
  EXPECT_THAT(refusal("wall", "str(ip)"), HasSubstr("does not supply str()"));
  EXPECT_THAT(refusal("wall:u", "state"), HasSubstr("takes no modifiers"));
  EXPECT_THAT(run_bpfsamp({"stat", "-e", "wall", "true"}).err, HasSubstr("not counted"));
}

}  // namespace
}  // namespace bpfsamp::test
