// The CPU models. The codes of the data sources are those that Linux's intel/ds.c decodes.
#include "pmu.h"

#define COUNTER_MASK(general, fixed_mask) ((BIT_ULL(general) - 1) | (uint64_t)(fixed_mask) << 32)

enum { TYPE_ATOM = 0x20, TYPE_CORE = 0x40 };

static const Core nehalem = {COUNTER_MASK(4, 0x7), .source = {1, 3, 4, 6, 9, 0xa}};
static const Core skylake = {COUNTER_MASK(4, 0x7), .source = {1, 3, 4, 7, 0xd, 0xa},
                             .tlb_miss = BIT(4), .locked = BIT(5)};
static const Core sunny_cove = {COUNTER_MASK(8, 0xf), .source = {1, 3, 4, 7, 0xd, 0xa},
                                .tlb_miss = BIT(4), .locked = BIT(5), .width = 5};
static const Core golden_cove = {
    COUNTER_MASK(8, 0xf), TYPE_CORE, {1, 3, 4, 7, 0xd, 0xa}, .tlb_miss = BIT(4), .locked = BIT(5),
    .blocked = BIT(6),    .width = 6};
static const Core gracemont = {COUNTER_MASK(6, 0x7), TYPE_ATOM,        {1, 3, 4, 6, 6, 0xa},
                               .tlb_miss = BIT(5),   .locked = BIT(4), .blocked = BIT(6)};
static const Core cougar_cove = {COUNTER_MASK(10, 0xf),
                                 TYPE_CORE,
                                 {2, 5, 8, 0xd, 0xd, 0x11},
                                 .tlb_miss = BIT(10),
                                 .locked = BIT(11),
                                 .blocked = BIT(12),
                                 .width = 8};
static const Core darkmont = {COUNTER_MASK(8, 0x77), TYPE_ATOM,        {1, 3, 4, 8, 8, 0xa},
                              .tlb_miss = BIT(6),    .locked = BIT(5), .blocked = BIT(7)};
static const Core zen4 = {COUNTER_MASK(6, 0)};

static const Processor processors[] = {
    {.model = 0x1a, 3, PEBS_NEHALEM, .core = &nehalem},
    {.model = 0x55, 4, PEBS_SKYLAKE, .tsx = true, .core = &skylake},
    {.model = 0x6a, 5, PEBS_ADAPTIVE, .tsx = true, .core = &sunny_cove},
    {.model = 0x8f, 5, PEBS_ADAPTIVE, .two_latencies = true, .tsx = true, .core = &golden_cove},
    {.model = 0x97, 5, PEBS_ADAPTIVE, .two_latencies = true, .core = &golden_cove, &gracemont},
    {.model = 0xcc, 6, PEBS_ARCHITECTURAL, .two_latencies = true, .core = &cougar_cove, &darkmont},
    {.amd = true, .model = 0x11, .core = &zen4},
};

const Processor* find_processor(const CPUX86State* env) {
  const unsigned model =
      extract32(env->cpuid_version, 16, 4) << 4 | extract32(env->cpuid_version, 4, 4);
  for (size_t i = 0; i < ARRAY_SIZE(processors); i++) {
    if (processors[i].amd == IS_AMD_CPU(env) && processors[i].model == model) return &processors[i];
  }
  return NULL;
}
