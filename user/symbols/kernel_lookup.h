#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace bpfsamp::symbols {

struct KernelSymbol {
  std::string name;
  std::string module;   // Empty for the kernel itself and for BPF programs.
  uint64_t offset = 0;  // From the symbol's start.
};

// Asks the kernel what an address is, through a BPF program that formats it with "%pS".
// That takes microseconds and is never out of date, where /proc/kallsyms takes tens of
// milliseconds, megabytes to keep, and a new pass after every module.
class KernelLookup {
 public:
  [[nodiscard]] static Result<KernelLookup> load();
  // Reads "name+0x1f/0x80 [module]".
  [[nodiscard]] static std::optional<KernelSymbol> parse(std::string_view text);

  [[nodiscard]] std::optional<KernelSymbol> find(uint64_t address) const;

 private:
  explicit KernelLookup(Fd program) : program_(std::move(program)) {}
  Fd program_;
};

}  // namespace bpfsamp::symbols
