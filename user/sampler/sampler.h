#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/result.h"
#include "plan/options.h"
#include "sampler/recorder.h"
#include "sampler/shared.h"

namespace bpfsamp::sampler {

// Loads the BPF programs, opens the counters and drains the kernel on a thread of its own.
// Everything in the kernel hangs on descriptors, so it goes when the process does.
class Sampler : public Recorder {
 public:
  struct Progress {
    uint64_t seen = 0;
    uint64_t lost = 0;
  };

  // What a result keeps beside its keys, for later questions.
  struct Details {
    uint64_t slice_ns = 0;  // As for collect::SliceClock.
    bool threads = false;   // The keys must not name pid or tid.
    bool instructions = false;
    bool totals = false;  // Apart from the stacks, where that tells the same.
  };

  // Checks what needs neither privileges nor a running target: events, query, rate.
  [[nodiscard]] static Status check(const plan::Options& options);
  // Sampling has begun when this returns; for a held command it begins at the exec.
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> start(const plan::Options& options);
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> start(plan::Options options,
                                                              const Details& details);
  // All that can fail of that, for one of several.
  [[nodiscard]] static Result<std::unique_ptr<Sampler>> prepare(const plan::Options& options,
                                                                const Shared& shared,
                                                                bool with_totals = false);
  ~Sampler() override;

  void begin(Recorder* earlier) override;
  [[nodiscard]] profile::Profile take() override { return *take_parts(true).whole; }
  [[nodiscard]] profile::Parts<profile::Profile> take_parts(bool with_whole) override;
  void on_pile(std::function<void()> callback) override;
  void stop() override;
  [[nodiscard]] std::vector<profile::EventProfile> events() const override;
  [[nodiscard]] const metrics::Selection& metrics() const override;
  [[nodiscard]] uint64_t kernel_memory_bytes() const override;
  [[nodiscard]] Progress progress() const;

 private:
  struct State;
  explicit Sampler(std::unique_ptr<State> state);
  static Result<std::unique_ptr<Sampler>> prepare(const plan::Options& options,
                                                  const Shared* shared, const Details& details);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::sampler
