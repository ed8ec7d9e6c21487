#pragma once

#include "sources/source.h"

// Each completes a Sampling that has its event, its modes and the rate that was asked for.
namespace bpfsamp::sources {

[[nodiscard]] Status plan_counter(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_tracepoint(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_uprobe(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_usdt(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_off_cpu(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_wall(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_system_calls(Sampling& sampling, const Request& request);

// What all events on uprobes have in common.
[[nodiscard]] Status attach_as_uprobe(Sampling& sampling, const Request& request);
// For an event that fires only in the kernel.
[[nodiscard]] Status refuse_vectors(const Sampling& sampling, const query::Plan& plan);
// For a program that runs at every hit, and thins them out itself.
void thin_in_program(Sampling& sampling);
[[nodiscard]] bool is_scheduler_event(const perf_event_attr& attr);
// The event's own for each of the plan's.
[[nodiscard]] Result<std::vector<events::Field>> fields_read(const events::Event& event,
                                                             const query::Plan& plan);
// After the source has planned it.
[[nodiscard]] Status plan_fields(Sampling& sampling, const query::Plan& plan);
[[nodiscard]] Status plan_arguments(Sampling& sampling, const query::Plan& plan);

// Primes, so that sampling does not fall in step with the tick or a workload's timers.
inline constexpr uint64_t kRunFrequency = 997;
inline constexpr uint64_t kContinuousFrequency = 99;
inline constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;

inline constexpr uint64_t kAddressInputs =
    INPUT_BIT(INPUT_ADDR) | INPUT_BIT(INPUT_PHYS_ADDR) | INPUT_BIT(INPUT_PAGE_SIZE);

}  // namespace bpfsamp::sources
