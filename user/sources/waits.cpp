// The time of threads off the CPU, alone or together with their time on it.
#include <algorithm>

#include "base/arch.h"
#include "bpfsamp/waits.h"
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

// Around the interrupt that a CPU raises for itself.
std::pair<const char*, const char*> self_interrupt_tracepoints() {
  if (kHostArch == Arch::kX86) return {"irq_work_entry", "irq_work_exit"};
  if (kHostArch == Arch::kArm64) return {"ipi_entry", "ipi_exit"};
  return {"timer_interrupt_entry", "timer_interrupt_exit"};
}

bool reads_code(const query::Plan& plan) {
  return plan.has(query::Column::Kind::kStack) ||
         (NeededInputs(plan).all() & INPUT_BIT(INPUT_CODE)) != 0;
}

// Sampling by time would skew a histogram or a weight, and saves little where no code is read.
bool thins_waits(const query::Plan& plan) {
  return reads_code(plan) && !plan.hist && plan.weight_title.empty();
}

uint64_t period_ns(const Sampling& sampling) {
  return sampling.period != 0 ? sampling.period : kNanosecondsPerSecond / sampling.frequency;
}

// The sampling's rate is set.
Status watch_waits(Sampling& sampling, const Request& request) {
  const query::Plan& plan = request.plan;
  sampling.object = Object::kWaits;
  sampling.unit = "nanoseconds";
  sampling.weight = "time";
  sampling.has_counter_value = false;
  sampling.fixed.skip_idle = true;
  // A daemon would open every file of the machine for that, and loses little to a first sample.
  sampling.fixed.announces_processes = !request.continuous;
  sampling.hooks = {{"on_new_task"}, {"on_wakeup"}};
  if (reads_code(plan)) {
    const auto [entry, exit] = self_interrupt_tracepoints();
    sampling.hooks.insert(sampling.hooks.end(), {{"on_resume", entry}, {"on_resume", exit}});
  }
  if ((NeededInputs(plan).all() & INPUT_BIT(INPUT_WAKER_TID)) != 0) {
    sampling.hooks.insert(sampling.hooks.end(), {{"on_handler_exit", "irq_handler_exit"},
                                                 {"on_handler_exit", "softirq_exit"},
                                                 {"on_handler_exit", "hrtimer_expire_exit"},
                                                 {"on_handler_entry", "irq_handler_entry"},
                                                 {"on_handler_entry", "softirq_entry"},
                                                 {"on_handler_entry", "hrtimer_expire_entry"},
                                                 {"on_waking"}});
  }
  sampling.hooks.push_back({"on_switch"});
  // A wait that goes on has no waker yet, nor its whole duration.
  constexpr uint64_t kOfEndedWaits =
      INPUT_BIT(INPUT_WAKER_TID) | INPUT_BIT(INPUT_DURATION) | INPUT_BIT(INPUT_OPEN_WAIT);
  sampling.sweeps_scripts =
      !request.continuous && !plan.hist && (NeededInputs(plan).all() & kOfEndedWaits) == 0;
  sampling.is_incessant = !thins_waits(plan);
  if (thins_waits(plan))
    sampling.fixed.wait_period =
        std::clamp<uint64_t>(period_ns(sampling), 1, kNanosecondsPerSecond);
  // A period would read as one sample in so many.
  if (sampling.period != 0)
    sampling.frequency =
        std::max<uint64_t>(kNanosecondsPerSecond / std::exchange(sampling.period, 0), 1);
  return {};
}

}  // namespace

Status plan_off_cpu(Sampling& sampling, const Request& request) {
  TRY(refuse_vectors(sampling, request.plan));
  sampling.attachment = Attachment::kOnHooks;
  sampling.fixed.scratches_per_cpu = CLOCK_SCRATCH;
  const bool has_rate = sampling.period != 0 || sampling.frequency != 0;
  if (!thins_waits(request.plan)) {
    if (has_rate)
      sampling.notes.emplace_back("a rate does not apply: this query counts every wait");
    sampling.period = sampling.frequency = 0;
  } else if (!has_rate) {
    sampling.frequency = request.continuous ? kContinuousFrequency : kRunFrequency;
  }
  return watch_waits(sampling, request);
}

Status plan_wall(Sampling& sampling, const Request& request) {
  TRY(refuse_vectors(sampling, request.plan));
  TRY(plan_counter(sampling, request));
  sampling.program = "on_tick";
  sampling.fixed.tick_period = period_ns(sampling);
  sampling.fixed.scratches_per_cpu = CLOCK_SCRATCH + 1;
  return watch_waits(sampling, request);
}

}  // namespace bpfsamp::sources
