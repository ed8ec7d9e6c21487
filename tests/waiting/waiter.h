#pragma once

#include <map>
#include <sstream>
#include <string>

#include <gmock/gmock.h>

#include "support/paths.h"

namespace bpfsamp::test {

inline std::string waiter() { return build_path("tests/waiting/waiter"); }

// What it has printed: nanoseconds by name and thread.
inline std::map<std::string, std::map<std::string, double>> own_timings(const std::string& out) {
  std::map<std::string, std::map<std::string, double>> timings;
  std::istringstream lines(out);
  for (std::string thread, name; lines >> thread >> name;) lines >> timings[name][thread];
  return timings;
}

// Matches what a thread may add up to: its life, within 2%.
inline auto is_life_of(const std::string& thread,
                       const std::map<std::string, std::map<std::string, double>>& timings) {
  return testing::AllOf(testing::Ge(0.98 * timings.at("life").at(thread)),
                        testing::Le(1.02 * timings.at("span").at(thread)));
}

}  // namespace bpfsamp::test
