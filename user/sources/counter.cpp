// Events that interrupt when a count overflows: hardware counters, clocks, faults and breakpoints.
#include <linux/hw_breakpoint.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/arch.h"
#include "sources/clock_speed.h"
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

using events::Counter;
using Driver = Counter::Driver;

constexpr uint64_t kSwitchingFrequency = 149;      // Each sample costs two context switches.
constexpr uint64_t kShortestClockPeriod = 10'000;  // The kernel's timer never fires sooner.
constexpr uint64_t kShortestIbsPeriod = 144;

constexpr uint64_t kSplitWeightInputs =
    INPUT_BIT(INPUT_INSN_LATENCY) | INPUT_BIT(INPUT_RETIRE_LATENCY);

constexpr uint64_t kPlainInputs = (INPUT_BIT(INPUT_ADDR) - 1) | INPUT_BIT(INPUT_COMM_VERDICT) |
                                  INPUT_BIT(INPUT_CGROUP_VERDICT) | INPUT_BIT(INPUT_CODE_VERDICT);

bool is_hardware(const perf_event_attr& attr) {
  return attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT;
}

uint32_t only_mem_op(const Counter& counter) {
  if (counter.only == Counter::Only::kAll) return 0;
  return counter.only == Counter::Only::kLoads ? PERF_MEM_OP_LOAD : PERF_MEM_OP_STORE;
}

void choose_rate(Sampling& sampling, const Request& request) {
  const events::Event& event = sampling.event;
  if (sampling.period != 0 || sampling.frequency != 0) return;
  if (sampling.comes_in_bursts) {
    sampling.period = 1;
  } else if (request.continuous) {
    sampling.frequency = kContinuousFrequency;
  } else if (sampling.vectors.forces_switch()) {
    sampling.frequency = kSwitchingFrequency;
  } else if (event.counters.front().default_period != 0) {
    sampling.period = event.counters.front().default_period;
  } else {
    sampling.frequency = kRunFrequency;
  }
}

void limit_rate(Sampling& sampling, bool is_clock, uint64_t max_rate) {
  if (is_clock) max_rate = std::min(max_rate, kNanosecondsPerSecond / kShortestClockPeriod);
  if (sampling.frequency > max_rate) {
    sampling.notes.push_back(
        fmt::format("sampled at {} Hz, not {} Hz: that is the kernel's limit "
                    "(kernel.perf_event_max_sample_rate)",
                    max_rate, sampling.frequency));
    sampling.frequency = max_rate;
  }
  if (sampling.period == 0) return;
  const uint64_t asked = sampling.period;
  if (is_clock) sampling.period = std::max(asked, kShortestClockPeriod);
  if (sampling.event.counters.front().driver == Driver::kIbs) {
    sampling.period = std::max(asked / 16 * 16, kShortestIbsPeriod);
  }
  if (sampling.period != asked) {
    sampling.notes.push_back(
        fmt::format("sampled with period {}, the nearest to {} that this event allows",
                    sampling.period, asked));
  }
}

bool counts_cycles(const Counter& counter) {
  const perf_event_attr& attr = counter.attr;
  const uint64_t generic = attr.config & PERF_HW_EVENT_MASK;
  if (attr.type == PERF_TYPE_HARDWARE) {
    return generic == PERF_COUNT_HW_CPU_CYCLES || generic == PERF_COUNT_HW_REF_CPU_CYCLES;
  }
  return counter.pmu == "ibs_op" && attr.config == 0;
}

// To keep a frequency, the kernel shortens the period when a CPU goes idle, and drops what had been
// counted towards the next sample. At low rates that is a tenth of a program that works in bursts.
// A busy CPU's cycles come at a known rate, so they can have a fixed period instead. Else 0.
uint64_t period_for_frequency(const Counter& counter, uint64_t frequency) {
  constexpr uint64_t kHarmlessFrequency = 500;
  if (frequency == 0 || frequency >= kHarmlessFrequency || !counts_cycles(counter)) return 0;
  const uint64_t period = clock_speed(counter.cpus.empty() ? 0 : counter.cpus.front()) / frequency;
  return counter.driver == Driver::kIbs ? period / 16 * 16 : period;
}

// The least that will do: newer kernels compute every requested field before the filter runs.
// Never PERF_SAMPLE_PERIOD, with which software events would ignore their period.
uint64_t sample_type(const Sampling& sampling, const Counter& counter, const query::Plan& plan) {
  const uint64_t inputs = NeededInputs(plan).all();
  const auto bit_if = [inputs](uint64_t needed, uint64_t bit) {
    return (inputs & needed) != 0 ? bit : 0;
  };
  uint64_t type = bit_if(kAddressInputs, PERF_SAMPLE_ADDR) |
                  bit_if(INPUT_BIT(INPUT_PHYS_ADDR), PERF_SAMPLE_PHYS_ADDR) |
                  bit_if(INPUT_BIT(INPUT_PAGE_SIZE), PERF_SAMPLE_DATA_PAGE_SIZE) |
                  bit_if(INPUT_BIT(INPUT_DATA_SRC), PERF_SAMPLE_DATA_SRC) |
                  bit_if(INPUT_BIT(INPUT_TXN), PERF_SAMPLE_TRANSACTION);
  type |= (inputs & kSplitWeightInputs) != 0 ? uint64_t{PERF_SAMPLE_WEIGHT_STRUCT}
                                             : bit_if(INPUT_BIT(INPUT_LATENCY), PERF_SAMPLE_WEIGHT);
  // IBS decodes an op's address and latency only together with its data source.
  if (counter.driver == Driver::kIbs && (type != 0 || counter.only != Counter::Only::kAll)) {
    type |= PERF_SAMPLE_DATA_SRC;
  }
  // The kernel's frames must come from the interrupt's registers, which only the driver has.
  if (sampling.fixed.precise && plan.has(query::Column::Kind::kStack) &&
      !sampling.fixed.skip_kernel) {
    type |= PERF_SAMPLE_CALLCHAIN;
  }
  if (counter.driver == Driver::kPower) type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
  // Without this, PEBS leaves the interrupt's registers in the context.
  if (counter.driver == Driver::kIntel && sampling.fixed.precise) {
    type |= bit_if(INPUT_BIT(INPUT_REGISTERS), PERF_SAMPLE_REGS_INTR);
  }
  return type;
}

void complete_attributes(const Sampling& sampling, Counter& counter, const query::Plan& plan) {
  constexpr uint64_t kPebsGeneralRegisters = 0xff03ff;
  perf_event_attr& attr = counter.attr;
  attr.freq = sampling.frequency != 0 ? 1 : 0;
  attr.sample_period = sampling.frequency != 0     ? sampling.frequency
                       : sampling.fixed.every != 0 ? 1
                                                   : sampling.period;
  if (const uint64_t period = period_for_frequency(counter, sampling.frequency)) {
    attr.freq = 0;
    attr.sample_period = period;
  }
  attr.sample_type = sample_type(sampling, counter, plan);
  if ((attr.sample_type & PERF_SAMPLE_REGS_INTR) != 0)
    attr.sample_regs_intr = kPebsGeneralRegisters;
  // Keeps PEBS at one record per interrupt. The kernel routes batched records past BPF.
  attr.watermark = 0;
  attr.wakeup_events = 1;
  if (counter.driver == Driver::kIbs) {
    attr.exclude_user = attr.exclude_kernel = attr.exclude_hv = 0;  // Refused; BPF does it.
    attr.exclude_idle = attr.exclude_guest = attr.exclude_host = 0;
  } else if (is_hardware(attr) && !counter.chooses_guests) {
    // Some PMUs cannot count in a guest, and others could not be lent to one meanwhile.
    attr.exclude_guest = 1;
  }
}

}  // namespace

bool is_clock_counter(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

Status plan_counter(Sampling& sampling, const Request& request) {
  const query::Plan& plan = request.plan;
  const Counter& first = sampling.event.counters.front();
  const bool hardware = is_hardware(first.attr);
  const bool is_clock = is_clock_counter(first.attr);
  settings& fixed = sampling.fixed;
  sampling.comes_in_bursts = !hardware && !is_clock;
  const bool is_breakpoint = first.attr.type == PERF_TYPE_BREAKPOINT;
  sampling.prefers_threads = is_breakpoint;
  if (is_clock) sampling.unit = "nanoseconds";
  // A clock runs in both modes even if it samples only one, so its value would prove nothing.
  sampling.has_counter_value = !is_clock || !(fixed.skip_user || fixed.skip_kernel);
  fixed.skip_idle = is_clock;  // An idle CPU's time is nobody's CPU time.
  fixed.precise = hardware && (first.attr.precise_ip > 0 || first.supplies.precise ||
                               first.driver == Driver::kPower);
  // The user chooses the very instruction with these.
  if ((is_breakpoint && first.attr.bp_type == HW_BREAKPOINT_X) ||
      (fixed.precise && first.driver == Driver::kIntel)) {
    sampling.event.arguments = events::Convention::kC;
  }
  fixed.ip_from_data = first.driver == Driver::kPower;
  fixed.only_mem_op = only_mem_op(first);
  fixed.mem_op = first.mem_op;
  fixed.is_hardware = hardware;
  fixed.pmu_filters = hardware && first.driver != Driver::kIbs;
  if (!plan.vector_words.empty()) {
    sampling.vectors = TRY(choose_vector_source(sampling.event, plan, VectorCpu::detect()));
  }
  if (fixed.precise && sampling.vectors.forces_switch()) {
    sampling.notes.push_back(fmt::format(
        "vector registers are from the interrupt, some instructions later than the precise record "
        "that supplies ip{} and the memory fields",
        first.driver == Driver::kIntel ? ", the general registers" : ""));
  }
  if (first.leader && (first.leader->pinned != 0 || first.leader->exclusive != 0)) {
    sampling.notes.emplace_back("the modifiers D and e do not apply to this event on this CPU");
  }
  if (fixed.precise && first.driver != Driver::kIntel && plan.registers != 0) {
    sampling.notes.emplace_back(
        "general registers are from the interrupt, some instructions later than the sampled one");
  }
  // The kernel counts the scheduler's events with made-up registers.
  fixed.has_no_registers = is_scheduler_event(first.attr);
  fixed.addr_may_be_zero = !hardware;
  fixed.traps_after =
      kHostArch == Arch::kX86 && is_breakpoint && first.attr.bp_type != HW_BREAKPOINT_X;
  const bool is_plain =
      !hardware && plan.texts.empty() && (NeededInputs(plan).all() & ~kPlainInputs) == 0;
  sampling.program = is_plain ? "on_plain_overflow" : "on_overflow";

  choose_rate(sampling, request);
  limit_rate(sampling, is_clock, request.max_rate);
  if (sampling.comes_in_bursts && sampling.period != 0) thin_in_program(sampling);
  // A timer's rate is known, so it is worth a look at every sample only near the limit.
  const uint64_t clock_rate =
      sampling.period != 0 ? kNanosecondsPerSecond / sampling.period : sampling.frequency;
  fixed.watch_throttling = hardware || (is_clock && clock_rate > request.max_rate / 4);
  for (Counter& counter : sampling.event.counters) complete_attributes(sampling, counter, plan);
  fixed.precise |= fixed.traps_after;
  fixed.has_record_registers =
      first.driver == Driver::kIntel && fixed.precise &&
      (sampling.vectors.request(first.attr).attr.sample_type & PERF_SAMPLE_REGS_INTR) != 0;
  fixed.split_weight = (first.attr.sample_type & PERF_SAMPLE_WEIGHT_STRUCT) != 0;
  return {};
}

}  // namespace bpfsamp::sources
