// Counts the guest's loads, stores and transactions, and picks those that get a record.
#include "pmu.h"

#include "exec/exec-all.h"
#include "exec/helper-proto.h"

static bool counts(const Pmu* p, Event event, const Access* access) {
  const bool loads = (access->kind & LOAD) != 0;
  switch (event) {
    case LOADS:
      return loads;
    case SLOW_LOADS:
      return loads && access->latency > (uint16_t)p->ldlat;
    case LOADS_FROM_RAM:
      return loads && access->level == RAM;
    case STORES:
    case TIMED_STORES:
      return lie == LIE_STORES ? loads : (access->kind & STORE) != 0;
    case ABORTS:
      return access->kind == XBEGIN;
    default:
      return false;
  }
}

static void count_access(Pmu* p, const Access* access, int64_t wait, uintptr_t return_address) {
  uint64_t counters = 0;
  FOR_EACH_COUNTER(i, p->watching) counters |= counts(p, p->event[i], access) ? BIT_ULL(i) : 0;
  const uint64_t recorded = counters & p->armed;
  if (p->step.active) {
    if (recorded != 0 || p->step.access.kind == 0) p->step.access = *access;
    p->step.counters |= recorded;
  } else if (recorded != 0) {
    repeat_as_step(p, return_address);
  } else if (wait > 0 && ibs_tags_at(p) <= now(p) + wait) {
    // IBS tags the load that waits while its count runs out.
    cpu_restore_state(p->cpu, return_address);
    p->ibs_count += MAX(ibs_tags_at(p) - now(p), 0);
    repeat_as_step(p, 0);
  }
  FOR_EACH_COUNTER(i, counters) add_events(p, i, 1);
  end_turn_within(p, p->interrupt_at - now(p));
}

// Every transaction aborts at once, as the architecture allows.
static G_NORETURN void abort_transaction(Pmu* p, int64_t distance, uintptr_t return_address) {
  cpu_restore_state(p->cpu, return_address);
  p->env->eip += distance;
  p->env->regs[R_EAX] = 0;
  stall(p, 1);
  cpu_loop_exit_noexc(p->cpu);
}

void helper_pmu_access(CPUX86State* env, target_ulong address, uint32_t size_and_kind) {
  Pmu* p = pmu_of(env);
  Access access = {.kind = size_and_kind & 0xff, .address = address, .size = size_and_kind >> 8};
  if (access.kind == XBEGIN) {
    count_access(p, &(Access){.kind = XBEGIN}, 0, GETPC());
    abort_transaction(p, address, GETPC());
  }
  look_up(p, &access);
  const int64_t wait = (access.kind & LOAD) != 0 && access.level > L2 ? access.latency : 0;
  if (p->watching != 0 || p->step.active || wait > 0) count_access(p, &access, wait, GETPC());
  perform(p, &access);
  if (wait > 0) stall(p, wait);
}

Access reported_access(const Pmu* p) {
  Access access = p->step.access;
  if (lie == LIE_ADDRESS) access.address += 8;
  if (lie == LIE_LATENCY) access.latency = 7;
  if (lie == LIE_LEVEL && access.level == RAM) access.level = L2;
  if (lie == LIE_SNOOP && access.level == HITM) access.level = L3;
  return access;
}
