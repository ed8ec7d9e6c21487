// Each interface at its usual size and at ten times that: nothing may grow faster than its job.
#include <fmt/format.h>

#include "parts.h"
#include "profilers.h"

namespace bpfsamp::benchmark {
namespace {

void compare_sizes(const std::string& what, int usual,
                   const std::function<Arguments(int)>& call_for) {
  const Tool tool = plain(what, {test::build_path("bpfsamp")});
  const Cost small = measure(tool, call_for(usual));
  const Cost large = measure(tool, call_for(10 * usual));
  fmt::print("| {} | {} | {:.0f} ms, {:.0f} MiB | {:.0f} ms, {:.0f} MiB |\n", what, usual,
             small.cpu_seconds * 1000, small.peak_mib, large.cpu_seconds * 1000, large.peak_mib);
}

}  // namespace

void measure_sizes(Run& run) {
  constexpr int kStacks = 3000;
  const std::string workload = test::build_path("tests/run/workload");
  const std::string probe = "uprobe:" + workload + ":probe";
  const auto saved = [&run](int size, const std::string& extension) {
    return run.folder / fmt::format("{}.{}", size, extension);
  };
  fmt::print("\n| Own CPU and memory | N | At N | At 10 N |\n|---|---|---|---|\n");
  compare_sizes("run, distinct stacks", kStacks, [&](int size) {
    return Arguments{"run",
                     "-e",
                     probe,
                     "-o",
                     saved(size, "json"),
                     "-o",
                     saved(size, "pb.gz"),
                     workload,
                     "stacks",
                     std::to_string(size)};
  });
  compare_sizes("run, distinct keys", 20'000, [&](int size) {
    return Arguments{"run", "-e", probe, "--by", "arg0", workload, "ramp", std::to_string(size)};
  });
  compare_sizes("run, processes", 500, [&](int size) {
    return Arguments{"run", "-e", "page-faults", workload, "children", std::to_string(size)};
  });
  compare_sizes("run, events", 1, [&](int size) {
    Arguments call{"run"};
    for (int i = 0; i < size; ++i)
      call.insert(call.end(), {"-e", fmt::format("cpu-clock/name=e{}/", i)});
    call.insert(call.end(), {workload, "spin", "300"});
    return call;
  });
  for (const char* format : {"table", "json", "folded", "pprof", "html", "prom"}) {
    compare_sizes(fmt::format("report, JSON to {}", format), kStacks, [&](int size) {
      return Arguments{"report", saved(size, "json"), "--format", format};
    });
  }
  compare_sizes("report --base, from pprof", kStacks, [&](int size) {
    return Arguments{"report", saved(size, "pb.gz"), "--base", saved(size, "pb.gz")};
  });
}

}  // namespace bpfsamp::benchmark
