#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/result.h"
#include "plan/options.h"
#include "profile/profile.h"

namespace bpfsamp::collect {
class Resolver;
}

namespace bpfsamp::sampler {

// One view of the host, and of its code in the kernel, for any number of samplers.
class Shared {
 public:
  struct Cost {
    uint64_t kernel_bytes = 0;
    uint64_t helper_cpu_ns = 0;  // Of the processes that read files.
    uint64_t helper_bytes = 0;
  };

  // Forks, so call it before there are secrets in memory.
  [[nodiscard]] static Result<Shared> start();
  [[nodiscard]] Cost cost() const;

 private:
  friend class Sampler;
  std::shared_ptr<collect::Resolver> resolver_;
};

// Loads the BPF programs, opens the counters and drains the kernel on a thread of its own.
// Everything in the kernel hangs on descriptors, so it goes when the process does.
class Sampler {
 public:
  struct Progress {
    uint64_t seen = 0;
    uint64_t lost = 0;
  };

  // Checks what needs neither privileges nor a running target: events, query, rate.
  [[nodiscard]] static Status check(const plan::Options& options);
  // Sampling has begun when this returns; for a held command it begins at the exec.
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> start(const plan::Options& options);
  // All that can fail of that, for one of several.
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> prepare(const plan::Options& options,
                                                                const Shared& shared);
  // `earlier` may be null. Else each sample belongs to one of the two.
  void begin(Sampler* earlier);
  ~Sampler();

  // What was sampled since the last call, with names. Sampling goes on meanwhile. It can wait for
  // files, and is for one thread at a time; the other calls are not and do not.
  [[nodiscard]] profile::Profile take();
  // Called on another thread when take() would save memory.
  void on_pile(std::function<void()> callback);
  // Ends sampling. The next take() has all that is left.
  void stop();

  // Without rows or accounting.
  [[nodiscard]] std::vector<profile::EventProfile> events() const;
  [[nodiscard]] Progress progress() const;
  // Apart from what is shared.
  [[nodiscard]] uint64_t kernel_memory_bytes() const;

 private:
  struct State;
  explicit Sampler(std::unique_ptr<State> state);
  static Result<std::unique_ptr<Sampler>> prepare(const plan::Options& options,
                                                  const Shared* shared);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::sampler
