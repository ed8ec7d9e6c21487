// Script frames under waits, system calls and probes.
#include <dlfcn.h>

#include "run/fixture.h"
#include "runtimes/installed.h"

namespace bpfsamp::test {
namespace {

// One thread sleeps for ever in line 2 and one in steps.
constexpr char kWaitingPython[] = R"(import os, threading, time
def for_ever(): time.sleep(1000)
def in_steps():
    while True: time.sleep(0.02); os.getppid()
for each in for_ever, in_steps: threading.Thread(target=each).start()
print("ready", flush=True)
)";
constexpr char kWaitingJava[] = R"(public class Main {
  static void for_ever() { nap(1000000); }
  static void in_steps() { while (true) nap(20); }
  static void nap(long ms) { try { Thread.sleep(ms); } catch (InterruptedException e) {} }
  public static void main(String[] arguments) {
    new Thread(Main::for_ever).start();
    new Thread(Main::in_steps).start();
    System.out.println("ready");
  } })";
constexpr char kWaitingJavaScript[] = R"(const {Worker, isMainThread} = require('worker_threads');
function for_ever() { nap(1000000); }
function in_steps() { for (;;) nap(20); }
function nap(ms) { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms); }
if (isMainThread) new Worker(__filename).on('message', () => { console.log('ready'); for_ever(); });
else { require('worker_threads').parentPort.postMessage(0); in_steps(); }
)";

class ScriptWaits : public InRuntime {
 protected:
  void SetUp() override {
    InRuntime::SetUp();
    if (IsSkipped()) return;
    program.emplace(command_of(by_language(kWaitingPython, kWaitingJava, kWaitingJavaScript)));
    ASSERT_TRUE(eventually([&] { return !program->out().empty(); })) << program->err();
  }

  [[nodiscard]] ReportEvent sample(const Arguments& options) const {
    return parse_report(
               sample_json(options + Arguments{"-p", std::to_string(program->pid()), "-d", "1s"}))
        .at(0);
  }

  static double seconds_with(const ReportEvent& event, const std::string& key,
                             const std::string& glob) {
    double ns = 0;
    for (const auto& [value, total] : event.totals_by(key))
      ns += glob_matches(glob, value) ? static_cast<double>(total) : 0;
    return ns / 1e9;
  }

  std::optional<Child> program;
};

// The first waits may end before the runtime has been read, on a busy machine.
TEST_P(ScriptWaits, AreUnderWaitsThatEndAndUnderThoseThatGoOn) {
  const ReportEvent event = sample({"-e", "wall"});
  EXPECT_GT(seconds_with(event, "stack", "[!\\[]*for_ever;*"), 0.9) << event.text;
  EXPECT_GT(seconds_with(event, "stack", "[!\\[]*in_steps;*"), 0.5) << event.text;
  if (language() != Language::kPython) return;
  EXPECT_GT(seconds_with(sample({"-e", "off-cpu", "--by", "srcline"}), "srcline", "*main.py:2"),
            0.9);
}

TEST_P(ScriptWaits, AreUnderSystemCallsAndProbes) {
  if (!GetParam().program.starts_with("/usr/bin/")) GTEST_SKIP() << "others call other functions";
  const std::string function =
      language() == Language::kPython ? "getppid" : "pthread_cond_timedwait";
  Dl_info libc{};
  dladdr(dlsym(RTLD_DEFAULT, "getppid"), &libc);
  const std::string probe = fmt::format("uprobe:{}:{}", libc.dli_fname, function);
  for (const Arguments& options :
       {Arguments{"-e", "syscalls", "--by", "stack"}, {"-e", probe, "--by", "retval,stack"}}) {
    const ReportEvent event = sample(options);
    EXPECT_GT(event.with_stack("[!\\[]*in_steps;*"), 5U) << event.text;
  }
}

// Python has freed its frames by the time that the wait ends.
TEST(ScriptWaitsAtExit, ADaemonThreadHasItsFrames) {
  SKIP_UNLESS_SAMPLING();
  if (!has_program("/usr/bin/python3")) GTEST_SKIP() << "needs Python";
  const Outcome outcome =
      run_bpfsamp({"run", "-e", "off-cpu", "--format", "json", "--", "/usr/bin/python3", "-c", R"(
import threading, time
def for_ever(): time.sleep(1000)
threading.Thread(target=for_ever, daemon=True).start()
time.sleep(1))"});
  EXPECT_GT(parse_report(outcome.out).at(0).with_stack("clone*;for_ever;*"), 0U) << outcome.out;
}

INSTANTIATE_TEST_SUITE_P(Installed, ScriptWaits, testing::ValuesIn(installed_runtimes()),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace bpfsamp::test
