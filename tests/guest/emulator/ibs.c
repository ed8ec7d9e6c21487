// AMD's instruction-based sampling of ops. It counts cycles in both modes, whatever `cnt_ctl` says.
#include "pmu.h"

#include "exec/address-spaces.h"
#include "hw/i386/apic_internal.h"

enum { ENABLE = 1 << 17, VALID = 1 << 18 };

static int64_t max_count(const Pmu* p) {
  return (p->ibs_ctl & 0xffff) << 4 | (p->ibs_ctl & 0x7f00000);
}

uint64_t read_ibs_ctl(const Pmu* p) { return p->ibs_ctl | MIN(p->ibs_count, max_count(p)) << 32; }

// Periods are multiples of 16. Without the delay, they would keep step with many a loop.
void write_ibs_ctl(Pmu* p, uint64_t value) {
  p->ibs_ctl = (uint32_t)value;
  p->ibs_count = extract64(value, 32, 27);
  p->ibs_delay = g_random_int_range(0, 64);
}

bool ibs_counting(const Pmu* p) { return (p->ibs_ctl & (ENABLE | VALID)) == ENABLE; }

bool ibs_interrupting(const Pmu* p) {
  return (p->ibs_ctl & VALID) != 0 && !(p->ibs_lvt & APIC_LVT_MASKED);
}

int64_t ibs_tags_at(const Pmu* p) {
  return ibs_counting(p) ? p->counted_until + max_count(p) + p->ibs_delay - p->ibs_count : NEVER;
}

// IBS_OP_DATA2: who answered a load that missed L2.
static uint64_t responder(Level level) {
  enum { LOCAL_CACHE = 1, DRAM = 3, FAR_CACHE = 5, REMOTE_NODE = 1 << 4, NOT_MODIFIED = 1 << 5 };
  static const uint8_t codes[LEVELS] = {[L3] = LOCAL_CACHE | NOT_MODIFIED,
                                        [HITM] = LOCAL_CACHE,
                                        [REMOTE_HITM] = FAR_CACHE | REMOTE_NODE,
                                        [RAM] = DRAM};
  return codes[level];
}

static void describe_access(Pmu* p, const Access* access) {
  enum { TLB_MISSES = 3 << 2, DC_MISS = 1 << 7, LOCKED_OP = 1 << 15, L2_MISS = 1 << 20 };
  enum { LINEAR_VALID = 1 << 17, PHYSICAL_VALID = 1 << 18 };
  const hwaddr page = cpu_get_phys_page_debug(p->cpu, access->address & TARGET_PAGE_MASK);
  const bool load_misses = (access->kind & LOAD) != 0 && access->level != L1;
  p->ibs[IBS_DATA2] = load_misses ? responder(access->level) : 0;
  p->ibs[IBS_DATA3] = (access->kind & (LOAD | STORE)) | (access->tlb_miss ? TLB_MISSES : 0) |
                      (access->level > L1 ? DC_MISS : 0) | (access->level > L2 ? L2_MISS : 0) |
                      (access->kind & LOCKED ? LOCKED_OP : 0) | LINEAR_VALID |
                      (page != (hwaddr)-1 ? PHYSICAL_VALID : 0) |
                      (load_misses ? (uint64_t)access->latency << 32 : 0);
  p->ibs[IBS_LINEAR] = access->address;
  p->ibs[IBS_PHYSICAL] = page | (access->address & ~TARGET_PAGE_MASK);
}

// Describes the instruction that was stepped.
void tag_op(Pmu* p) {
  const Access access = reported_access(p);
  p->ibs[IBS_RIP] = lie == LIE_IP ? p->env->eip : p->step.ip;
  p->ibs[IBS_DATA] = (access.latency + 2) << 16;  // From tag to retirement.
  p->ibs[IBS_DATA2] = p->ibs[IBS_DATA3] = 0;
  if (access.kind != 0) describe_access(p, &access);
  p->ibs_ctl |= VALID;
  p->ibs_count = 0;
  request_interrupt(p);
}

static uint64_t read_lvt(void* opaque, hwaddr offset, unsigned size) {
  return current_cpu != NULL ? pmus[current_cpu->cpu_index].ibs_lvt : 0;
}

static void write_lvt(void* opaque, hwaddr offset, uint64_t value, unsigned size) {
  if (current_cpu != NULL) pmus[current_cpu->cpu_index].ibs_lvt = value;
}

// IBS interrupts through an APIC register that QEMU lacks. Linux wants to find it masked.
void add_ibs_lvt(void) {
  enum { EXTENDED_LVT0 = 0x500, ABOVE_THE_APIC = 0x2000 };
  static const MemoryRegionOps ops = {.read = read_lvt, .write = write_lvt};
  static MemoryRegion lvt;
  for (int i = 0; i < cpu_count; i++) pmus[i].ibs_lvt = APIC_LVT_MASKED;
  memory_region_init_io(&lvt, NULL, &ops, NULL, "ibs-lvt", 4);
  memory_region_add_subregion_overlap(get_system_memory(), APIC_DEFAULT_ADDRESS + EXTENDED_LVT0,
                                      &lvt, ABOVE_THE_APIC);
}
