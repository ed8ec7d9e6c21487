#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "events/event.h"

namespace bpfsamp::events {

// The kernel's list of tracepoints.
class Tracefs {
 public:
  // Where the machine has not mounted it, uses a mount that is attached nowhere.
  [[nodiscard]] static Result<Tracefs> open(const std::string& sysfs);

  [[nodiscard]] bool has_system(const std::string& glob) const;
  // The SYSTEM:NAME of each tracepoint that matches two lower-case globs.
  [[nodiscard]] std::vector<std::string> find(const std::string& system,
                                              const std::string& name) const;
  [[nodiscard]] Result<uint64_t> id(std::string tracepoint) const;
  // None if its format cannot be read.
  [[nodiscard]] std::vector<Field> fields(std::string tracepoint) const;

 private:
  Fd mount_;
  std::string events_;
};

}  // namespace bpfsamp::events
