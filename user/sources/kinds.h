#pragma once

#include "sources/source.h"

// Each completes a Sampling that has its event, its modes and the rate that was asked for.
namespace bpfsamp::sources {

[[nodiscard]] Status plan_counter(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_tracepoint(Sampling& sampling, const Request& request);
[[nodiscard]] Status plan_uprobe(Sampling& sampling, const Request& request);

// For a program that runs at every hit, and thins them out itself.
void thin_in_program(Sampling& sampling);
[[nodiscard]] bool is_scheduler_event(const perf_event_attr& attr);
// After the source has planned it.
[[nodiscard]] Status plan_arguments(Sampling& sampling, const query::Plan& plan);

inline constexpr uint64_t kAddressInputs =
    INPUT_BIT(INPUT_ADDR) | INPUT_BIT(INPUT_PHYS_ADDR) | INPUT_BIT(INPUT_PAGE_SIZE);

}  // namespace bpfsamp::sources
