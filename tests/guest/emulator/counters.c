// The counters of both vendors.
#include "pmu.h"

enum { INSTRUCTIONS_PER_UNMODELLED_EVENT = 16 };

// For a fixed counter, the event select that would mean the same.
uint64_t select_of(const Pmu* p, int i) {
  if (i < FIRST_FIXED) return p->select[i];
  const uint64_t control = p->fixed_ctrl >> 4 * (i - FIRST_FIXED);
  return (i == FIRST_FIXED ? 0xc0 : 0x3c) | SELECT_ENABLE | (control & 1 ? SELECT_OS : 0) |
         (control & 2 ? SELECT_USR : 0) | (control & 8 ? SELECT_INT : 0) |
         (control & BIT_ULL(32) ? SELECT_ADAPTIVE : 0);
}

void add_events(Pmu* p, int i, uint64_t events) {
  p->value[i] += events;
  if (p->value[i] < COUNTER_RANGE) return;
  p->value[i] %= COUNTER_RANGE;
  p->status |= BIT_ULL(i);
  if (pebs_enabled(p, i)) p->armed |= BIT_ULL(i);
  if (select_of(p, i) & SELECT_INT) request_interrupt(p);
}

static unsigned pace(const Pmu* p, int i) {
  return p->event[i] == UNMODELLED ? INSTRUCTIONS_PER_UNMODELLED_EVENT : 1;
}

void update_counts(Pmu* p) {
  const int64_t cycles = now(p) - p->counted_until;
  if (cycles <= 0) return;  // A fault has taken back instructions that were counted.
  const int64_t instructions = MAX(cycles - p->stalled, 0) * (lie == LIE_COUNT ? 2 : 1);
  p->counted_until += cycles;
  p->stalled = 0;
  if (ibs_counting(p)) p->ibs_count += cycles;
  FOR_EACH_COUNTER(i, p->timed) {
    p->fraction[i] += p->event[i] == CYCLES ? cycles : instructions;
    add_events(p, i, p->fraction[i] / pace(p, i));
    p->fraction[i] %= pace(p, i);
  }
}

// Finds the running counters, and ends the turn where the first can overflow.
void schedule(Pmu* p) {
  int64_t next = MIN(p->interrupt_at, ibs_tags_at(p));
  p->timed = p->watching = 0;
  FOR_EACH_COUNTER(i, p->global_ctrl & p->core->counters) {
    const uint64_t select = select_of(p, i);
    if (!(select & SELECT_ENABLE) || !(select & p->mode)) continue;
    p->event[i] = processor->amd ? amd_event(select) : intel_event(select);
    if (p->event[i] > UNMODELLED) {
      p->watching |= BIT_ULL(i);
      continue;
    }
    p->timed |= BIT_ULL(i);
    const int64_t left = (COUNTER_RANGE - p->value[i]) * pace(p, i) - p->fraction[i];
    next = MIN(next, p->counted_until + (p->armed & BIT_ULL(i) ? 0 : MAX(left, 1)));
  }
  end_turn_within(p, next - now(p));
}
