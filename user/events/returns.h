// Where calls of a function end. The kernel's return probes replace the return address, which
// aborts C++ programs that throw and crashes Go, so ordinary probes go on the return instructions.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "base/result.h"

namespace bpfsamp::events {

struct Returns {
  std::set<uint64_t> offsets;  // In the file.
  bool is_go = false;
};

// Those of the functions that hold these file offsets, and of all code that they jump to directly:
// their cold parts and their tail calls.
[[nodiscard]] Result<Returns> find_returns(const std::string& path,
                                           std::span<const uint64_t> entries);

}  // namespace bpfsamp::events
