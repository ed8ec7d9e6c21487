// A performance monitoring unit for QEMU's x86 CPU. README.md says what it models.
#pragma once

#include "qemu/osdep.h"  // Must be first.

#include "cpu.h"

// Takes the place of a function of QEMU, which stays within reach as __real_NAME.
#define WRAP(type, name, ...)                                  \
  type __real_##name(__VA_ARGS__), __wrap_##name(__VA_ARGS__); \
  type __wrap_##name(__VA_ARGS__)

// A counter's number is its bit in the global registers.
#define FOR_EACH_COUNTER(i, mask) \
  for (uint64_t rest = (mask), i; rest != 0 && (i = ctz64(rest), true); rest &= rest - 1)

#define NEVER INT64_MAX
#define COUNTER_RANGE BIT_ULL(48)
#define SELECT_ADAPTIVE BIT_ULL(34)

enum { MAX_CPUS = 8, FIRST_FIXED = 32, SLOTS_COUNTER = 35, COUNTERS = 40, METRICS = 8 };
enum { SELECT_USR = 1 << 16, SELECT_OS = 1 << 17, SELECT_INT = 1 << 20, SELECT_ENABLE = 1 << 22 };
enum { IBS_RIP, IBS_DATA, IBS_DATA2, IBS_DATA3, IBS_LINEAR, IBS_PHYSICAL, IBS_RESULTS };
enum { PEBS_NEHALEM = 1, PEBS_SKYLAKE = 3, PEBS_ADAPTIVE = 4, PEBS_ARCHITECTURAL = 15 };

// What served an access. HITM is the cache of another core, which had modified the line.
typedef enum { L1, L2, L3, HITM, REMOTE_HITM, RAM, LEVELS } Level;

typedef enum {
  CYCLES,
  INSTRUCTIONS,
  SLOTS,
  UNMODELLED,
  // The rest are counted access by access. Cache misses are those of loads.
  LOADS,
  SLOW_LOADS,  // Above the threshold `ldlat`.
  L1_MISSES,
  L2_MISSES,
  L3_MISSES,
  LOAD_TLB_MISSES,
  STORES,
  TIMED_STORES,
  STORE_TLB_MISSES,
  BRANCHES,
  BRANCH_MISSES,
  ABORTS,
} Event;

typedef struct {
  enum { LOAD = 1, STORE = 2, LOCKED = 4, XBEGIN = 8, BRANCH = 16 } kind;  // 0 for no access.
  uint64_t address;
  unsigned size;
  Level level;
  unsigned latency;
  uint64_t line, page;  // Their tags in the caches.
  bool tlb_miss;
  bool blocked;  // By a narrower store, whose data cannot be forwarded.
} Access;

typedef struct {
  uint64_t counters;
  uint8_t hybrid_type;  // As in CPUID leaf 0x1a.
  // PEBS's data source: the code of each level, and the flags. A flag that is 0 is never reported.
  uint8_t source[LEVELS];
  uint16_t tlb_miss, locked, blocked;
  unsigned width;  // Top-down slots in a cycle; 0 without PERF_METRICS.
} Core;

typedef struct {
  bool amd;
  unsigned model;
  unsigned version;  // Of Intel's architectural performance monitoring.
  unsigned pebs_format;
  bool two_latencies;
  bool tsx;
  const Core* core;
  const Core* atom;  // On a hybrid CPU.
} Processor;

// One instruction that is run by itself, so that a record can describe it.
typedef struct {
  bool active;
  int64_t start;
  uint64_t ip;
  uint64_t counters;  // Those that it makes a PEBS record for.
  Access access;
} Step;

typedef struct {
  CPUState* cpu;
  CPUX86State* env;
  const Core* core;
  unsigned mode;  // SELECT_USR or SELECT_OS.
  bool in_guest;  // Of AMD's SVM.

  // Times are in this CPU's own cycles.
  int64_t turn_end, counted_until, interrupt_at;
  int64_t stalled;  // Since `counted_until`.
  uint64_t overflow_ip;
  Step step;

  uint64_t value[COUNTERS], select[FIRST_FIXED], fixed_ctrl, global_ctrl, status;
  uint64_t fraction[COUNTERS];  // Instructions towards the next event.
  Event event[COUNTERS];
  uint64_t timed, watching;  // The running counters: of cycles or instructions, and of accesses.
  uint64_t branches;
  uint64_t metric_hundredths[METRICS];  // Of slots.

  uint64_t armed;  // Overflowed, so that the next event makes a PEBS record.
  uint64_t pebs_enable, pebs_data_cfg, ds_area, ldlat, frontend, offcore[2];
  uint64_t pebs_base, pebs_index, cfg_c[COUNTERS];  // Architectural PEBS.

  uint64_t ibs_ctl, ibs[IBS_RESULTS], ibs_lvt;
  int64_t ibs_count, ibs_delay;
} Pmu;

// A fault that the model can be told to have, to see whether a check notices.
typedef enum {
  LIE_NONE,
  LIE_COUNT,
  LIE_SKID,
  LIE_IP,
  LIE_REGISTERS,
  LIE_VECTORS,
  LIE_ADDRESS,
  LIE_LATENCY,
  LIE_LEVEL,
  LIE_SNOOP,
  LIE_STORES,
} Lie;

// machine.c
extern Pmu pmus[MAX_CPUS];
extern int cpu_count;
extern const Processor* processor;
extern int64_t skid;
extern Lie lie;
static inline Pmu* pmu_of(CPUX86State* env) { return &pmus[env_cpu(env)->cpu_index]; }

// processors.c
const Processor* find_processor(const CPUX86State* env);

// turns.c
int64_t now(const Pmu* p);
void end_turn_within(Pmu* p, int64_t cycles);
void stall(Pmu* p, int64_t cycles);
// Abandons the instruction that has called a helper, and runs it again as a step.
G_NORETURN void repeat_as_step(Pmu* p, uintptr_t return_address);

// counters.c
extern unsigned observers;  // A bit for each CPU that has IBS or an event of accesses set up.
uint64_t select_of(const Pmu* p, int i);
// Any change to what is counted must come between these two.
void update_counts(Pmu* p);
void schedule(Pmu* p);
void add_events(Pmu* p, int i, uint64_t events);

// topdown.c
void share_out_slots(Pmu* p, int64_t working, int64_t stalled);
uint64_t read_metrics(const Pmu* p);
void write_metrics(Pmu* p, uint64_t value);

// interrupts.c
void request_interrupt(Pmu* p);
void deliver_interrupt(Pmu* p);

// caches.c
void look_up(const Pmu* p, Access* access);
void perform(const Pmu* p, const Access* access);

// accesses.c
// The stepped instruction's access, as a record gives it.
Access reported_access(const Pmu* p);

// intel.c and amd.c. Those for MSRs return false if the MSR is QEMU's.
Event intel_event(const Pmu* p, uint64_t select);
void intel_cpuid(Pmu* p, uint32_t leaf, uint32_t subleaf);
bool intel_read_msr(Pmu* p, uint32_t msr, uint64_t* value);
bool intel_write_msr(Pmu* p, uint32_t msr, uint64_t value);
Event amd_event(uint64_t select);
bool amd_counts_here(const Pmu* p, uint64_t select);
void amd_cpuid(Pmu* p, uint32_t leaf);
bool amd_read_msr(Pmu* p, uint32_t msr, uint64_t* value);
bool amd_write_msr(Pmu* p, uint32_t msr, uint64_t value);
static inline bool among(uint32_t msr, uint32_t first, uint32_t n) { return msr - first < n; }

// pebs.c
bool pebs_enabled(const Pmu* p, int i);
void write_pebs_record(Pmu* p);

// ibs.c
void add_ibs_lvt(void);
uint64_t read_ibs_ctl(const Pmu* p);
void write_ibs_ctl(Pmu* p, uint64_t value);
bool ibs_counting(const Pmu* p);
bool ibs_interrupting(const Pmu* p);
int64_t ibs_tags_at(const Pmu* p);
void tag_op(Pmu* p);
