// Each interface at its usual size and at ten times that: nothing may grow faster than its job.
#include <fmt/format.h>

#include "parts.h"
#include "profilers.h"
#include "server.h"

namespace bpfsamp::benchmark {
namespace {

// `command_for` may be null.
void compare_sizes(const std::string& what, int usual,
                   const std::function<Arguments(int)>& call_for,
                   const std::function<Arguments(int)>& command_for = nullptr) {
  const auto cost_at = [&](int size) {
    return measure(plain(what, plain("", {test::build_path("bpfsamp")}).run(call_for(size))),
                   command_for ? command_for(size) : Arguments{});
  };
  const Cost small = cost_at(usual);
  const Cost large = cost_at(10 * usual);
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
  const Server server(query);
  if (!during) {
    test::run(server.sampled(work));
    test::run({"sleep", "0.3"});  // A scrape so soon after the start would not take a profile.
  }
  const double before = server.cpu_seconds();
  test::Child client(server.request(path));
  if (during) {
    test::run({"sleep", "0.3"});
    test::run(server.sampled(work));
  }
  if (client.wait().status != 0) throw std::runtime_error("no answer to " + path);
  return server.cpu_seconds() - before;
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
  const auto working = [&workload](const std::string& mode) {
    return [&workload, mode](int size) { return Arguments{workload, mode, std::to_string(size)}; };
  };
  compare_sizes(
      "run, distinct stacks", kStacks,
      [&](int size) {
        return Arguments{"run", "-e", probe, "-o", saved(size, "json"), "-o", saved(size, "pb.gz")};
      },
      working("stacks"));
  compare_sizes(
      "run, distinct keys", 20'000,
      [&](int) { return Arguments{"run", "-e", probe, "--by", "arg0"}; }, working("ramp"));
  compare_sizes(
      "run, processes", 500, [](int) { return Arguments{"run", "-e", "page-faults"}; },
      working("children"));
  compare_sizes(
      "run, events", 1,
      [](int size) {
        Arguments call{"run"};
        for (int i = 0; i < size; ++i)
          call.insert(call.end(), {"-e", fmt::format("cpu-clock/name=e{}/", i)});
        return call;
      },
      [&](int) { return working("spin")(300); });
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
