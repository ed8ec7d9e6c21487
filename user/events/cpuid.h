#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.h"
#include "base/result.h"
#include "events/perf_json/mapfile.h"

namespace bpfsamp::events {

// A CPU model, as perf names it.
struct CpuId {
  Arch arch = kHostArch;
  std::string text;     // GenuineIntel-6-8F-8, or the number in hexadecimal.
  uint64_t number = 0;  // The MIDR or the PVR.

  [[nodiscard]] bool is_intel() const { return text.starts_with("GenuineIntel-"); }
  [[nodiscard]] bool is_amd() const {
    return text.starts_with("AuthenticAMD-") || text.starts_with("HygonGenuine-");
  }
};

[[nodiscard]] Result<CpuId> parse_cpuid(std::string_view text);
// Only arm64 publishes it in sysfs, where it may differ from CPU to CPU.
[[nodiscard]] Result<CpuId> read_midr(const std::string& sysfs, int cpu);
// On arm64 it is unknown: see read_midr.
[[nodiscard]] CpuId host_cpuid();

// The table of the first row that matches; empty if none does.
[[nodiscard]] Result<std::string> match_cpuid(const CpuId& id, const std::vector<MapfileRow>& rows);

}  // namespace bpfsamp::events
