// With -icount the CPUs take turns, each with a budget of instructions. The model cuts a turn short
// where something is to happen, and writes records and raises interrupts between turns.
#include "pmu.h"

#include "exec/exec-all.h"

// Long turns would pass for slow NMI handlers on the CPUs that wait, as all share the guest's
// clock.
enum { TURN_AMONG_OTHERS = 1999, TURN_ALONE = 19997 };

static int64_t budget_left(const Pmu* p) {
  return cpu_neg(p->cpu)->icount_decr.u16.low + p->cpu->icount_extra;
}

// Within a translated block, this is the time of the block's end.
int64_t now(const Pmu* p) { return p->turn_end - budget_left(p); }

void end_turn_within(Pmu* p, int64_t cycles) {
  const int64_t cut = budget_left(p) - MAX(cycles, 0);
  if (cut <= 0) return;
  p->turn_end -= cut;
  p->cpu->icount_budget -= cut;
  p->cpu->icount_extra = 0;
  cpu_neg(p->cpu)->icount_decr.u16.low = MAX(cycles, 0);
}

// Time passes without instructions, but not beyond the end of the turn.
void stall(Pmu* p, int64_t cycles) {
  cycles = MIN(cycles, budget_left(p));
  cpu_neg(p->cpu)->icount_decr.u16.low -= cycles;
  p->stalled += cycles;
}

static void begin_step(Pmu* p) {
  end_turn_within(p, 1);
  p->step = (Step){.active = true, .start = now(p), .ip = p->env->eip, p->armed & p->timed};
}

void repeat_as_step(Pmu* p, uintptr_t return_address) {
  cpu_restore_state(p->cpu, return_address);
  begin_step(p);
  cpu_loop_exit_noexc(p->cpu);
}

static void abandon_step(Pmu* p) {
  if (!p->step.active) return;
  p->step.active = false;
  end_turn_within(p, 0);
}

static bool others_are_busy(const Pmu* p) {
  for (const Pmu* other = pmus; other < pmus + cpu_count; other++) {
    if (other != p && (!other->cpu->halted || other->cpu->interrupt_request != 0)) return true;
  }
  return false;
}

WRAP(void, icount_prepare_for_run, CPUState* cpu) {
  Pmu* p = pmu_of(cpu->env_ptr);
  __real_icount_prepare_for_run(cpu);
  p->turn_end += budget_left(p);
  end_turn_within(p, others_are_busy(p) ? TURN_AMONG_OTHERS : TURN_ALONE);
  if ((p->armed & p->timed) != 0 || ibs_tags_at(p) <= now(p)) {
    begin_step(p);
  } else {
    schedule(p);
  }
}

WRAP(void, icount_process_data, CPUState* cpu) {
  Pmu* p = pmu_of(cpu->env_ptr);
  p->turn_end = now(p);
  __real_icount_process_data(cpu);
  update_counts(p);
  if (p->step.active && now(p) > p->step.start) {
    if ((p->step.counters & p->armed) != 0) write_pebs_record(p);
    if (ibs_tags_at(p) <= p->step.start) tag_op(p);
  }
  p->step.active = false;
  if (p->interrupt_at <= now(p)) deliver_interrupt(p);
}

WRAP(bool, x86_cpu_exec_interrupt, CPUState* cpu, int request) {
  const bool taken = __real_x86_cpu_exec_interrupt(cpu, request);
  if (taken) abandon_step(pmu_of(cpu->env_ptr));
  return taken;
}

// For exceptions.
WRAP(void, x86_cpu_do_interrupt, CPUState* cpu) {
  abandon_step(pmu_of(cpu->env_ptr));
  __real_x86_cpu_do_interrupt(cpu);
}

// QEMU calls this at every change of privilege. The helpers that make the change cannot be wrapped,
// as they need their own return address to raise a fault.
WRAP(void, cpu_sync_bndcs_hflags, CPUX86State* env) {
  __real_cpu_sync_bndcs_hflags(env);
  if (processor == NULL) return;
  Pmu* p = pmu_of(env);
  const unsigned mode = (env->hflags & HF_CPL_MASK) != 0 ? SELECT_USR : SELECT_OS;
  const bool in_guest = (env->hflags & HF_GUEST_MASK) != 0;
  if (mode == p->mode && in_guest == p->in_guest) return;
  update_counts(p);
  p->mode = mode;
  p->in_guest = in_guest;
  schedule(p);
}
