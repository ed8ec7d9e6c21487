#include "stacks/stack_checks.h"

#include <algorithm>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/text.h"
#include "support/paths.h"

namespace bpfsamp::test {

void must_run(const std::string& script) {
  const Outcome outcome = shell(script);
  if (outcome.status != 0) throw std::runtime_error(script + ": " + outcome.err);
}

std::string build_scenarios(const std::string& output, const std::string& flags) {
  must_run(fmt::format("gcc -O1 -fomit-frame-pointer -pthread -rdynamic -Wl,-z,lazy {} {} -o {}",
                       flags, source_path("tests/stacks/programs/scenarios.c"), output));
  return output;
}

ReportEvent sample_stacks(const Arguments& scope) {
  Arguments arguments{"-e", "cpu-clock:u", "-F", "1999", "--by", "stack"};
  arguments.insert(arguments.end(), scope.begin(), scope.end());
  return sample(arguments);
}

void expect_stacks(const ReportEvent& event, const std::string& chosen, const std::string& whole,
                   double share) {
  Tally cut;
  Tally wrong;
  for (const auto& [stack, samples] : event.by("stack")) {
    if (!glob_matches(chosen, stack) || glob_matches(whole, stack)) continue;
    (stack.starts_with("[truncated]") ? cut : wrong)[stack] = samples;
  }
  const uint64_t all = event.with_stack(chosen);
  uint64_t right = all;
  for (const auto& [stack, samples] : cut) right -= samples;
  ASSERT_GE(all, 20U) << chosen << " among\n" << heaviest(event.by("stack"));
  EXPECT_TRUE(wrong.empty()) << "instead of " << whole << ":\n" << heaviest(wrong);
  EXPECT_GE(static_cast<double>(right), share * static_cast<double>(all))
      << heaviest(cut) << event.text;
}

std::string heaviest(const Tally& stacks) {
  std::vector<std::pair<uint64_t, std::string>> sorted;
  for (const auto& [stack, samples] : stacks) sorted.emplace_back(samples, stack);
  std::ranges::sort(sorted, std::greater{});
  sorted.resize(std::min<size_t>(sorted.size(), 8));
  std::string text;
  for (const auto& [samples, stack] : sorted) text += fmt::format("{} {:.400}\n", samples, stack);
  return text;
}

}  // namespace bpfsamp::test
