// What it adds to a context switch to count 200 containers.
#include <csignal>

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "measure.h"
#include "parts.h"
#include "support/cgroup.h"

namespace bpfsamp::benchmark {

void measure_counting(Run& run) {
  constexpr int kContainers = 200;
  const std::string events = "task-clock,context-switches,cpu-migrations,page-faults";
  const test::TestCgroup top;
  const test::TempDir root;
  root.write("var/lib/docker/containers/none", "");
  const test::Child fleet({"sh", "-c", R"(taskset -c 0 "$@" && trap '' USR1 && exec sleep inf)",
                           "sh", test::build_path("tools/fleet/fleet"), "switch", top.path(),
                           root.path(), std::to_string(kContainers)});
  std::vector<std::string> cgroups;
  std::ignore = test::eventually([&] {
    cgroups.clear();
    for (const std::string& name : list_directory(top.path())) {
      if (name.starts_with("docker-"))
        cgroups.push_back(top.path().substr(top.path().rfind('/') + 1) + '/' + name);
    }
    return cgroups.size() == kContainers &&
           read_value(fmt::format("/proc/{}/comm", fleet.pid())) == "sleep";
  });
  const auto switch_ns = [&fleet] {
    const size_t before = fleet.out().size();
    kill(-fleet.pid(), SIGUSR1);
    if (!test::eventually([&] { return fleet.out().size() > before; }))
      throw std::runtime_error("no fleet: " + fleet.err());
    return std::stod(fleet.out().substr(before));
  };

  const Arguments wait{"--", "sh", "-c", "echo ready >&2; exec sleep inf"};
  std::map<std::string, Arguments> tools{
      {"none", {"env"}},
      {"bpfsamp",
       {test::build_path("bpfsamp"), "stat", "-e", events, "--by", "container", "--cgroup",
        top.path(), "--host-root", root.path()}},
      {"perf",
       {"prlimit", "--nofile=20000", "perf", "stat", "-a", "-e", events, "--for-each-cgroup",
        fmt::to_string(fmt::join(cgroups, ","))}}};
  std::map<std::string, std::vector<double>> times;
  std::map<std::string, double> descriptors;
  for (int round = 0; round < (run.rounds + 2) / 3; ++round) {
    for (auto [name, call] : tools) {
      call.insert(call.end(), wait.begin(), wait.end());
      test::Child tool(call);
      if (!test::eventually([&] { return tool.err().starts_with("ready"); }))
        throw std::runtime_error(name + ": " + tool.err());
      times[name].push_back(switch_ns());
      descriptors[name] =
          static_cast<double>(list_directory(fmt::format("/proc/{}/fd", tool.pid())).size());
      kill(-tool.pid(), SIGINT);
      tool.wait();
    }
  }
  const auto added_ns = [&](const std::string& name) {
    return quantile(times[name], 0.25) - quantile(times["none"], 0.25);
  };
  fmt::print(
      "\n| Counting 200 containers | Added to a switch of {:.0f} ns | Descriptors "
      "|\n|---|---|---|\n",
      quantile(times["none"], 0.25));
  for (const char* name : {"bpfsamp", "perf"})
    fmt::print("| {} | {:.0f} ns | {} |\n", name, added_ns(name), descriptors[name]);
  run.judge("Added per switch, against perf stat --for-each-cgroup", added_ns("bpfsamp"),
            added_ns("perf"), 1, 2);
  run.judge("Descriptors, against the same", descriptors["bpfsamp"], descriptors["perf"], 20, 20);
}

}  // namespace bpfsamp::benchmark
