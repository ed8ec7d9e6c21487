// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Turns a record into a sample inside an NMI, filling no more than the real x86 drivers do.
#include <asm/apic.h>
#include <asm/nmi.h>
#include <linux/kprobes.h>
#include <linux/version.h>

#include "scripted_pmu.h"

#define HAS_RETIRE_LATENCY (LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0))
#define POISON 0xa5
#define STALE_STACK_POINTER 0x7a5a5a5a5000UL
#define GENERAL_REGISTERS (~PERF_REG_EXTENDED_MASK & ~(1ULL << PERF_REG_X86_IP))

enum { RECORDS_PER_LARGE_BUFFER = 64, PERIOD_IN_FREQUENCY_MODE = 1000, INSTRUCTION_BYTES = 4 };

// The kernel does not export what a core PMU driver needs.
static typeof(perf_event_overflow)* overflow;
static typeof(perf_event_output)* output;
static typeof(perf_callchain)* callchain;

struct perf_callchain_entry* perf_callchain(struct perf_event* event, struct pt_regs* regs) {
  return callchain(event, regs);
}

struct pending {
  struct script* script;
  const struct script_record* record;
  struct pt_regs* interrupted;
};
static DEFINE_PER_CPU(struct pending*, pending);

static bool samples(const struct perf_event* event, const struct script_record* record) {
  switch (event->hw.config) {
    case ROLE_LOADS:
      return record->op == SCRIPT_LOAD &&
             (!(record->has & SCRIPT_HAS_LATENCY) || record->latency >= (u16)event->attr.config1);
    case ROLE_STORES:
      return record->op == SCRIPT_STORE;
    default:
      return event->hw.config != ROLE_AUX;
  }
}

static void set_ip(struct pt_regs* regs, u64 ip, bool exact) {
  regs->ip = ip;
  regs->cs = (s64)ip < 0 ? __KERNEL_CS : __USER_CS;
  if (exact) regs->flags |= PERF_EFLAGS_EXACT;
}

static void fill_memory(const struct perf_event* event, const struct script_record* record,
                        struct perf_sample_data* data) {
  const u64 wanted = event->attr.sample_type;
  const bool ibs = event->hw.config == ROLE_IBS;
  const u64 needs_addr =
      PERF_SAMPLE_ADDR | (ibs ? 0 : PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_PAGE_SIZE);

  if ((wanted & needs_addr) && (record->has & SCRIPT_HAS_ADDR)) {
    data->addr = record->addr;
    data->sample_flags |= PERF_SAMPLE_ADDR;
  }
  if (ibs && (wanted & PERF_SAMPLE_PHYS_ADDR) && (record->has & SCRIPT_HAS_PHYS_ADDR)) {
    data->phys_addr = record->phys_addr;
    data->sample_flags |= PERF_SAMPLE_PHYS_ADDR;
  }
  if ((wanted & PERF_SAMPLE_DATA_SRC) && (record->has & SCRIPT_HAS_DATA_SRC)) {
    data->data_src.val = record->data_src;
    data->sample_flags |= PERF_SAMPLE_DATA_SRC;
  }
  if (!ibs && (wanted & PERF_SAMPLE_TRANSACTION)) {
    data->txn = record->txn;
    data->sample_flags |= PERF_SAMPLE_TRANSACTION;
  }
  if (!(wanted & PERF_SAMPLE_WEIGHT_TYPE) || !(record->has & SCRIPT_HAS_LATENCY)) return;
  data->sample_flags |= PERF_SAMPLE_WEIGHT_TYPE;
  if (wanted & PERF_SAMPLE_WEIGHT) {
    data->weight.full = record->latency;
    return;
  }
  data->weight.var1_dw = record->latency;
  if (ibs || (event->hw.flags & EVENT_INSN_LATENCY)) data->weight.var2_w = record->insn_latency;
  if (HAS_RETIRE_LATENCY && (event->hw.flags & EVENT_RETIRE_LATENCY)) {
    data->weight.var3_w = record->retire_latency;
  }
}

static void fill_pebs_registers(const struct perf_event* event, const struct script_record* record,
                                struct x86_perf_regs* all) {
  const struct perf_event_attr* attr = &event->attr;
  const u64 wanted = attr->sample_type & PERF_SAMPLE_REGS_INTR ? attr->sample_regs_intr : 0;
  const bool exact = attr->precise_ip >= 2 && !record->inexact;

  if (wanted & GENERAL_REGISTERS) {
    memcpy(&all->regs, record->registers, sizeof record->registers);
    all->regs.sp = STALE_STACK_POINTER;  // The stack has moved on since the record was written.
  }
  all->xmm_regs = (wanted & PERF_REG_EXTENDED_MASK) && (record->has & SCRIPT_HAS_XMM)
                      ? (u64*)record->xmm
                      : NULL;
  set_ip(&all->regs, record->ip + (exact ? 0 : INSTRUCTION_BYTES), exact);
}

static void save_callchain(struct perf_event* event, struct pt_regs* regs,
                           struct perf_sample_data* data) {
  if (!(event->attr.sample_type & PERF_SAMPLE_CALLCHAIN)) return;
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
  perf_sample_save_callchain(data, event, regs);
#else
  data->callchain = perf_callchain(event, regs);
  data->sample_flags |= PERF_SAMPLE_CALLCHAIN;
#endif
}

static void sample(struct perf_event* event, const struct pending* now) {
  const bool ibs = event->hw.config == ROLE_IBS;
  // The script fixes the rate, so following the core's adjustments would never converge.
  const u64 period = event->attr.freq ? PERIOD_IN_FREQUENCY_MODE : event->hw.sample_period;
  struct perf_sample_data data;
  struct x86_perf_regs all;

  local64_add(period ?: 1, &event->count);
  if (!is_sampling_event(event)) return;

  memset(&data, POISON, sizeof data);
  memset(&all, POISON, sizeof all);
  perf_sample_data_init(&data, 0, period);
  all.regs = *now->interrupted;
  if (ibs) {
    if (!now->record->inexact) set_ip(&all.regs, now->record->ip, true);
  } else if (event->attr.precise_ip) {
    fill_pebs_registers(event, now->record, &all);
  }
  if (ibs || event->attr.precise_ip) {
    fill_memory(event, now->record, &data);
    save_callchain(event, now->interrupted, &data);
  }

  if ((event->hw.flags & EVENT_LARGE_PEBS) && now->script->played % RECORDS_PER_LARGE_BUFFER) {
    now->script->bypassed++;
    output(event, &data, &all.regs);
    return;
  }
  now->script->overflows++;
  if (overflow(event, &data, &all.regs)) event->pmu->stop(event, 0);  // Throttled.
}

static int handle_nmi(unsigned int type, struct pt_regs* regs) {
  struct pending* now = this_cpu_read(pending);
  int i;

  if (!now) return NMI_DONE;
  if (now->record->in_kernel) now->interrupted = regs;
  for (i = 0; i < MAX_COUNTERS; i++) {
    struct perf_event* event = this_cpu_ptr(&scripted_counters)->events[i];

    if (event && !event->hw.state && samples(event, now->record)) sample(event, now);
  }
  this_cpu_write(pending, NULL);
  return NMI_HANDLED;
}

void deliver(struct script* script, const struct script_record* record,
             struct pt_regs* interrupted) {
  struct pending now = {script, record, interrupted};

  this_cpu_write(pending, &now);
  barrier();
  apic->send_IPI_mask(cpumask_of(smp_processor_id()), NMI_VECTOR);
  while (this_cpu_read(pending)) cpu_relax();
}

static void* kernel_function(const char* name) {
  struct kprobe probe = {.symbol_name = name, .flags = KPROBE_FLAG_DISABLED};

  if (register_kprobe(&probe)) return NULL;
  unregister_kprobe(&probe);
  return probe.addr;
}

int delivery_init(void) {
  overflow = kernel_function("perf_event_overflow");
  output = kernel_function("perf_event_output");
  callchain = kernel_function("perf_callchain");
  if (!overflow || !output || !callchain) return -ENOENT;
  return register_nmi_handler(NMI_LOCAL, handle_nmi, 0, "scripted_pmu");
}

void delivery_exit(void) { unregister_nmi_handler(NMI_LOCAL, "scripted_pmu"); }
