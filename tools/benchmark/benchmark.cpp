// benchmark [--rounds N] [PART]...: see tools/bench.
#include <algorithm>

#include <fmt/format.h>

#include "measure.h"
#include "parts.h"

namespace bpfsamp::benchmark {

void Run::judge(const std::string& what, double ours, double theirs, int must, int aim) {
  const double ratio = std::max(ours, 0.0) / theirs;
  all_met &= ratio * must <= 1;
  const char* verdict = ratio * must > 1                 ? "MISSED"
                        : aim > must && ratio * aim <= 1 ? "aim met"
                                                         : "met";
  verdicts.push_back(
      fmt::format("| {} | 1/{} | 1/{} | {:.3f} | {} |", what, must, aim, ratio, verdict));
}

namespace {

int run_parts(Arguments wanted) {
  const std::vector<std::pair<std::string, void (*)(Run&)>> parts{
      {"samples", measure_samples},
      {"cost", measure_cost},
      {"start", measure_start},
      {"names", measure_names},
      {"vectors", measure_vectors},
      {"compilers", measure_compilers},
      {"workloads", measure_workloads},
      {"warm", measure_served_workloads},
      {"scripts", measure_scripts},
      {"runtimes", measure_runtimes_served},
      {"counting", measure_counting},
      {"switches", measure_switches},
      {"syscalls", measure_system_calls},
      {"sizes", measure_sizes},
      {"axis", measure_time_axis},
      {"questions", measure_questions},
      {"comparisons", measure_comparisons},
      {"history", measure_history},
      {"serve", [](Run&) {}}};  // tools/bench-serve has that one.
  Run run;
  if (wanted.size() >= 2 && wanted[0] == "--rounds") {
    run.rounds = std::max(1, std::stoi(wanted[1]));
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  }
  for (const std::string& name : wanted) {
    if (std::none_of(parts.begin(), parts.end(),
                     [&](const auto& part) { return part.first == name; })) {
      throw std::runtime_error("there is no part '" + name + "'; tools/bench lists them");
    }
  }
  for (const auto& [name, measure_part] : parts) {
    if (wanted.empty() || std::count(wanted.begin(), wanted.end(), name) > 0) measure_part(run);
    std::fflush(stdout);
  }
  if (!run.verdicts.empty()) {
    fmt::print("\n| Target | Must | Aim | Measured | |\n|---|---|---|---|---|\n{}\n",
               fmt::join(run.verdicts, "\n"));
  }
  return run.all_met ? 0 : 1;
}

}  // namespace
}  // namespace bpfsamp::benchmark

int main(int argc, char** argv) try {
  return bpfsamp::benchmark::run_parts({argv + 1, argv + argc});
} catch (const std::exception& error) {
  fmt::print(stderr, "benchmark: {}\n", error.what());
  return 2;
}
