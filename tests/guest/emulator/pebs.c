// PEBS records in their four layouts. A record is written once its instruction has run, so it has
// the registers and the `ip` of the next one; later layouts add the "eventing" ip.
#include "pmu.h"

#define ARCH_PEBS_ENABLE BIT_ULL(63)

enum { GROUP_MEMORY = 1, GROUP_REGISTERS = 2, GROUP_XMM = 4 };  // As in PEBS_DATA_CFG.

typedef struct {
  uint64_t words[80];
  unsigned size;
} Record;

// The four words that every layout has on the access.
typedef struct {
  uint64_t address, source, latency, tsx_tuning;
} Memory;

// Before Ice Lake only some events can make a record. Others overflow in silence.
bool pebs_enabled(const Pmu* p, int i) {
  if (processor->pebs_format == PEBS_ARCHITECTURAL) return (p->cfg_c[i] & ARCH_PEBS_ENABLE) != 0;
  const unsigned event = select_of(p, i) & 0xff;
  const bool capable = processor->pebs_format == PEBS_ADAPTIVE ||
                       (i < FIRST_FIXED && (event == 0x0b || (event >= 0xc0 && event <= 0xd3)));
  return capable && (p->pebs_enable & BIT_ULL(i)) != 0;
}

static void put(Record* record, uint64_t word) { record->words[record->size++] = word; }

static void put_zeros(Record* record, unsigned count) {
  while (count-- > 0) put(record, 0);
}

static uint64_t eventing_ip(const Pmu* p) { return lie == LIE_IP ? p->env->eip : p->step.ip; }

static uint64_t time_stamp(const Pmu* p) { return cpu_get_tsc(p->env) + p->env->tsc_offset; }

static void put_registers(Record* record, const Pmu* p) {
  static const int fixed_order[] = {R_EAX, R_EBX, R_ECX, R_EDX, R_ESI, R_EDI, R_EBP, R_ESP};
  put(record, p->env->eflags);
  put(record, p->env->eip);
  for (int r = 0; r < 16; r++) {
    const int n = r < 8 && processor->pebs_format < PEBS_ADAPTIVE ? fixed_order[r] : r;
    put(record, p->env->regs[lie == LIE_REGISTERS && n >= 8 ? n ^ 1 : n]);
  }
}

static void put_xmm(Record* record, const Pmu* p) {
  for (int half = 0; half < 32; half++) {
    put(record, p->env->xmm_regs[half / 2].ZMM_Q(half % 2 ^ (lie == LIE_VECTORS)));
  }
}

static Memory describe_access(const Pmu* p, uint64_t counters) {
  enum { RTM_ABORT = 2, INSTRUCTION_ABORT = 4, CYCLES_IN_TRANSACTION = 17 };
  const Access access = reported_access(p);
  const Core* core = p->core;
  Memory memory = {0};
  FOR_EACH_COUNTER(i, counters) {
    const Event event = p->event[i];
    if (event > UNMODELLED) memory.address = access.address;
    if (event == STORES) memory.source = access.level == L1;
    if (event == ABORTS) {
      memory.tsx_tuning = (uint64_t)(RTM_ABORT | INSTRUCTION_ABORT) << 32 | CYCLES_IN_TRANSACTION;
    }
    if (event == SLOW_LOADS || event == TIMED_STORES) {
      memory.source = core->source[access.level] | (access.tlb_miss ? core->tlb_miss : 0) |
                      (access.kind & LOCKED ? core->locked : 0) |
                      (access.blocked ? core->blocked : 0);
      memory.latency = access.latency;
      if (processor->two_latencies) memory.latency = memory.latency << 32 | (access.latency + 2);
    }
  }
  return memory;
}

static void fill_fixed(Record* record, const Pmu* p, uint64_t counters) {
  const Memory memory = describe_access(p, counters);
  put_registers(record, p);
  put(record, processor->pebs_format == PEBS_NEHALEM ? p->status : counters);
  put(record, memory.address);
  put(record, memory.source);
  put(record, memory.latency);
  if (processor->pebs_format == PEBS_NEHALEM) return;
  put(record, eventing_ip(p));
  put(record, memory.tsx_tuning);
  put(record, time_stamp(p));
}

static void put_memory(Record* record, const Pmu* p, uint64_t counters, unsigned gap) {
  const Memory memory = describe_access(p, counters);
  put(record, memory.address);
  put_zeros(record, gap);
  put(record, memory.source);
  put(record, memory.latency);
  put(record, memory.tsx_tuning);
}

static void put_basic(Record* record, const Pmu* p, uint64_t counters) {
  put(record, eventing_ip(p));
  put(record, counters);
  put(record, time_stamp(p));
}

static void fill_adaptive(Record* record, const Pmu* p, uint64_t counters) {
  uint64_t groups = 0;
  FOR_EACH_COUNTER(i, counters) {
    if (select_of(p, i) & SELECT_ADAPTIVE) groups = p->pebs_data_cfg;
  }
  groups &= GROUP_MEMORY | GROUP_REGISTERS | GROUP_XMM;
  put(record, groups);
  put_basic(record, p, counters);
  if (groups & GROUP_MEMORY) put_memory(record, p, counters, 0);
  if (groups & GROUP_REGISTERS) put_registers(record, p);
  if (groups & GROUP_XMM) put_xmm(record, p);
  record->words[0] |= (uint64_t)record->size * 8 << 48;
}

// A counter's CFG_C and the record's header name the groups by the same bits.
static void fill_architectural(Record* record, const Pmu* p, uint64_t counters) {
  const uint64_t basic = BIT_ULL(63), aux = BIT_ULL(62), gpr = BIT_ULL(61), xmm = BIT_ULL(49);
  enum { LONG_MODE = 1 << 30, RETIRE_LATENCY_VALID = 1 << 16, XSTATE_SSE = 2 };
  uint64_t groups = 0;
  FOR_EACH_COUNTER(i, counters) groups |= p->cfg_c[i] & (aux | gpr | xmm);
  put(record, basic | groups | LONG_MODE);
  put_zeros(record, 1);
  put_basic(record, p, counters);
  put(record, RETIRE_LATENCY_VALID | (reported_access(p).latency + 1));
  put_zeros(record, 2);
  if (groups & aux) put_memory(record, p, counters, 4);
  if (groups & gpr) {
    put_registers(record, p);
    put_zeros(record, 2);  // The shadow stack's pointer, and padding.
  }
  if (groups & xmm) {
    put(record, XSTATE_SSE);
    put_zeros(record, 1);
    put_xmm(record, p);
  }
  record->words[0] |= record->size * 8;
}

static void reload(Pmu* p, int i, uint64_t reset) {
  p->value[i] = (p->value[i] + reset) % COUNTER_RANGE;
}

// Returns whether the buffer has reached its threshold, as does the next.
static bool append_to_debug_store(Pmu* p, Record* record, uint64_t counters) {
  enum { GENERAL_RESETS = 8 };
  struct {
    uint64_t branch_trace[4], base, index, end, threshold, reset[GENERAL_RESETS + 4];
  } ds;
  if (cpu_memory_rw_debug(p->cpu, p->ds_area, &ds, sizeof ds, false) != 0) return false;
  FOR_EACH_COUNTER(i, counters) {
    reload(p, i, ds.reset[i < FIRST_FIXED ? i : GENERAL_RESETS + i - FIRST_FIXED]);
  }
  const unsigned bytes = record->size * 8;
  if (ds.index + bytes <= ds.end) {
    cpu_memory_rw_debug(p->cpu, ds.index, record->words, bytes, true);
    ds.index += bytes;
    cpu_memory_rw_debug(p->cpu, p->ds_area + offsetof(typeof(ds), index), &ds.index, 8, true);
  }
  return ds.index >= ds.threshold;
}

// Architectural PEBS has a physical buffer, whose offsets are in MSRs and count 16 bytes.
static bool append_to_physical_buffer(Pmu* p, const Record* record, uint64_t counters) {
  FOR_EACH_COUNTER(i, counters) {
    const uint32_t reset = p->cfg_c[i];
    if (reset != 0) reload(p, i, reset | ~(uint64_t)UINT32_MAX);
  }
  const uint64_t capacity = TARGET_PAGE_SIZE << (p->pebs_base & 0xf);
  const unsigned bytes = record->size * 8;
  uint64_t offset = extract64(p->pebs_index, 4, 23) * 16;
  if (extract64(p->pebs_index, 32, 1) && offset + bytes <= capacity) {
    cpu_physical_memory_write((p->pebs_base & TARGET_PAGE_MASK) + offset, record->words, bytes);
    offset += bytes;
    p->pebs_index = deposit64(p->pebs_index, 4, 23, offset / 16);
  }
  return offset / 16 >= extract64(p->pebs_index, 36, 23);
}

void write_pebs_record(Pmu* p) {
  enum { ARCH_THRESHOLD_BIT = 54, DS_THRESHOLD_BIT = 62 };
  const bool architectural = processor->pebs_format == PEBS_ARCHITECTURAL;
  uint64_t counters = p->step.counters & p->armed;
  p->armed &= ~counters;
  FOR_EACH_COUNTER(i, counters) counters &= pebs_enabled(p, i) ? ~0ULL : ~BIT_ULL(i);
  if (counters == 0) return;

  Record record = {0};
  if (architectural) {
    fill_architectural(&record, p, counters);
  } else if (processor->pebs_format == PEBS_ADAPTIVE) {
    fill_adaptive(&record, p, counters);
  } else {
    fill_fixed(&record, p, counters);
  }
  p->status &= ~counters;
  if (architectural ? append_to_physical_buffer(p, &record, counters)
                    : append_to_debug_store(p, &record, counters)) {
    p->status |= BIT_ULL(architectural ? ARCH_THRESHOLD_BIT : DS_THRESHOLD_BIT);
    request_interrupt(p);
  }
}
