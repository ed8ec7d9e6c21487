// What it adds to a context switch and to a system call, within the scope and outside it.
#include <sys/syscall.h>

#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "base/files.h"
#include "measure.h"
#include "parts.h"

namespace bpfsamp::benchmark {
namespace {

// On the last CPU, so that the tools' own work can go elsewhere.
class Switcher {
 public:
  explicit Switcher(const std::string& mode)
      : child_({"taskset", "-c", std::to_string(sysconf(_SC_NPROCESSORS_ONLN) - 1),
                test::build_path("tools/benchmark/switcher"), mode}) {
    await_output(0);
  }

  [[nodiscard]] std::string pid() const { return std::to_string(child_.pid()); }
  [[nodiscard]] double time_ns() const {
    const size_t before = child_.out().size();
    child_.signal(SIGUSR1);
    await_output(before);
    return std::stod(child_.out().substr(before));
  }

 private:
  void await_output(size_t before) const {
    if (!test::eventually([&] { return child_.out().size() > before; }))
      throw std::runtime_error("no switcher: " + child_.err());
  }

  test::Child child_;
};

struct Watcher {
  std::string name;
  Arguments call;
  std::string proof;              // Its report has this if it saw the work.
  std::vector<double> inside_ns;  // Both are added to the time without it, just before.
  std::vector<double> outside_ns;

  [[nodiscard]] double inside() const { return quantile(inside_ns, 0.5); }
};

// No sign of being attached is common to the tools. But each then stops using the CPU.
void await_quiet(const test::Child& tool) {
  std::string before;
  std::ignore = test::eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(150));
    const std::string times =
        read_value(fmt::format("/proc/{}/schedstat", tool.pid())).value_or("");
    return std::stod(times) - std::atof(std::exchange(before, times).c_str()) < 2e6;
  });
}

void compare_watchers(const Run& run, const std::string& what, const Switcher& inside,
                      const Switcher& outside, std::vector<Watcher>& watchers) {
  std::vector<double> bare_ns;
  for (int round = 0; round < (run.rounds + 2) / 3; ++round) {
    for (Watcher& watcher : watchers) {
      bare_ns.push_back(inside.time_ns());
      const double bare_outside_ns = outside.time_ns();
      test::Child tool(watcher.call);
      await_quiet(tool);
      watcher.outside_ns.push_back(outside.time_ns() - bare_outside_ns);
      watcher.inside_ns.push_back(inside.time_ns() - bare_ns.back());
      tool.signal(SIGINT);
      const test::Outcome outcome = tool.wait();
      if ((outcome.out + outcome.err).find(watcher.proof) == std::string::npos)
        throw std::runtime_error(watcher.name + " saw nothing: " + outcome.err);
    }
  }
  fmt::print("\n| Tool | Added to {} of {:.0f} ns | Outside the scope |\n|---|---|---|\n", what,
             quantile(bare_ns, 0.5));
  for (const Watcher& watcher : watchers) {
    fmt::print("| {} | {:.0f} ns | {:.0f} ns |\n", watcher.name, watcher.inside(),
               quantile(watcher.outside_ns, 0.5));
  }
}

Watcher our_watcher(const Switcher& inside, const Arguments& query, const std::string& proof) {
  Arguments call{test::build_path("bpfsamp"), "run", "-p", inside.pid()};
  call.insert(call.end(), query.begin(), query.end());
  return {fmt::format("`{}`", fmt::join(query, " ")), call, proof};
}

}  // namespace

void measure_switches(Run& run) {
  const Switcher inside("switches");
  const Switcher outside("switches");
  const char* bcc = std::getenv("BCC_ROOT");
  if (bcc == nullptr) throw std::runtime_error("BCC_ROOT is not set; run tools/bench");
  const std::string libraries = fmt::format("{}/usr/lib/x86_64-linux-gnu", bcc);
  std::vector<Watcher> watchers{
      our_watcher(inside, {"-e", "off-cpu"}, "echo"),
      {"bcc `offcputime`",
       {libraries + "/ld-linux-x86-64.so.2", "--library-path", libraries,
        fmt::format("{}/usr/sbin/offcputime-libbpf", bcc), "-p", inside.pid()},
       "descend"},
      our_watcher(inside, {"-e", "wall"}, "running"),
      our_watcher(inside, {"-e", "off-cpu", "--by", "state", "--hist", "duration"}, "runnable")};
  compare_watchers(run, "a switch", inside, outside, watchers);
  run.judge("Added per context switch by off-cpu, against bcc offcputime", watchers[0].inside(),
            watchers[1].inside(), 3, 8);
}

void measure_system_calls(Run& run) {
  const Switcher inside("calls");
  const Switcher outside("calls");
  const std::string script = fmt::format(
      "tracepoint:raw_syscalls:sys_enter /pid == {0}/ {{ @start[tid] = nsecs; }} "
      "tracepoint:raw_syscalls:sys_exit /pid == {0} && @start[tid]/ "
      "{{ @ns[args->id] = hist(nsecs - @start[tid]); delete(@start[tid]); }}",
      inside.pid());
  std::vector<Watcher> watchers{
      our_watcher(inside, {"-e", "syscalls", "--by", "syscall", "--hist", "duration"}, "getppid"),
      // With room for all events, since one that is dropped costs less.
      {"`perf trace -s`", {"perf", "trace", "-s", "-m", "64M", "-p", inside.pid()}, "getppid"},
      {"bpftrace", {"bpftrace", "-e", script}, fmt::format("@ns[{}]", SYS_getppid)}};
  compare_watchers(run, "a system call", inside, outside, watchers);
  run.judge("Added per call by syscalls, against perf trace -s", watchers[0].inside(),
            watchers[1].inside(), 4, 10);
  run.judge("The same against bpftrace", watchers[0].inside(), watchers[2].inside(), 1, 2);
}

}  // namespace bpfsamp::benchmark
