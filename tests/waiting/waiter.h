#pragma once

#include <map>
#include <sstream>
#include <string>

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

}  // namespace bpfsamp::test
