#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/result.h"

namespace bpfsamp::doctor {

// Samples that have the same keys.
struct Seen {
  std::map<std::string, std::string> keys;
  uint64_t samples = 0;
  uint64_t total = 0;

  // 0 for [none].
  [[nodiscard]] uint64_t number(const std::string& key) const;
};

using SeenTest = std::function<bool(const Seen&)>;

// What bpfsamp reports of a workload, beside what that says of itself.
struct Observation {
  std::map<std::string, uint64_t> facts;
  std::vector<Seen> rows;
  std::string vector_source;
  bool throttled = false;

  [[nodiscard]] bool is_in(const std::string& function, const Seen& seen) const;
  [[nodiscard]] Observation where(const SeenTest& test) const;
  [[nodiscard]] Observation in(const std::string& function) const;
  [[nodiscard]] uint64_t samples() const;
};

// Starts `bpfsamp run OPTIONS` on a workload of workloads.h, as a user would, and reads its result.
[[nodiscard]] Result<Observation> observe(std::vector<std::string> options,
                                          const std::string& workload);

}  // namespace bpfsamp::doctor
