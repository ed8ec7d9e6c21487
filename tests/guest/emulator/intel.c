// Intel's events, CPUID leaves and MSRs.
#include "pmu.h"

enum {
  PMC0 = 0xc1,
  PERFEVTSEL0 = 0x186,
  OFFCORE_RSP0 = 0x1a6,
  FIXED_CTR0 = 0x309,
  PERF_METRICS = 0x329,
  PERF_CAPABILITIES = 0x345,
  FIXED_CTR_CTRL = 0x38d,
  GLOBAL_STATUS = 0x38e,
  GLOBAL_CTRL = 0x38f,
  GLOBAL_STATUS_RESET = 0x390,
  PEBS_ENABLE = 0x3f1,
  PEBS_DATA_CFG = 0x3f2,
  PEBS_BASE = 0x3f4,
  PEBS_INDEX = 0x3f5,
  PEBS_LD_LAT = 0x3f6,
  PEBS_FRONTEND = 0x3f7,
  FULL_WIDTH_PMC0 = 0x4c1,
  DS_AREA = 0x600,
  V6_COUNTERS = 0x1900,  // Four for each: the count, and CFG_A to CFG_C.
};

static Event nehalem_event(unsigned code) {
  switch (code) {
    case 0x010b:
      return LOADS;
    case 0x100b:
      return SLOW_LOADS;
    case 0x10cb:
      return L3_MISSES;
    case 0x020b:
      return STORES;
    default:
      return UNMODELLED;
  }
}

static Event later_event(unsigned code) {
  switch (code) {
    case 0x81d0:
      return LOADS;
    case 0x01cd:
    case 0x05d0:
      return SLOW_LOADS;
    case 0x0151:
    case 0xe124:
    case 0x08d1:
      return L1_MISSES;
    case 0x10d1:
      return L2_MISSES;
    case 0x20d1:
      return L3_MISSES;
    case 0x0e08:
    case 0x0e12:
    case 0x11d0:
      return LOAD_TLB_MISSES;
    case 0x82d0:
      return STORES;
    case 0x02cd:
    case 0x06d0:
      return TIMED_STORES;
    case 0x0e49:
    case 0x0e13:
    case 0x12d0:
      return STORE_TLB_MISSES;
    case 0x04c9:
      return ABORTS;
    default:
      return UNMODELLED;
  }
}

Event intel_event(const Pmu* p, uint64_t select) {
  const unsigned code = select & 0xffff;
  const bool inverted = extract64(select, 23, 1);  // How Linux counts precise cycles.
  switch (code & 0xff) {
    case 0x3c:
      return CYCLES;
    case 0xc0:
    case 0xc2:
      return inverted ? CYCLES : INSTRUCTIONS;
    case 0xc4:
      return BRANCHES;
    case 0xc5:
      return BRANCH_MISSES;
  }
  if (code == 0x01a4 && p->core->width != 0) return SLOTS;
  if (code == 0x4f2e) return L2_MISSES;
  if (code == 0x412e) return L3_MISSES;
  return processor->pebs_format == PEBS_NEHALEM ? nehalem_event(code) : later_event(code);
}

static void set_leaf(target_ulong* r, uint32_t eax, uint32_t ebx, uint32_t ecx, uint32_t edx) {
  r[R_EAX] = eax, r[R_EBX] = ebx, r[R_ECX] = ecx, r[R_EDX] = edx;
}

// A hybrid CPU lists only the counters that all its cores have.
static void describe_counters(target_ulong* r) {
  const uint64_t common =
      processor->core->counters & (processor->atom ?: processor->core)->counters;
  const bool has_mask = processor->version >= 5;
  const unsigned known_events = has_mask ? 8 : 7;
  set_leaf(r, processor->version | ctpop32(common) << 8 | 48 << 16 | known_events << 24, 0,
           has_mask ? common >> 32 : 0, ctpop32(common >> 32) | 48 << 5 | (has_mask ? BIT(15) : 0));
}

static void describe_extensions(const Pmu* p, uint32_t subleaf) {
  const uint32_t general = p->core->counters, fixed = p->core->counters >> 32;
  target_ulong* r = p->env->regs;
  set_leaf(r, 0, 0, 0, 0);
  if (subleaf == 0) set_leaf(r, BIT(0) | BIT(1) | BIT(4) | BIT(5), BIT(0), 0, 0);  // And UMASK2.
  if (subleaf == 1) set_leaf(r, general, fixed, 0, 0);
  if (subleaf == 4) set_leaf(r, 0, BIT(17) | BIT(29) | BIT(30), 0, 0);    // Groups: XMM, GPR, AUX.
  if (subleaf == 5) set_leaf(r, general, general & 3, fixed, fixed & 1);  // PEBS, and its PDIST.
}

void intel_cpuid(Pmu* p, uint32_t leaf, uint32_t subleaf) {
  enum { HYBRID = 1 << 15, PERFMON_EXTENSIONS = 1 << 8 };
  target_ulong* r = p->env->regs;
  const bool hybrid = processor->atom != NULL, extended = processor->version >= 6;
  if (leaf == 1) {
    r[R_ECX] |= CPUID_EXT_DTES64 | CPUID_EXT_PDCM;
    r[R_EDX] |= CPUID_DTS;
  } else if (leaf == 7 && subleaf == 0) {
    if (extended) r[R_EAX] = 1;
    // Not for programs, as glibc would then use xtest, which QEMU lacks.
    if (processor->tsx && p->mode == SELECT_OS) r[R_EBX] |= CPUID_7_0_EBX_RTM;
    if (hybrid) r[R_EDX] |= HYBRID;
  } else if (leaf == 7 && subleaf == 1 && extended) {
    r[R_EAX] |= PERFMON_EXTENSIONS;
  } else if (leaf == 0xa) {
    describe_counters(r);
  } else if (leaf == 0x1a && hybrid) {
    set_leaf(r, (uint32_t)p->core->hybrid_type << 24, 0, 0, 0);
  } else if (leaf == 0x23 && extended) {
    describe_extensions(p, subleaf);
  }
}

static uint64_t capabilities(const Pmu* p) {
  enum { TRAP = 1 << 6, REGISTERS = 1 << 7, FULL_WIDTH = 1 << 13, BASELINE = 1 << 14 };
  enum { HAS_METRICS = 1 << 15, TIMING = 1 << 17 };
  const unsigned format = processor->pebs_format;
  return TRAP | REGISTERS | format << 8 | (p->core->width != 0 ? HAS_METRICS : 0) |
         (format >= PEBS_SKYLAKE ? FULL_WIDTH : 0) | (format >= PEBS_ADAPTIVE ? BASELINE : 0) |
         (format == PEBS_ARCHITECTURAL ? TIMING : 0);
}

// Where an MSR is kept, if it is plain storage.
static uint64_t* find_msr(Pmu* p, uint32_t msr) {
  const unsigned general = ctpop32(p->core->counters);
  if (among(msr, PMC0, general)) return &p->value[msr - PMC0];
  if (among(msr, FULL_WIDTH_PMC0, general)) return &p->value[msr - FULL_WIDTH_PMC0];
  if (among(msr, PERFEVTSEL0, general)) return &p->select[msr - PERFEVTSEL0];
  if (among(msr, FIXED_CTR0, COUNTERS - FIRST_FIXED)) {
    return &p->value[FIRST_FIXED + msr - FIXED_CTR0];
  }
  if (among(msr, OFFCORE_RSP0, 2)) return &p->offcore[msr - OFFCORE_RSP0];
  if (among(msr, V6_COUNTERS, 4 * COUNTERS) && processor->version >= 6) {
    const unsigned i = (msr - V6_COUNTERS) / 4;
    uint64_t* const four[] = {&p->value[i], i < FIRST_FIXED ? &p->select[i] : NULL, NULL,
                              &p->cfg_c[i]};
    return four[msr % 4];
  }
  switch (msr) {
    case FIXED_CTR_CTRL:
      return &p->fixed_ctrl;
    case GLOBAL_STATUS:
      return &p->status;
    case GLOBAL_CTRL:
      return &p->global_ctrl;
    case PEBS_ENABLE:
      return &p->pebs_enable;
    case PEBS_DATA_CFG:
      return &p->pebs_data_cfg;
    case PEBS_BASE:
      return &p->pebs_base;
    case PEBS_INDEX:
      return &p->pebs_index;
    case PEBS_LD_LAT:
      return &p->ldlat;
    case PEBS_FRONTEND:
      return &p->frontend;
    case DS_AREA:
      return &p->ds_area;
    default:
      return NULL;
  }
}

bool intel_read_msr(Pmu* p, uint32_t msr, uint64_t* value) {
  enum { PERFMON_AVAILABLE = 1 << 7, BTS_UNAVAILABLE = 1 << 11 };
  const uint64_t* kept = find_msr(p, msr);
  if (kept != NULL) {
    *value = *kept;
  } else if (msr == PERF_CAPABILITIES) {
    *value = capabilities(p);
  } else if (msr == PERF_METRICS) {
    *value = read_metrics(p);
  } else if (msr == MSR_IA32_MISC_ENABLE) {
    *value = p->env->msr_ia32_misc_enable | PERFMON_AVAILABLE | BTS_UNAVAILABLE;
  } else {
    return false;
  }
  return true;
}

bool intel_write_msr(Pmu* p, uint32_t msr, uint64_t value) {
  uint64_t* kept = find_msr(p, msr);
  if (msr == GLOBAL_STATUS_RESET) {
    p->status &= ~value;
  } else if (msr == PERF_METRICS) {
    write_metrics(p, value);
  } else if (kept == NULL) {
    return false;
  } else if (kept >= p->value && kept < p->value + COUNTERS) {
    *kept = (msr < FIXED_CTR0 ? (uint64_t)(int32_t)value : value) % COUNTER_RANGE;
    p->armed &= ~BIT_ULL(kept - p->value);
  } else {
    *kept = value;
  }
  return true;
}
