// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The PMUs of each model: what sysfs shows, which events open, and their counters.
#include <linux/module.h>
#include <linux/version.h>

#include "scripted_pmu.h"

// Before 6.2 a task had one context for all hardware PMUs, and IBS was not among them.
#define ONE_HARDWARE_CONTEXT (LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0))

static char* model = "icelake";
module_param(model, charp, 0444);
// Fewer counters than events forces multiplexing.
static uint counters = MAX_COUNTERS;
module_param(counters, uint, 0444);

DEFINE_PER_CPU(struct counters, scripted_counters);

enum { AUX_EVENT = 0x8203, CODE_MASK = 0xffff, IBS_CNT_CTL = 1 << 19, MAX_FILES = 8 };

#define LARGE_PEBS_FIELDS                                                                   \
  (PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_CPU | \
   PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_PERIOD | PERF_SAMPLE_TIME | \
   PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION | PERF_SAMPLE_PHYS_ADDR |                 \
   PERF_SAMPLE_CODE_PAGE_SIZE | PERF_SAMPLE_WEIGHT_TYPE | PERF_SAMPLE_REGS_INTR |           \
   PERF_SAMPLE_REGS_USER)

struct text_file {
  const char* name;
  const char* text;
};

struct folder {
  struct attribute_group group;
  struct attribute* list[MAX_FILES + 1];
  struct dev_ext_attribute files[MAX_FILES];
};

enum placement { ALL_CPUS, FIRST_CPU, OTHER_CPUS };

struct unit {
  const char* model;
  const char* name;
  const char* pmu_name;
  enum placement placement;
  bool ibs;
  bool needs_aux;
  int flags;
  u64 loads;
  u64 stores;
  struct text_file events[MAX_FILES];

  struct pmu pmu;
  bool registered;
  char cpus[16];
  struct folder folders[4];
  const struct attribute_group* groups[5];
};

#define COMMON_EVENTS {"cpu-cycles", "event=0x3c"}, {"instructions", "event=0xc0"}
#define LOADS_EVENT {"mem-loads", "event=0xcd,umask=0x1,ldlat=3"}
#define STORES_EVENT {"mem-stores", "event=0xcd,umask=0x2"}
#define GOLDEN_COVE                                                                  \
  .needs_aux = true, .flags = EVENT_INSN_LATENCY, .loads = 0x01cd, .stores = 0x02cd, \
  .events = {COMMON_EVENTS, LOADS_EVENT, STORES_EVENT, {"mem-loads-aux", "event=0x03,umask=0x82"}}

static struct unit units[] = {
    {"icelake", "cpu", "icelake", .loads = 0x01cd, .stores = 0x82d0,
     .events = {COMMON_EVENTS, LOADS_EVENT, {"mem-stores", "event=0xd0,umask=0x82"}}},
    {"sapphire", "cpu", "sapphire_rapids", GOLDEN_COVE},
    {"granite", "cpu", "granite_rapids", .flags = EVENT_INSN_LATENCY | EVENT_RETIRE_LATENCY,
     .loads = 0x01cd, .stores = 0x02cd, .events = {COMMON_EVENTS, LOADS_EVENT, STORES_EVENT}},
    {"hybrid", "cpu_core", "alderlake_hybrid", FIRST_CPU, GOLDEN_COVE},
    {"hybrid", "cpu_atom", "alderlake_hybrid", OTHER_CPUS, .flags = EVENT_INSN_LATENCY,
     .loads = 0x05d0, .stores = 0x06d0,
     .events = {COMMON_EVENTS,
                {"mem-loads", "event=0xd0,umask=0x5,ldlat=3"},
                {"mem-stores", "event=0xd0,umask=0x6"}}},
    {"ibs", "ibs_op", .ibs = true},
};

static const struct text_file intel_format[MAX_FILES] = {
    {"event", "config:0-7"}, {"umask", "config:8-15"},       {"edge", "config:18"},
    {"inv", "config:23"},    {"cmask", "config:24-31"},      {"ldlat", "config1:0-15"},
    {"in_tx", "config:32"},  {"offcore_rsp", "config1:0-63"}};
static const struct text_file ibs_format[MAX_FILES] = {{"cnt_ctl", "config:19"}};

static struct unit* unit_of(struct pmu* pmu) { return container_of(pmu, struct unit, pmu); }

static bool runs_on(const struct unit* unit, int cpu) {
  return unit->placement == ALL_CPUS || (unit->placement == FIRST_CPU) == (cpu == 0);
}

static bool group_has_aux(struct perf_event* event) {
  struct perf_event* sibling;

  if (event->group_leader == event) return false;
  if (event->group_leader->hw.config == ROLE_AUX) return true;
  for_each_sibling_event(sibling, event->group_leader) {
    if (sibling->hw.config == ROLE_AUX) return true;
  }
  return false;
}

static int init_ibs(struct perf_event* event) {
  struct hw_perf_event* hw = &event->hw;

  if (event->attr.type != event->pmu->type) return -ENOENT;
  if (event->attr.config & ~(u64)IBS_CNT_CTL) return -EINVAL;
  if (!is_sampling_event(event)) return -EINVAL;
  hw->config = ROLE_IBS;
  hw->sample_period = max(hw->sample_period & ~0xfULL, 16ULL);
  hw->last_period = hw->sample_period;
  return 0;
}

static int init_intel(const struct unit* unit, struct perf_event* event) {
  const struct perf_event_attr* attr = &event->attr;
  const u64 code = attr->config & CODE_MASK;
  struct hw_perf_event* hw = &event->hw;

  if (attr->type == PERF_TYPE_HARDWARE) {
    if (code > PERF_COUNT_HW_INSTRUCTIONS) return -ENOENT;
  } else if (attr->type != event->pmu->type) {
    return -ENOENT;
  }
  if (event->cpu >= 0 && !runs_on(unit, event->cpu)) return -ENOENT;
  if (has_branch_stack(event)) return -EOPNOTSUPP;
  if (attr->precise_ip && !is_sampling_event(event)) return -EINVAL;
  if (attr->sample_regs_user & PERF_REG_EXTENDED_MASK) return -EINVAL;
  if ((attr->sample_regs_intr & PERF_REG_EXTENDED_MASK) && !attr->precise_ip) return -EINVAL;

  hw->config = code == unit->loads    ? ROLE_LOADS
               : code == unit->stores ? ROLE_STORES
               : code == AUX_EVENT    ? ROLE_AUX
                                      : ROLE_ANY;
  hw->flags = unit->flags;
  if (unit->needs_aux && hw->config == ROLE_LOADS) {
    if ((attr->sample_type & PERF_SAMPLE_DATA_SRC) && !group_has_aux(event)) return -ENODATA;
    if (attr->precise_ip == 3) return -EINVAL;  // That needs counter 0, which cannot count loads.
  }
  if (attr->precise_ip && !attr->freq && (!attr->wakeup_events || attr->watermark) &&
      !(attr->sample_type & ~LARGE_PEBS_FIELDS)) {
    hw->flags |= EVENT_LARGE_PEBS;
  }
  return 0;
}

static int event_init(struct perf_event* event) {
  const struct unit* unit = unit_of(event->pmu);
  const int error = unit->ibs ? init_ibs(event) : init_intel(unit, event);

  if (!error && !event->parent) {
    pr_info("scripted_pmu: open %s config=%#llx config1=%#llx precise=%d\n", unit->name,
            event->attr.config, event->attr.config1, event->attr.precise_ip);
  }
  return error;
}

static void event_start(struct perf_event* event, int flags) { event->hw.state = 0; }

static void event_stop(struct perf_event* event, int flags) {
  event->hw.state = PERF_HES_STOPPED | PERF_HES_UPTODATE;
}

static int event_add(struct perf_event* event, int flags) {
  struct counters* here = this_cpu_ptr(&scripted_counters);
  int i;

  for (i = 0; i < min_t(uint, counters, MAX_COUNTERS); i++) {
    if (here->events[i]) continue;
    event_stop(event, 0);
    if (flags & PERF_EF_START) event_start(event, 0);
    event->hw.idx = i;
    here->events[i] = event;
    return 0;
  }
  return -EAGAIN;
}

static void event_del(struct perf_event* event, int flags) {
  this_cpu_ptr(&scripted_counters)->events[event->hw.idx] = NULL;
}

static void event_read(struct perf_event* event) {}  // Delivery keeps the count up to date.

#if ONE_HARDWARE_CONTEXT
static int may_run_here(struct perf_event* event) {
  return runs_on(unit_of(event->pmu), smp_processor_id());
}
#else
static bool must_skip_cpu(struct pmu* pmu, int cpu) { return !runs_on(unit_of(pmu), cpu); }
#endif

static ssize_t show_text(struct device* device, struct device_attribute* file, char* page) {
  return sysfs_emit(page, "%s\n", (char*)container_of(file, struct dev_ext_attribute, attr)->var);
}

static void add_folder(struct unit* unit, const char* name, const struct text_file* files) {
  struct folder* folder;
  int slot = 0;
  int i;

  while (unit->groups[slot]) slot++;
  folder = &unit->folders[slot];
  for (i = 0; i < MAX_FILES && files[i].name; i++) {
    folder->files[i] = (struct dev_ext_attribute){
        {.attr = {.name = files[i].name, .mode = 0444}, .show = show_text}, (void*)files[i].text};
    folder->list[i] = &folder->files[i].attr.attr;
  }
  folder->group = (struct attribute_group){.name = name, .attrs = folder->list};
  unit->groups[slot] = &folder->group;
}

static int register_unit(struct unit* unit) {
  const bool first_core_pmu = !unit->ibs && unit->placement != OTHER_CPUS;
  struct pmu* pmu = &unit->pmu;

  *pmu = (struct pmu){.module = THIS_MODULE,
                      .task_ctx_nr = perf_hw_context,
                      .attr_groups = unit->groups,
                      .event_init = event_init,
                      .add = event_add,
                      .del = event_del,
                      .start = event_start,
                      .stop = event_stop,
                      .read = event_read};
  if (unit->ibs) {
    pmu->capabilities = PERF_PMU_CAP_NO_EXCLUDE;
    if (ONE_HARDWARE_CONTEXT) pmu->task_ctx_nr = perf_invalid_context;
    add_folder(unit, "format", ibs_format);
  } else {
    const struct text_file caps[MAX_FILES] = {{"max_precise", "3"}, {"pmu_name", unit->pmu_name}};

    pmu->capabilities = PERF_PMU_CAP_EXTENDED_REGS;
    add_folder(unit, "format", intel_format);
    add_folder(unit, "caps", caps);
    add_folder(unit, "events", unit->events);
  }
  if (unit->placement != ALL_CPUS) {
    const struct text_file cpus[MAX_FILES] = {{"cpus", unit->cpus}};

    if (unit->placement == FIRST_CPU) {
      strscpy(unit->cpus, "0", sizeof unit->cpus);
    } else {
      snprintf(unit->cpus, sizeof unit->cpus, "1-%u", nr_cpu_ids - 1);
    }
    add_folder(unit, NULL, cpus);
    pmu->capabilities |= PERF_PMU_CAP_EXTENDED_HW_TYPE;
#if ONE_HARDWARE_CONTEXT
    pmu->filter_match = may_run_here;
#else
    pmu->filter = must_skip_cpu;
#endif
  }
#if ONE_HARDWARE_CONTEXT
  // Without it, only the first hardware PMU since the boot may follow tasks.
  pmu->capabilities |= PERF_PMU_CAP_HETEROGENEOUS_CPUS;
#endif
  return perf_pmu_register(pmu, unit->name, first_core_pmu ? PERF_TYPE_RAW : -1);
}

static void unregister_units(void) {
  int i;

  for (i = 0; i < ARRAY_SIZE(units); i++) {
    if (units[i].registered) perf_pmu_unregister(&units[i].pmu);
  }
}

static int __init scripted_pmu_init(void) {
  int error = -EINVAL;
  int i;

  for (i = 0; i < ARRAY_SIZE(units); i++) {
    if (strcmp(units[i].model, model)) continue;
    error = register_unit(&units[i]);
    if (error) break;
    units[i].registered = true;
  }
  if (!error) error = delivery_init();
  if (!error) {
    error = player_init();
    if (error) delivery_exit();
  }
  if (error) unregister_units();
  return error;
}

static void __exit scripted_pmu_exit(void) {
  player_exit();
  delivery_exit();
  unregister_units();
}

module_init(scripted_pmu_init);
module_exit(scripted_pmu_exit);
MODULE_DESCRIPTION("Plays scripted precise samples, for tests in a guest");
MODULE_LICENSE("Dual MIT/GPL");
