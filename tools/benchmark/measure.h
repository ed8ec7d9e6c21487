#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/process.h"

namespace bpfsamp::benchmark {

using test::Arguments;

struct Tool {
  std::string name;
  bool frame_pointers = true;                      // Of the spinner that it profiles.
  std::function<Arguments(const Arguments&)> run;  // The call that profiles a command.
  Arguments report;                                // A second step, if it needs one.
  bool times_bpf = false;
};

struct Cost {
  double cpu_seconds = 0;  // The tool's own and its helpers', from start to finished report.
  double peak_mib = 0;     // Resident memory and BPF maps, each page counted once.
  double wall_seconds = 0;
  double bpf_seconds = 0;  // Inside BPF programs, if the tool `times_bpf`.
};

// 0 if the label is missing.
[[nodiscard]] double number_after(const std::string& text, const std::string& label);
[[nodiscard]] Cost measure(const Tool& tool, const Arguments& command);
// Only the median interruption, with nothing else running meanwhile.
[[nodiscard]] double interruption_ns(const Tool& tool, int milliseconds);
[[nodiscard]] Cost measure_spinning(const Tool& tool, int milliseconds);
[[nodiscard]] double median_wall_seconds(const Tool& tool, const Arguments& command, int rounds);
// Gives its output, or throws if it fails.
std::string must_run(const Arguments& call);
[[nodiscard]] double fastest_seconds(const std::function<void()>& work, int rounds);
[[nodiscard]] double fastest_seconds(const Arguments& call, int rounds);
[[nodiscard]] double quantile(std::vector<double> values, double fraction);

}  // namespace bpfsamp::benchmark
