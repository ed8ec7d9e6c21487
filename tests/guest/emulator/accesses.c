// Counts the guest's loads, stores, branches and transactions, and picks those that get a record.
#include "pmu.h"

#include "exec/exec-all.h"
#include "exec/helper-proto.h"

enum { BRANCHES_PER_MISS = 32 };

static bool counts(const Pmu* p, Event event, const Access* access) {
  const bool loads = (access->kind & LOAD) != 0;
  switch (event) {
    case LOADS:
      return loads;
    case SLOW_LOADS:
      return loads && access->latency > (uint16_t)p->ldlat;
    case L1_MISSES:
      return loads && access->level > L1;
    case L2_MISSES:
      return loads && access->level > L2;
    case L3_MISSES:
      return loads && access->level == RAM;
    case LOAD_TLB_MISSES:
      return loads && access->tlb_miss;
    case STORE_TLB_MISSES:
      return (access->kind & STORE) != 0 && access->tlb_miss;
    case BRANCHES:
      return access->kind == BRANCH;
    case BRANCH_MISSES:
      return access->kind == BRANCH && p->branches % BRANCHES_PER_MISS == 0;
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
    const bool is_first = p->step.access.kind == 0 && access->kind != BRANCH;
    if (recorded != 0 || is_first) p->step.access = *access;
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
  if (p->interrupt_at != NEVER) end_turn_within(p, p->interrupt_at - now(p));
}

// Every transaction aborts at once, as the architecture allows.
static G_NORETURN void abort_transaction(Pmu* p, int64_t distance, uintptr_t return_address) {
  cpu_restore_state(p->cpu, return_address);
  p->env->eip += distance;
  p->env->regs[R_EAX] = 0;
  stall(p, 1);
  cpu_loop_exit_noexc(p->cpu);
}

static void __attribute__((noinline)) observe(Pmu* p, target_ulong address, uint32_t size_and_kind,
                                              uintptr_t return_address) {
  Access access = {.kind = size_and_kind & 0xff, .address = address, .size = size_and_kind >> 8};
  if (access.kind == XBEGIN) {
    count_access(p, &(Access){.kind = XBEGIN}, 0, return_address);
    abort_transaction(p, address, return_address);
  }
  if (access.kind == BRANCH) {
    if (p->watching != 0) count_access(p, &access, 0, return_address);
    p->branches += p->watching != 0;
    return;
  }
  look_up(p, &access);
  const int64_t wait = (access.kind & LOAD) != 0 && access.level > L2 ? access.latency : 0;
  if (p->watching != 0 || p->step.active || wait > 0)
    count_access(p, &access, wait, return_address);
  perform(p, &access);
  if (wait > 0) stall(p, wait);
}

// The caches double the time of emulation, so they rest while no CPU can see them.
void helper_pmu_access(CPUX86State* env, target_ulong address, uint32_t size_and_kind) {
  if (observers != 0 || (size_and_kind & XBEGIN) != 0) {
    observe(pmu_of(env), address, size_and_kind, GETPC());
  }
}

Access reported_access(const Pmu* p) {
  Access access = p->step.access;
  if (lie == LIE_ADDRESS) access.address += 8;
  if (lie == LIE_LATENCY) access.latency = 7;
  if (lie == LIE_LEVEL && access.level == RAM) access.level = L2;
  if (lie == LIE_SNOOP && (access.level == HITM || access.level == REMOTE_HITM)) access.level = L3;
  return access;
}
