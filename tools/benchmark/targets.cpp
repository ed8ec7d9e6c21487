// The ratios that bpfsamp promises, on the spinner.
#include <algorithm>
#include <cstdlib>
#include <random>

#include <fmt/format.h>

#include "parts.h"
#include "profilers.h"

namespace bpfsamp::benchmark {
namespace {

Tool ours_with_pointers() { return ours("bpfsamp, frame pointers"); }

Tool ours_with_tables() {
  Tool tool = ours("bpfsamp, no frame pointers");
  tool.frame_pointers = false;
  return tool;
}

std::vector<Tool> bpf_peers() {
  std::vector<Tool> peers{bpftrace()};
  if (const char* root = std::getenv("BCC_ROOT")) peers.push_back(bcc_profile(root));
  return peers;
}

Cost print_cost(const Tool& tool, int samples) {
  const Cost cost = measure_spinning(tool, samples / 10);
  fmt::print("| {} | {} | {:.3f} s | {:.1f} MiB |\n", tool.name, samples, cost.cpu_seconds,
             cost.peak_mib);
  return cost;
}

double print_wall(const Run& run, const Tool& tool, const Arguments& command) {
  const double seconds = median_wall_seconds(tool, command, run.rounds);
  fmt::print("| {} | {:.1f} ms |\n", tool.name, seconds * 1000);
  return seconds;
}

}  // namespace

// Hosts drift, so the tools take turns in short rounds and a low quantile counts.
double measure_added(Run& run, std::vector<Tool> tools, const Tool& empty_tool) {
  constexpr double kLow = 0.25;
  tools.push_back(empty_tool);
  std::map<std::string, std::vector<double>> medians;
  std::mt19937 order(1);
  for (int round = 0; round < run.rounds; ++round) {
    std::shuffle(tools.begin(), tools.end(), order);
    for (const Tool& tool : tools) medians[tool.name].push_back(interruption_ns(tool, 300));
  }
  const double empty = quantile(medians.extract(empty_tool.name).mapped(), kLow);
  fmt::print("\n| Tool | Added per sample to the empty program's {:.0f} ns |\n|---|---|\n", empty);
  for (const auto& [name, values] : medians) {
    fmt::print("| {} | {:.0f} ns |\n", name, run.added_ns[name] = quantile(values, kLow) - empty);
  }
  return empty;
}

void measure_samples(Run& run) {
  const Tool rejecting = ours("bpfsamp, filter rejects", {"--filter", "tid == 1"});
  const Tool reference = perf("fp", run.folder / "perf.data");
  std::vector<Tool> tools = bpf_peers();
  tools.insert(tools.end(), {ours_with_pointers(), ours_with_tables(), rejecting, reference,
                             perf("dwarf", run.folder / "perf.data")});
  measure_added(run, tools, empty_program());
  const auto judge = [&](const Tool& tool, int must, int aim) {
    run.judge("Added per sample against perf record -g: " + tool.name, run.added_ns.at(tool.name),
              run.added_ns.at(reference.name), must, aim);
  };
  judge(ours_with_pointers(), 3, 6);
  judge(ours_with_tables(), 3, 6);
  judge(rejecting, 20, 40);
}

void measure_cost(Run& run) {
  if (run.added_ns.empty()) measure_samples(run);
  fmt::print("\n| Tool | Samples | Own CPU | Peak memory |\n|---|---|---|---|\n");
  const Cost own = print_cost(ours_with_tables(), 50'000);
  print_cost(perf("fp", run.folder / "perf.data"), 50'000);
  const Cost dwarf = print_cost(perf("dwarf", run.folder / "perf.data"), 50'000);
  run.judge("Own CPU for 50,000 samples, against perf with DWARF", own.cpu_seconds,
            dwarf.cpu_seconds, 10, 30);
  run.judge("Memory for one program, against 40 MiB", own.peak_mib, 40, 1, 1);

  constexpr int kSamples = 100'000;
  const auto all_in = [&run](const Tool& tool) {
    return run.added_ns.at(tool.name) * kSamples / 1e9 + print_cost(tool, kSamples).cpu_seconds;
  };
  const double own_all_in = all_in(ours_with_pointers());
  for (const Tool& peer : bpf_peers()) {
    run.judge("Added time plus own CPU for 100,000 samples, against " + peer.name, own_all_in,
              all_in(peer), 3, 4);
  }
}

void measure_start(Run& run) {
  fmt::print("\n| Tool | Wall time to profile `true` |\n|---|---|\n");
  const double own =
      print_wall(run, plain("bpfsamp", {test::build_path("bpfsamp"), "run", "--"}), {"/bin/true"});
  run.judge("Start, against bpftrace", own, print_wall(run, bpftrace(), {"/bin/true"}), 6, 12);
}

void measure_names(Run& run) {
  const std::string binary = test::build_path("bpfsamp");
  const std::string cpuid = "GenuineIntel-6-8F-8";
  const Arguments name{"mem_load_retired.l3_miss"};
  fmt::print("\n| Call | Wall time |\n|---|---|\n");
  print_wall(run, plain("bpfsamp --version", {binary}), {"--version"});
  print_wall(run, plain("bpfsamp resolve cpu-clock", {binary, "resolve"}), {"cpu-clock"});
  const double own =
      print_wall(run, plain("bpfsamp resolve NAME", {binary, "resolve", "--cpuid", cpuid}), name);
  print_wall(run, plain("bpfsamp list", {binary, "list", "--cpuid", cpuid}), {});
  const double theirs = print_wall(run, plain("perf list NAME", {"perf", "list"}), name);
  run.judge("Resolving a vendor name, against perf list", own, theirs, 2, 2);
}

void measure_vectors(Run& run) {
  constexpr double kDefaultHertz = 149;
  const Tool capturing = ours("bpfsamp, capturing xmm0", {"--by", "sym,xmm0.u64[0]"});
  const Tool rejecting =
      ours("bpfsamp, rejecting before the capture", {"--filter", "nan(xmm0.f32) && tid == 1"});
  const double empty_ns = measure_added(
      run, {capturing, rejecting, ours("bpfsamp, the same without vectors", {"--by", "sym"})},
      empty_program());
  const double capture_ns = run.added_ns.at(capturing.name);
  run.judge("Added per sample rejected before a capture, against the capture",
            run.added_ns.at(rejecting.name), capture_ns, 50, 50);
  run.judge("Slowdown by captures at the default rate, against 1%",
            (empty_ns + capture_ns) * kDefaultHertz / 1e9, 0.01, 1, 1);
}

}  // namespace bpfsamp::benchmark
