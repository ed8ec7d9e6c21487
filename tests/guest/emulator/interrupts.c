// The NMI, which comes some cycles after its cause.
#include "pmu.h"

#include "hw/i386/apic_internal.h"
#include "qemu/main-loop.h"

enum { RETRY_CYCLES = 1000, LOOP_BYTES = 48 };

void request_interrupt(Pmu* p) {
  p->interrupt_at = MIN(p->interrupt_at, now(p) + skid);
  p->overflow_ip = p->env->eip;
}

static bool is_in_the_same_loop(const Pmu* p) {
  return p->mode == SELECT_USR && llabs((int64_t)(p->env->eip - p->overflow_ip)) < LOOP_BYTES;
}

// Intel masks the APIC's entry on delivery. An overflow behind the mask waits until it is lifted.
void deliver_interrupt(Pmu* p) {
  uint32_t* lvt = &APIC_COMMON(X86_CPU(p->cpu)->apic_state)->lvt[APIC_LVT_PERFORM];
  const bool masked = (*lvt & APIC_LVT_MASKED) != 0 && !ibs_interrupting(p);
  const bool waits = masked ? p->status != 0 : lie == LIE_SKID && is_in_the_same_loop(p);
  p->interrupt_at = waits ? now(p) + RETRY_CYCLES : NEVER;
  if (masked || waits) return;
  if (!processor->amd) *lvt |= APIC_LVT_MASKED;
  qemu_mutex_lock_iothread();
  cpu_interrupt(p->cpu, CPU_INTERRUPT_NMI);
  qemu_mutex_unlock_iothread();
}
