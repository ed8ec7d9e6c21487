// Direct-mapped caches and TLBs, so that a test can tell which level serves each of its loads.
// Lines are known by virtual address and address space: threads share them, processes do not.
#include "pmu.h"

enum { LINE_BITS = 6, L1_LINES = 512, L2_LINES = 4096, L3_LINES = 1 << 17, TLB_PAGES = 1024 };
enum { BLOCKED_LATENCY = 13 };
static const unsigned latencies[LEVELS] = {
    [L1] = 5, [L2] = 14, [L3] = 50, [HITM] = 90, [REMOTE_HITM] = 300, [RAM] = 200};

// An entry is a line's or page's tag. A private cache adds this flag.
#define MODIFIED BIT_ULL(63)

typedef struct {
  uint64_t l1[L1_LINES], l2[L2_LINES];  // L2 holds all that L1 does.
  uint64_t tlb[TLB_PAGES];
  uint64_t stored_at, stored_size;  // Of the access before, if that was a store.
} Private;

typedef struct {
  Private cores[MAX_CPUS];
  uint64_t l3[L3_LINES];
} Caches;

// The kernel's addresses have caches of their own, so that an interrupt evicts nothing of a test.
static Caches* caches_for(const Access* access) {
  static Caches halves[2];
  return &halves[access->address >> 63];
}

static bool holds(uint64_t entry, uint64_t line) { return (entry & ~MODIFIED) == line; }

static Level level_of(const Pmu* p, const Caches* caches, uint64_t line) {
  const Private* own = &caches->cores[p->cpu->cpu_index];
  if (holds(own->l1[line % L1_LINES], line)) return L1;
  if (holds(own->l2[line % L2_LINES], line)) return L2;
  for (int other = 0; other < cpu_count; other++) {
    if (caches->cores[other].l2[line % L2_LINES] != (line | MODIFIED)) continue;
    const bool near = X86_CPU(pmus[other].cpu)->socket_id == X86_CPU(p->cpu)->socket_id;
    return near || processor->atom != NULL ? HITM : REMOTE_HITM;  // Hybrids have one socket.
  }
  return caches->l3[line % L3_LINES] == line ? L3 : RAM;
}

// Fills in how the access would go, and changes nothing.
void look_up(const Pmu* p, Access* access) {
  const Caches* caches = caches_for(access);
  const Private* own = &caches->cores[p->cpu->cpu_index];
  const uint64_t space = access->address >> 63 ? 0 : p->env->cr[3] >> TARGET_PAGE_BITS;
  access->line = (access->address % BIT_ULL(48) >> LINE_BITS | space << 42) & ~MODIFIED;
  access->page = access->line >> (TARGET_PAGE_BITS - LINE_BITS);
  access->level = level_of(p, caches, access->line);
  access->tlb_miss = own->tlb[access->page % TLB_PAGES] != access->page;
  access->blocked = access->kind == LOAD && own->stored_at - access->address < access->size &&
                    own->stored_size < access->size;
  access->latency = MAX(latencies[access->level], access->blocked ? BLOCKED_LATENCY : 0);
}

// A store takes the line from the other cores. A load leaves them a clean copy.
static void snoop(Caches* caches, const Private* own, uint64_t line, bool stores) {
  for (Private* other = caches->cores; other < caches->cores + cpu_count; other++) {
    uint64_t *l1 = &other->l1[line % L1_LINES], *l2 = &other->l2[line % L2_LINES];
    if (other == own || !holds(*l2, line)) continue;
    *l2 = stores ? 0 : line;
    if (holds(*l1, line)) *l1 = *l2;
  }
}

void perform(const Pmu* p, const Access* access) {
  Caches* caches = caches_for(access);
  Private* own = &caches->cores[p->cpu->cpu_index];
  const bool stores = (access->kind & STORE) != 0;
  const uint64_t line = access->line;
  uint64_t *l1 = &own->l1[line % L1_LINES], *l2 = &own->l2[line % L2_LINES];
  own->tlb[access->page % TLB_PAGES] = access->page;
  own->stored_at = stores ? access->address : 0;
  own->stored_size = access->size;
  if (access->level == L1 && (!stores || (*l1 & MODIFIED) != 0)) return;

  if (access->level > L2 || stores) {
    snoop(caches, own, line, stores);
    *l2 = line | (stores ? MODIFIED : 0);
    caches->l3[line % L3_LINES] = line;
  }
  *l1 = *l2;
}
