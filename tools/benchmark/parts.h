#pragma once

#include <map>
#include <string>
#include <vector>

#include "measure.h"
#include "profile/profile.h"
#include "support/paths.h"

// The parts of the benchmark. Each prints a Markdown table.
namespace bpfsamp::benchmark {

struct Run {
  int rounds = 21;
  test::TempDir folder;
  std::map<std::string, double> added_ns;  // By tool, once measure_samples has run.
  std::vector<std::string> verdicts;
  bool all_met = true;

  // Ours must be at most 1/must of theirs, and should be at most 1/aim.
  void judge(const std::string& what, double ours, double theirs, int must, int aim);
};

// Fills run.added_ns, and gives the length of the empty program's interruption.
double measure_added(Run& run, std::vector<Tool> tools, const Tool& empty_tool);

// A profile by comm and stack of each real program that is installed.
[[nodiscard]] std::vector<profile::Profile> record_workloads(Run& run);

void measure_samples(Run& run);
void measure_cost(Run& run);
void measure_start(Run& run);
void measure_names(Run& run);
void measure_vectors(Run& run);
void measure_compilers(Run& run);
void measure_workloads(Run& run);
void measure_served_workloads(Run& run);
void measure_scripts(Run& run);
void measure_runtimes_served(Run& run);
void measure_counting(Run& run);
void measure_switches(Run& run);
void measure_system_calls(Run& run);
void measure_sizes(Run& run);
void measure_time_axis(Run& run);
void measure_questions(Run& run);
void measure_comparisons(Run& run);
void measure_history(Run& run);

}  // namespace bpfsamp::benchmark
