#include "sources/source.h"

#include <linux/hw_breakpoint.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/kernel_features.h"
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

using events::Counter;
using Driver = Counter::Driver;

constexpr uint64_t kWaitInputs = INPUT_BIT(INPUT_STATE) | INPUT_BIT(INPUT_WAKER_TID);

struct Source {
  events::Kind kind;
  Status (*plan)(Sampling& sampling, const Request& request);
};

constexpr Source kSources[] = {
    {events::Kind::kCounter, plan_counter},
    {events::Kind::kTracepoint, plan_tracepoint},
    {events::Kind::kUprobe, plan_uprobe},
    {events::Kind::kUsdt, plan_usdt},
    {events::Kind::kOffCpu, plan_off_cpu},
    {events::Kind::kWall, plan_wall},
    {events::Kind::kSystemCalls, plan_system_calls},
};

// Before 6.3 BPF gets only what the driver itself writes, and Intel's leaves var3_w as garbage.
uint64_t inputs_of_newer_kernels(const Counter& counter) {
  return INPUT_BIT(INPUT_PAGE_SIZE) |
         (counter.driver == Driver::kIbs ? 0 : INPUT_BIT(INPUT_PHYS_ADDR)) |
         (counter.driver == Driver::kIntel ? INPUT_BIT(INPUT_RETIRE_LATENCY) : 0);
}

std::string better_event(uint64_t missing, const events::MachineOptions& machine) {
  using events::Supplies;
  if ((missing & kWaitInputs) != 0) return "use -e off-cpu or -e wall";
  if ((missing & INPUT_BIT(INPUT_SYSCALL)) != 0) return "use -e syscalls";
  if ((missing & INPUT_BIT(INPUT_RETVAL)) != 0) return "use -e syscalls or a uprobe";
  if ((missing & INPUT_BIT(INPUT_DURATION)) != 0) return "use -e off-cpu, -e syscalls or a uprobe";
  struct Origin {
    uint64_t inputs;
    bool Supplies::* supply;
    const char* elsewhere;
  };
  constexpr Origin kOrigins[] = {
      {INPUT_BIT(INPUT_RETIRE_LATENCY), &Supplies::retire_latency,
       "no event of this machine has it: that takes Intel's Redwood Cove, POWER10 or later"},
      {INPUT_BIT(INPUT_INSN_LATENCY), &Supplies::insn_latency,
       "no event of this machine has it: that takes IBS, or Intel's Golden Cove, POWER10 or later"},
      {INPUT_BIT(INPUT_TXN), &Supplies::transaction,
       "no event of this machine has it: that takes PEBS and TSX"},
      {kAddressInputs, &Supplies::address, ""},
      {INPUT_BIT(INPUT_EXACT), &Supplies::precise,
       "no event of this machine has it: that takes PEBS, IBS or a POWER PMU"},
      {~uint64_t{0}, &Supplies::memory,
       "-e mem-loads supplies it, on a machine with PEBS, IBS or a POWER PMU"}};
  const Origin& origin = *std::ranges::find_if(
      kOrigins, [missing](const Origin& each) { return (each.inputs & missing) != 0; });
  const std::string name = events::event_supplying(origin.supply, machine);
  if (name.empty()) return origin.elsewhere;
  if (origin.supply != &Supplies::address || name == "page-faults") return "use -e " + name;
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

// Empty if the event's ip is that of the instruction that accessed data.
std::string fix_for_accesses(const Counter& counter, const events::MachineOptions& machine) {
  const perf_event_attr& attr = counter.attr;
  const bool is_fetch = attr.type == PERF_TYPE_BREAKPOINT
                            ? attr.bp_type == HW_BREAKPOINT_X
                            : counter.driver == Driver::kIbs && !counter.supplies.address;
  if (counter.driver == Driver::kIntel && attr.precise_ip == 1 && !counter.highest_precision)
    return "add :pp, since :p may name the next instruction";
  if (!is_fetch && (counter.supplies.address || counter.supplies.precise)) return {};
  return better_event(kAddressInputs, machine) +
         "; a data breakpoint and a precise event such as cycles:pp work too";
}

Status check_accesses(const events::Event& event, const Request& request) {
  const query::Column* column = request.plan.access_column();
  if (column == nullptr) return {};
  for (const Counter& counter : event.counters) {
    std::string fix = fix_for_accesses(counter, request.machine);
    if (fix.empty()) continue;
    return mistake(
        fmt::format(
            "the event '{}' does not supply '{}': its ip is not an instruction that accessed data",
            event.name, column->title),
        std::move(fix));
  }
  return {};
}

void plan_weight(Sampling& sampling, const query::Plan& plan) {
  if (plan.weight_title.empty()) return;
  sampling.fixed.has_weight = true;
  sampling.fixed.weight_times_period = std::string_view(sampling.unit) == "count";
  sampling.has_counter_value = false;
  sampling.unit = plan.weight_is_time ? "nanoseconds" : "count";
  sampling.weight = plan.weight_title;
}

}  // namespace

NeededInputs::NeededInputs(const query::Plan& plan)
    : early(plan.plain_filter.inputs | plan.name_filter.inputs | plan.vector_filter.inputs),
      late(plan.key.inputs | plan.weight.inputs | plan.text_sources.inputs) {
  constexpr uint64_t kComm = INPUT_BIT(INPUT_COMM_LOW) | INPUT_BIT(INPUT_COMM_HIGH);
  if (!plan.comm_tests.empty()) early |= INPUT_BIT(INPUT_COMM_VERDICT) | kComm;
  if (!plan.cgroup_tests.empty())
    early |= INPUT_BIT(INPUT_CGROUP_VERDICT) | INPUT_BIT(INPUT_CGROUP);
  if (!plan.code_tests.empty()) early |= INPUT_BIT(INPUT_CODE_VERDICT) | INPUT_BIT(INPUT_CODE);
  if (!plan.text_tests.empty())
    early |= INPUT_BIT(INPUT_TEXT_VERDICT) | INPUT_BIT(INPUT_TEXT_HASH) | plan.text_sources.inputs;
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
         (has.transaction ? 0 : INPUT_BIT(INPUT_TXN)) | (has.precise ? 0 : INPUT_BIT(INPUT_EXACT)) |
         (has.waits ? 0 : kWaitInputs) | (has.calls ? 0 : INPUT_BIT(INPUT_RETVAL)) |
         (has.waits || has.calls ? 0 : INPUT_BIT(INPUT_DURATION)) |
         (has.syscall ? 0 : INPUT_BIT(INPUT_SYSCALL)) | INPUT_BIT(INPUT_OPEN_WAIT);
}

bool is_scheduler_event(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_SOFTWARE && (attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                             attr.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
                                             attr.config == PERF_COUNT_SW_CGROUP_SWITCHES);
}

void thin_in_program(Sampling& sampling) {
  if (std::exchange(sampling.frequency, 0) != 0) {
    sampling.notes.emplace_back("a frequency does not apply to this event; -c N takes one in N");
  }
  sampling.fixed.every = sampling.period = std::max<uint64_t>(sampling.period, 1);
}

Status refuse_vectors(const Sampling& sampling, const query::Plan& plan) {
  if (plan.vector_words.empty()) return {};
  TRY(VectorCpu::detect().check(plan));
  return fires_only_in_kernel(sampling.event, plan);
}

Result<Sampling> plan_sampling(events::Event event, const Request& request) {
  TRY(check_accesses(event, request));
  TRY(check_fields(event, request.plan, request.machine));
  const bool own_rate = event.period != 0 || event.frequency != 0;
  Sampling sampling{.frequency = own_rate ? event.frequency : request.frequency,
                    .period = own_rate ? event.period : request.period};
  sampling.fixed.skip_user = event.counters.front().attr.exclude_user;
  sampling.fixed.skip_kernel = event.counters.front().attr.exclude_kernel;
  for (Counter& counter : event.counters) {
    counter.attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  }
  const Source& source = *std::ranges::find(kSources, event.kind, &Source::kind);
  sampling.event = std::move(event);
  TRY(source.plan(sampling, request));
  TRY(plan_arguments(sampling, request.plan));
  TRY(plan_fields(sampling, request.plan));
  plan_weight(sampling, request.plan);
  return sampling;
}

}  // namespace bpfsamp::sources
