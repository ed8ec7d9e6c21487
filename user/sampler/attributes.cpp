#include "sampler/attributes.h"

#include <algorithm>

#include <fmt/core.h>

#include "sampler/kernel_guard.h"

namespace bpfsamp::sampler {
namespace {

using events::Counter;
using Driver = Counter::Driver;

// Primes, so that sampling does not fall in step with the tick or a workload's timers.
constexpr uint64_t kRunFrequency = 997;
constexpr uint64_t kContinuousFrequency = 99;
constexpr uint64_t kSwitchingFrequency = 149;  // Each sample costs two context switches.
constexpr uint64_t kNanosecondsPerSecond = 1'000'000'000;
constexpr uint64_t kShortestClockPeriod = 10'000;  // The kernel's timer never fires sooner.
constexpr uint64_t kShortestIbsPeriod = 144;

constexpr uint64_t kAddressInputs =
    INPUT_BIT(INPUT_ADDR) | INPUT_BIT(INPUT_PHYS_ADDR) | INPUT_BIT(INPUT_PAGE_SIZE);
constexpr uint64_t kSplitWeightInputs =
    INPUT_BIT(INPUT_INSN_LATENCY) | INPUT_BIT(INPUT_RETIRE_LATENCY);

bool is_clock_counter(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool is_hardware(const events::Event& event) {
  const uint32_t type = event.counters.front().attr.type;
  return event.hook == events::Hook::kOverflow && type != PERF_TYPE_SOFTWARE &&
         type != PERF_TYPE_BREAKPOINT;
}

// Before 6.3 BPF gets only what the driver itself writes, and Intel's leaves var3_w as garbage.
uint64_t inputs_of_newer_kernels(const Counter& counter) {
  return INPUT_BIT(INPUT_PAGE_SIZE) |
         (counter.driver == Driver::kIbs ? 0 : INPUT_BIT(INPUT_PHYS_ADDR)) |
         (counter.driver == Driver::kIntel ? INPUT_BIT(INPUT_RETIRE_LATENCY) : 0);
}

std::string better_event(uint64_t missing, const events::MachineOptions& machine) {
  using events::Supplies;
  const std::string name = events::event_supplying(
      (missing & kAddressInputs) != 0 ? &Supplies::address : &Supplies::memory, machine);
  if (name.empty()) return "-e mem-loads supplies it, on a machine with PEBS, IBS or a POWER PMU";
  if ((missing & kAddressInputs) == 0 || name == "page-faults") return "use -e " + name;
  return fmt::format("use -e {}, or -e page-faults", name);
}

Status check_fields(const events::Event& event, const query::Plan& plan,
                    const events::MachineOptions& machine) {
  uint64_t lacking = ~uint64_t{0};
  for (const Counter& counter : event.counters) lacking &= unsupplied_inputs(counter);
  for (const query::FieldUse& field : plan.fields) {
    const uint64_t missing = field.inputs & lacking;
    if (missing == 0) {
      const bool is_newer = (field.inputs & inputs_of_newer_kernels(event.counters.front())) != 0;
      if (!is_newer || kernel_prepares_samples()) continue;
      return mistake(fmt::format("this kernel does not give BPF the '{}' of the event '{}'",
                                 field.name, event.name),
                     "that needs Linux 6.3 or later");
    }
    return mistake(fmt::format("the event '{}' does not supply '{}'", event.name, field.name),
                   better_event(missing, machine));
  }
  return {};
}

void choose_rate(Sampling& sampling, const Options& options) {
  const events::Event& event = sampling.event;
  const bool own_rate = event.period != 0 || event.frequency != 0;
  sampling.period = own_rate ? event.period : options.period;
  sampling.frequency = own_rate ? event.frequency : options.frequency;
  const bool traced = event.hook != events::Hook::kOverflow;
  if (traced && sampling.frequency != 0) {
    sampling.notes.emplace_back("a frequency does not apply to this event; -c N takes every Nth");
    sampling.frequency = 0;
  }
  if (sampling.period != 0 || sampling.frequency != 0) return;
  if (sampling.is_unthrottled) {
    sampling.period = 1;
  } else if (options.continuous) {
    sampling.frequency = kContinuousFrequency;
  } else if (sampling.vectors.forces_switch()) {
    sampling.frequency = kSwitchingFrequency;
  } else if (event.counters.front().default_period != 0) {
    sampling.period = event.counters.front().default_period;
  } else {
    sampling.frequency = kRunFrequency;
  }
}

void limit_rate(Sampling& sampling, uint64_t max_rate) {
  if (sampling.is_clock)
    max_rate = std::min(max_rate, kNanosecondsPerSecond / kShortestClockPeriod);
  if (sampling.frequency > max_rate) {
    sampling.notes.push_back(
        fmt::format("sampled at {} Hz, not {} Hz: that is the kernel's limit "
                    "(kernel.perf_event_max_sample_rate)",
                    max_rate, sampling.frequency));
    sampling.frequency = max_rate;
  }
  if (sampling.period == 0) return;
  const uint64_t asked = sampling.period;
  if (sampling.is_clock) sampling.period = std::max(asked, kShortestClockPeriod);
  if (sampling.event.counters.front().driver == Driver::kIbs) {
    sampling.period = std::max(asked / 16 * 16, kShortestIbsPeriod);
  }
  if (sampling.period != asked) {
    sampling.notes.push_back(
        fmt::format("sampled with period {}, the nearest to {} that this event allows",
                    sampling.period, asked));
  }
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
  if (sampling.precise && plan.has(query::Column::Kind::kStack) && !sampling.skip_kernel) {
    type |= PERF_SAMPLE_CALLCHAIN;
  }
  if (counter.driver == Driver::kPower) type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
  // Without this, PEBS leaves the interrupt's registers in the context.
  if (counter.driver == Driver::kIntel && sampling.precise) {
    type |= bit_if(INPUT_BIT(INPUT_REGISTERS), PERF_SAMPLE_REGS_INTR);
  }
  return type;
}

void complete_attributes(const Sampling& sampling, Counter& counter, const query::Plan& plan) {
  constexpr uint64_t kPebsGeneralRegisters = 0xff03ff;
  perf_event_attr& attr = counter.attr;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  if (sampling.event.hook != events::Hook::kOverflow) return;  // Its program runs at every hit.

  attr.freq = sampling.frequency != 0 ? 1 : 0;
  attr.sample_period = sampling.frequency != 0 ? sampling.frequency : sampling.period;
  attr.sample_type = sample_type(sampling, counter, plan);
  if ((attr.sample_type & PERF_SAMPLE_REGS_INTR) != 0)
    attr.sample_regs_intr = kPebsGeneralRegisters;
  // Keeps PEBS at one record per interrupt. The kernel routes batched records past BPF.
  attr.watermark = 0;
  attr.wakeup_events = 1;
  if (counter.driver == Driver::kIbs) {
    attr.exclude_user = attr.exclude_kernel = attr.exclude_hv = 0;  // Refused; BPF does it.
    attr.exclude_idle = attr.exclude_guest = attr.exclude_host = 0;
  }
}

}  // namespace

NeededInputs::NeededInputs(const query::Plan& plan)
    : early(plan.plain_filter.inputs | plan.name_filter.inputs | plan.vector_filter.inputs),
      late(plan.key.inputs) {
  constexpr uint64_t kComm = INPUT_BIT(INPUT_COMM_LOW) | INPUT_BIT(INPUT_COMM_HIGH);
  if (!plan.comm_tests.empty()) early |= INPUT_BIT(INPUT_COMM_VERDICT) | kComm;
  if (!plan.cgroup_tests.empty())
    early |= INPUT_BIT(INPUT_CGROUP_VERDICT) | INPUT_BIT(INPUT_CGROUP);
  if (!plan.code_tests.empty()) early |= INPUT_BIT(INPUT_CODE_VERDICT) | INPUT_BIT(INPUT_CODE);
  late &= ~early;
}

bool counts_on(const Counter& counter, int cpu) {
  return counter.cpus.empty() || std::binary_search(counter.cpus.begin(), counter.cpus.end(), cpu);
}

uint64_t unsupplied_inputs(const Counter& counter) {
  const events::Supplies& has = counter.supplies;
  return (has.address ? 0 : kAddressInputs) |
         (has.memory ? 0 : INPUT_BIT(INPUT_LATENCY) | INPUT_BIT(INPUT_DATA_SRC)) |
         (has.insn_latency ? 0 : INPUT_BIT(INPUT_INSN_LATENCY)) |
         (has.retire_latency ? 0 : INPUT_BIT(INPUT_RETIRE_LATENCY)) |
         (has.transaction ? 0 : INPUT_BIT(INPUT_TXN)) | (has.precise ? 0 : INPUT_BIT(INPUT_EXACT));
}

Result<Sampling> plan_sampling(events::Event event, const query::Plan& plan, const Options& options,
                               uint64_t max_rate) {
  TRY(check_fields(event, plan, options.machine));
  Sampling sampling{.event = std::move(event)};
  const Counter& first = sampling.event.counters.front();
  const bool hardware = is_hardware(sampling.event);
  sampling.is_clock = is_clock_counter(first.attr);
  sampling.is_unthrottled = !hardware && !sampling.is_clock;
  sampling.precise = hardware && (first.attr.precise_ip > 0 || first.supplies.precise ||
                                  first.driver == Driver::kPower);
  sampling.skip_user = first.attr.exclude_user != 0;
  sampling.skip_kernel = first.attr.exclude_kernel != 0;
  if (!plan.vector_words.empty()) {
    sampling.vectors = TRY(choose_vector_source(sampling.event, plan, VectorCpu::detect()));
  }
  if (sampling.precise && sampling.vectors.forces_switch()) {
    sampling.notes.emplace_back(
        "vector registers are from the interrupt, some instructions later than the precise record "
        "that supplies ip, the general registers and the memory fields");
  }
  if (sampling.precise && first.driver != Driver::kIntel && plan.registers != 0) {
    sampling.notes.emplace_back(
        "general registers are from the interrupt, some instructions later than the sampled one");
  }
  choose_rate(sampling, options);
  limit_rate(sampling, max_rate);
  // A timer's rate is known, so it is worth a look at every sample only near the limit.
  const uint64_t clock_rate =
      sampling.period != 0 ? kNanosecondsPerSecond / sampling.period : sampling.frequency;
  sampling.watch_throttling = hardware || (sampling.is_clock && clock_rate > max_rate / 4);
  for (Counter& counter : sampling.event.counters) complete_attributes(sampling, counter, plan);
  return sampling;
}

}  // namespace bpfsamp::sampler
