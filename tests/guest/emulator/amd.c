// AMD's events, CPUID leaves and MSRs, with the global registers of PerfMonV2.
#include "pmu.h"

#define GLOBAL_STATUS 0xc0000300
#define GLOBAL_CTL 0xc0000301
#define GLOBAL_STATUS_CLR 0xc0000302
#define PERF_CTL0 0xc0010200  // Each is followed by its counter.
#define IBS_OP_CTL 0xc0011033
#define IBS_OP_RIP 0xc0011034  // The first of the results.
#define IBS_CTL 0xc001103a

Event amd_event(uint64_t select) {
  switch (extract64(select, 32, 4) << 8 | (select & 0xff)) {
    case 0x76:
      return CYCLES;
    case 0xc0:
    case 0xc1:
      return INSTRUCTIONS;
    case 0xc2:
      return BRANCHES;
    case 0xc3:
      return BRANCH_MISSES;
    case 0x40:
      return LOADS;
    case 0x60:
      return L1_MISSES;
    case 0x64:
      return L2_MISSES;
    case 0x45:
      return LOAD_TLB_MISSES;
    default:
      return UNMODELLED;
  }
}

bool amd_counts_here(const Pmu* p, uint64_t select) {
  enum { GUEST_ONLY = 1, HOST_ONLY = 2 };
  return extract64(select, 40, 2) != (p->in_guest ? HOST_ONLY : GUEST_ONLY);
}

void amd_cpuid(Pmu* p, uint32_t leaf) {
  enum { IBS_OP_OF_ZEN4 = 0x8dd, PERFMON_V2 = 1 };
  target_ulong* r = p->env->regs;
  if (leaf == 0x80000001) r[R_ECX] |= CPUID_EXT3_IBS | CPUID_EXT3_PERFCORE;
  if (leaf == 0x8000001b) r[R_EAX] = IBS_OP_OF_ZEN4;
  if (leaf == 0x80000022) r[R_EAX] = PERFMON_V2, r[R_EBX] = ctpop64(p->core->counters);
}

// Where an MSR is kept, if it is plain storage.
static uint64_t* find_msr(Pmu* p, uint32_t msr) {
  if (among(msr, PERF_CTL0, 2 * ctpop64(p->core->counters))) {
    return &(msr & 1 ? p->value : p->select)[(msr - PERF_CTL0) / 2];
  }
  if (among(msr, IBS_OP_RIP, IBS_RESULTS)) return &p->ibs[msr - IBS_OP_RIP];
  if (msr == GLOBAL_STATUS) return &p->status;
  return msr == GLOBAL_CTL ? &p->global_ctrl : NULL;
}

bool amd_read_msr(Pmu* p, uint32_t msr, uint64_t* value) {
  enum { LVT_OFFSET_0_VALID = 1 << 8 };
  const uint64_t* kept = find_msr(p, msr);
  if (kept != NULL) {
    *value = *kept;
  } else if (msr == IBS_OP_CTL) {
    *value = read_ibs_ctl(p);
  } else if (msr == IBS_CTL) {
    *value = LVT_OFFSET_0_VALID;
  } else {
    return false;
  }
  return true;
}

bool amd_write_msr(Pmu* p, uint32_t msr, uint64_t value) {
  uint64_t* kept = find_msr(p, msr);
  if (kept != NULL) {
    *kept = kept >= p->value && kept < p->value + COUNTERS ? value % COUNTER_RANGE : value;
  } else if (msr == GLOBAL_STATUS_CLR) {
    p->status &= ~value;
  } else if (msr == IBS_OP_CTL) {
    write_ibs_ctl(p, value);
  } else {
    return false;
  }
  return true;
}
