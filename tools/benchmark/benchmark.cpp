// Measures bpfsamp beside its peers, and holds the ratios against their targets.
// benchmark [--rounds N] [samples] [cost] [start]; docs/performance.md has the method.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include <fmt/format.h>

#include "base/text.h"
#include "measure.h"
#include "support/paths.h"

namespace bpfsamp::benchmark {
namespace {

const std::string kHertz = "9999";
const std::string kEmpty = "empty BPF program";
const std::string kOurs = "bpfsamp, frame pointers";
const std::string kOursTables = "bpfsamp, no frame pointers";
const std::string kOursRejecting = "bpfsamp, filter rejects";
const std::string kOursVectors = "bpfsamp, vector register captured";
const std::string kOursVectorsRejecting = "bpfsamp, vector query, scalar part rejects";
const std::string kPerf = "perf record -g";
const std::string kPerfDwarf = "perf record --call-graph dwarf";
const std::string kBpftrace = "bpftrace";
const std::string kBcc = "bcc profile (libbpf)";

auto prefixed(const Arguments& prefix) {
  return [prefix](const Arguments& command) {
    Arguments call = prefix;
    call.insert(call.end(), command.begin(), command.end());
    return call;
  };
}

Tool ours(const std::string& name, bool frame_pointers, const Arguments& query = {}) {
  const Arguments call =
      prefixed({test::build_path("bpfsamp"), "run", "-e", "cpu-clock", "-F", kHertz})(query);
  return {name, frame_pointers, prefixed(call)};
}

Tool perf(const std::string& name, const std::string& mode, const std::string& data) {
  return {name,
          mode == "fp",
          prefixed({"perf", "record", "-q", "-N", "--no-bpf-event", "-e", "cpu-clock", "-F", kHertz,
                    "--call-graph", mode, "-o", data}),
          {"perf", "report", "--stdio", "-i", data}};
}

Tool bpftrace() {
  return {kBpftrace, true, [](const Arguments& command) {
            return Arguments{
                "bpftrace", "-e",
                "profile:hz:" + kHertz + " /pid == cpid/ { @[comm, kstack, ustack] = count(); }",
                "-c", fmt::format("{}", fmt::join(command, " "))};
          }};
}

std::vector<Tool> all_tools(const test::TempDir& folder) {
  std::vector<Tool> tools{
      {kEmpty, true, prefixed({test::build_path("tools/benchmark/empty-profiler"), kHertz})},
      ours(kOurs, true),
      ours(kOursTables, false),
      ours(kOursRejecting, false, {"--filter", "tid == 1"}),
      ours(kOursVectors, false, {"--by", "sym,xmm0.u64[0]"}),
      ours(kOursVectorsRejecting, false, {"--filter", "nan(xmm0.f32) && tid == 1"}),
      perf(kPerf, "fp", folder / "perf.data"),
      perf(kPerfDwarf, "dwarf", folder / "perf.data"),
      bpftrace()};
  if (const char* wrapper = std::getenv("BCC_PROFILE")) {
    tools.push_back({kBcc, true, prefixed({wrapper, kHertz})});
  }
  return tools;
}

struct Verdicts {
  std::vector<std::string> lines;
  bool all_met = true;

  void add(std::string_view what, double ours, double theirs, int must, int aim) {
    const double ratio = std::max(ours, 0.0) / theirs;
    all_met &= ratio * must <= 1;
    const char* verdict = ratio * aim <= 1 ? "aim met" : ratio * must <= 1 ? "met" : "MISSED";
    lines.push_back(
        fmt::format("| {} | 1/{} | 1/{} | {:.3f} | {} |", what, must, aim, ratio, verdict));
  }
};

// Hosts drift, so the tools take turns in short rounds and a low quantile counts.
std::map<std::string, double> added_per_sample(std::vector<Tool> tools, int rounds) {
  std::map<std::string, std::vector<double>> medians;
  std::mt19937 order(1);
  for (int round = 0; round < rounds; ++round) {
    std::shuffle(tools.begin(), tools.end(), order);
    for (Tool tool : tools) {
      tool.report.clear();
      medians[tool.name].push_back(measure_spinning(tool, 250).interruption_ns);
    }
  }
  constexpr double kLow = 0.25;
  const double empty = quantile(medians.at(kEmpty), kLow);
  fmt::print(
      "\nThe empty program's interruption: {:.0f} ns\n\n| Tool | Added per sample |\n|---|---|\n",
      empty);
  std::map<std::string, double> added;
  for (const auto& [name, values] : medians) {
    added[name] = quantile(values, kLow) - empty;
    if (name != kEmpty) fmt::print("| {} | {:.0f} ns |\n", name, added[name]);
  }
  return added;
}

std::map<std::string, Cost> own_costs(const std::vector<Tool>& tools,
                                      const std::vector<std::string>& names, int samples) {
  fmt::print("\n| Tool | Own CPU for {} samples | Peak memory |\n|---|---|---|\n", samples);
  std::map<std::string, Cost> costs;
  for (const Tool& tool : tools) {
    if (std::count(names.begin(), names.end(), tool.name) == 0) continue;
    const Cost& cost = costs[tool.name] = measure_spinning(tool, samples / 10);
    fmt::print("| {} | {:.3f} s | {:.1f} MiB |\n", tool.name, cost.cpu_seconds, cost.peak_mib);
  }
  return costs;
}

double start_seconds(const Tool& tool, int rounds) {
  std::vector<double> seconds;
  for (int round = 0; round < rounds; ++round) {
    seconds.push_back(measure(tool, {"/bin/true"}).wall_seconds);
  }
  const double median = quantile(seconds, 0.5);
  fmt::print("| {} | {:.1f} ms |\n", tool.name, median * 1000);
  return median;
}

void judge_samples(const std::map<std::string, double>& added, Verdicts& verdicts) {
  verdicts.add("Added per sample with frame pointers, against perf -g", added.at(kOurs),
               added.at(kPerf), 3, 6);
  verdicts.add("The same without frame pointers", added.at(kOursTables), added.at(kPerf), 3, 6);
  verdicts.add("Added per rejected sample", added.at(kOursRejecting), added.at(kPerf), 15, 40);
  verdicts.add("The same with vector fields", added.at(kOursVectorsRejecting), added.at(kPerf), 15,
               40);
  verdicts.add("Slowdown added by vector captures at their default 149 Hz",
               added.at(kOursVectors) * 149, 1e9, 100, 200);
}

void judge_costs(const std::vector<Tool>& tools, const std::map<std::string, double>& added,
                 Verdicts& verdicts) {
  const auto costs = own_costs(tools, {kOursTables, kPerf, kPerfDwarf}, 50'000);
  verdicts.add("Own CPU for 50,000 samples, against perf with DWARF",
               costs.at(kOursTables).cpu_seconds, costs.at(kPerfDwarf).cpu_seconds, 10, 30);
  verdicts.add("Memory for one program, against 40 MiB", costs.at(kOursTables).peak_mib, 40, 1, 1);
  if (added.empty()) return;
  const auto longer = own_costs(tools, {kOurs, kBpftrace, kBcc}, 100'000);
  const auto whole = [&](const std::string& name) {
    return added.at(name) * 100'000 / 1e9 + longer.at(name).cpu_seconds;
  };
  for (const std::string& peer : {kBcc, kBpftrace}) {
    if (!longer.contains(peer)) continue;
    verdicts.add("Added time plus own CPU for 100,000 samples, against " + peer, whole(kOurs),
                 whole(peer), 2, 4);
  }
}

int run_benchmark(Arguments parts) {
  int rounds = 21;
  if (parts.size() >= 2 && parts[0] == "--rounds") {
    rounds = std::stoi(parts[1]);
    parts.erase(parts.begin(), parts.begin() + 2);
  }
  const auto wanted = [&parts](const char* part) {
    return parts.empty() || std::count(parts.begin(), parts.end(), part) > 0;
  };
  const test::TempDir folder;
  const std::vector<Tool> tools = all_tools(folder);
  Verdicts verdicts;
  std::map<std::string, double> added;
  if (wanted("samples")) {
    added = added_per_sample(tools, rounds);
    judge_samples(added, verdicts);
  }
  if (wanted("cost")) judge_costs(tools, added, verdicts);
  if (wanted("start")) {
    fmt::print("\n| Tool | Wall time to profile `true` |\n|---|---|\n");
    const double own = start_seconds(ours("bpfsamp", true), rounds);
    verdicts.add("Start, against bpftrace", own, start_seconds(bpftrace(), rounds), 3, 6);
  }
  fmt::print("\n| Target | Must | Aim | Measured | |\n|---|---|---|---|---|\n{}\n",
             fmt::join(verdicts.lines, "\n"));
  return verdicts.all_met ? 0 : 1;
}

}  // namespace
}  // namespace bpfsamp::benchmark

int main(int argc, char** argv) try {
  return bpfsamp::benchmark::run_benchmark({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "benchmark: {}\n", error.what());
  return 2;
}
