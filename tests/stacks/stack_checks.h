#pragma once

#include <string>
#include <vector>

#include "support/report.h"

namespace bpfsamp::test {

// Runs a shell command, and throws with its messages if it fails.
void must_run(const std::string& script);
// Builds programs/scenarios.c as `output`, without frame pointers, and returns that path.
std::string build_scenarios(const std::string& output, const std::string& flags = {});

// Samples user code at 2 kHz, by stack.
[[nodiscard]] ReportEvent sample_stacks(const Arguments& scope);

// Of the samples whose stack matches `chosen`, `share` must match `whole`. The others must be
// marked as truncated.
void expect_stacks(const ReportEvent& event, const std::string& chosen, const std::string& whole,
                   double share = 0.99);

// The heaviest of the stacks, for a failure's message.
[[nodiscard]] std::string heaviest(const Tally& stacks);

}  // namespace bpfsamp::test
