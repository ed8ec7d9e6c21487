#pragma once

#include <memory>

#include "plan/options.h"
#include "sampler/recorder.h"
#include "sampler/shared.h"

namespace bpfsamp::sampler {

// Counts events without sampling, for each task or cgroup.
class Counter : public Recorder {
 public:
  // Checks what needs neither privileges nor a running target.
  [[nodiscard]] static Status check(const plan::Options& options);
  // `shared` may be null.
  [[nodiscard]] static Result<std::unique_ptr<Counter>> prepare(const plan::Options& options,
                                                                const Shared* shared);
  ~Counter() override;

  void begin(Recorder* earlier) override;
  [[nodiscard]] profile::Profile take() override;
  void on_pile(std::function<void()> callback) override;
  void stop() override;
  [[nodiscard]] std::vector<profile::EventProfile> events() const override;
  [[nodiscard]] const metrics::Selection& metrics() const override;
  [[nodiscard]] uint64_t kernel_memory_bytes() const override;

 private:
  struct State;
  explicit Counter(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::sampler
