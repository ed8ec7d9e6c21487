// Static probes, which a program declares in notes of its file.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "events/event.h"

namespace bpfsamp::events {

struct UsdtSite {
  uint64_t offset = 0;     // Both are in the file.
  uint64_t semaphore = 0;  // Or 0. The program skips the probe unless this word is raised.
  std::vector<probe_operand> operands;
};

struct UsdtTarget {
  std::string path;
  std::vector<UsdtSite> sites;

  [[nodiscard]] std::vector<Field> fields() const;
};

// By PROVIDER:NAME.
[[nodiscard]] Result<std::map<std::string, UsdtTarget>> read_static_probes(const std::string& path);
// Takes PATH:PROVIDER:NAME.
[[nodiscard]] Result<UsdtTarget> find_usdt_target(std::string_view text);

}  // namespace bpfsamp::events
