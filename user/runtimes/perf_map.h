#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"
#include "base/result.h"

namespace bpfsamp::runtimes {

// The names that a JIT compiler announces in /tmp/perf-PID.map, as lines of "START SIZE NAME".
// Later lines win where they overlap. Names stay in the file. For one thread at a time.
class PerfMap {
 public:
  struct Entry {
    uint64_t start;
    uint64_t end;
    std::string_view name;
  };
  [[nodiscard]] static std::optional<Entry> parse_line(std::string_view line);

  explicit PerfMap(Fd file);
  ~PerfMap();

  // Reads what was added to the file.
  void refresh();
  // Empty if no line covers the address.
  [[nodiscard]] std::string find(uint64_t address) const;
  // Whether the file was deleted or replaced. Its names remain.
  [[nodiscard]] bool is_unlinked() const;
  // Whether a limit has cost the oldest lines.
  [[nodiscard]] bool hit_limit() const;
  [[nodiscard]] size_t memory() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::runtimes
