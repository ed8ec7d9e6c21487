// Each interface at its usual size and at ten times that: nothing may grow faster than its job.
#include <fmt/format.h>

#include "parts.h"
#include "profilers.h"
#include "support/cgroup.h"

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

void compare_seconds(const std::string& what, int usual,
                     const std::function<double(int)>& seconds_for) {
  fmt::print("| {} | {} | {:.1f} ms | {:.1f} ms |\n", what, usual, seconds_for(usual) * 1000,
             seconds_for(10 * usual) * 1000);
}

// The server's CPU time for one request, while or after the work runs.
double serve_seconds(const Arguments& query, const Arguments& work, const std::string& path,
                     bool during) {
  const test::TestCgroup group;
  const test::Child server(plain("", {test::build_path("bpfsamp"), "serve", "--listen",
                                      "127.0.0.1:0", "--cgroup", group.path()})
                               .run(query));
  if (!test::eventually([&] { return server.err().find("http://") != std::string::npos; })) {
    throw std::runtime_error("serve failed: " + server.err());
  }
  const std::string log = server.err();
  const size_t url = log.find("http://");
  const Arguments request{"curl", "-fsS", "--noproxy", "*",
                          log.substr(url, log.find('\n', url) - url) + path};
  if (!during) {
    test::run(group.inside(work));
    test::run({"sleep", "0.3"});  // A scrape so soon after the start would not take a profile.
  }
  const double before = own_cpu_seconds(server.pid());
  test::Child client(request);
  if (during) {
    test::run({"sleep", "0.3"});
    test::run(group.inside(work));
  }
  if (client.wait().status != 0) throw std::runtime_error("no answer to " + path);
  return own_cpu_seconds(server.pid()) - before;
}

// From two runs that differ in how long top keeps showing the same rows.
double refresh_seconds(const std::string& probe, const std::string& work) {
  const auto seconds_with = [&](int refreshes) {
    return test::run({"env", "TERM=xterm", "script", "-qec",
                      fmt::format("stty cols 120 rows 40; {} top -e {} sh -c '{}; sleep {}.5'",
                                  test::build_path("bpfsamp"), probe, work, refreshes),
                      "/dev/null"})
        .cpu_seconds;
  };
  return (seconds_with(4) - seconds_with(1)) / 3;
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
  compare_seconds("serve, a scrape of N series", 500, [&](int size) {
    return serve_seconds({"-e", probe, "--by", "arg0"}, {workload, "ramp", std::to_string(size)},
                         "/metrics", false);
  });
  compare_seconds("serve, a pprof pull of N stacks", kStacks, [&](int size) {
    return serve_seconds({"-e", probe, "--ring-kib", "8192"},
                         {workload, "stacks", std::to_string(size)},
                         "/debug/pprof/profile?seconds=2", true);
  });
  compare_seconds("top, a refresh with N stacks", kStacks, [&](int size) {
    return refresh_seconds(probe, fmt::format("{} stacks {}", workload, size));
  });
}

}  // namespace bpfsamp::benchmark
