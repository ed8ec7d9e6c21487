#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "events/event.h"
#include "query/plan.h"
#include "sampler/options.h"
#include "sampler/vector_source.h"

namespace bpfsamp::sampler {

// How one event is sampled for one query. Its counters' attributes are ready to open.
struct Sampling {
  events::Event event;
  uint64_t frequency = 0;  // One of these two is set.
  uint64_t period = 0;
  bool is_clock = false;
  bool is_unthrottled = false;  // Neither a clock nor a hardware counter.
  bool precise = false;         // The hardware's record supplies the registers.
  bool skip_user = false;
  bool skip_kernel = false;
  bool watch_throttling = false;
  VectorSampling vectors;
  std::vector<std::string> notes;
};

// The INPUT_BITs that a query needs, with the subjects of its name tests.
struct NeededInputs {
  uint64_t early = 0;  // For the filters.
  uint64_t late = 0;

  explicit NeededInputs(const query::Plan& plan);
  [[nodiscard]] uint64_t all() const { return early | late; }
};

[[nodiscard]] bool counts_on(const events::Counter& counter, int cpu);
// The INPUT_BITs that this counter's samples never have.
[[nodiscard]] uint64_t unsupplied_inputs(const events::Counter& counter);

// Refuses a field that the event cannot supply. `max_rate` is the kernel's limit in Hz.
[[nodiscard]] Result<Sampling> plan_sampling(events::Event event, const query::Plan& plan,
                                             const Options& options, uint64_t max_rate);

}  // namespace bpfsamp::sampler
