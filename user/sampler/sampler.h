#pragma once

#include <cstdint>
#include <memory>

#include "base/result.h"
#include "plan/options.h"
#include "profile/profile.h"

namespace bpfsamp::sampler {

// Loads the BPF programs, opens the counters and drains the kernel on a thread of its own.
// Everything in the kernel hangs on descriptors, so it goes when the process does.
class Sampler {
 public:
  struct Progress {
    uint64_t seen = 0;
    uint64_t lost = 0;
    bool wants_take = false;  // Enough has piled up that take() would save memory.
  };

  // Checks what needs neither privileges nor a running target: events, query, rate.
  [[nodiscard]] static Status check(const plan::Options& options);
  // Sampling has begun when this returns; for a held command it begins at the exec.
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> start(const plan::Options& options);
  ~Sampler();

  // What was sampled since the last call, with names. Sampling goes on meanwhile.
  // For one thread at a time.
  [[nodiscard]] profile::Profile take();
  // Ends sampling. The next take() has all that is left.
  void stop();

  [[nodiscard]] Progress progress() const;
  [[nodiscard]] uint64_t kernel_memory_bytes() const;

 private:
  struct State;
  explicit Sampler(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::sampler
