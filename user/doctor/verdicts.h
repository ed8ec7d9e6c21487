#pragma once

#include <string>

#include "doctor/observation.h"

// Compares what was sampled with what is true of the workload. The bounds leave room for what
// real CPUs do: skid, prefetching, interrupts and chance.
namespace bpfsamp::doctor {

struct Verdict {
  enum class State { kPass, kSkip, kFail };

  State state = State::kPass;
  std::string detail;
};

// Of the workload `split`.
[[nodiscard]] Verdict judge_split(const Observation& split);
[[nodiscard]] Verdict judge_registers(const Observation& split);
[[nodiscard]] Verdict judge_vectors(const Observation& split);
// Of `count`.
[[nodiscard]] Verdict judge_count(const Observation& count);
// Of `chase`.
[[nodiscard]] Verdict judge_addresses(const Observation& chase);
[[nodiscard]] Verdict judge_instructions(const Observation& chase);
[[nodiscard]] Verdict judge_latency(const Observation& chase);
[[nodiscard]] Verdict judge_levels(const Observation& chase);
// Of `store`.
[[nodiscard]] Verdict judge_stores(const Observation& store);
// Of `share`.
[[nodiscard]] Verdict judge_sharing(const Observation& share);

}  // namespace bpfsamp::doctor
