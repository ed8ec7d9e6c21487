#pragma once

#include <cstdint>
#include <memory>

#include "base/fd.h"
#include "binary/source_frame.h"

namespace bpfsamp::runtimes {

// The code that a JIT compiler records in jit-PID.dump, perf's jitdump format: where it was from
// when on, with names and lines. These stay in the file. For one thread at a time.
class JitDump {
 public:
  static constexpr uint64_t kLatest = UINT64_MAX;

  explicit JitDump(Fd file);
  ~JitDump();

  // Reads what was added to the file.
  void refresh();
  // The code that last came to the address up to a monotonic time or, if none had, the first that
  // came later: some runtimes record their code only after it has begun to run. Nameless if none.
  [[nodiscard]] binary::SourceFrame find(uint64_t address, uint64_t time_ns) const;
  // Whether a limit has cost some records.
  [[nodiscard]] bool hit_limit() const;
  // Whether it has met bytes that are no record. Those before them count.
  [[nodiscard]] bool is_corrupt() const;
  [[nodiscard]] size_t memory() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::runtimes
