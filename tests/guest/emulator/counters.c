// The counters of both vendors.
#include "pmu.h"

enum { INSTRUCTIONS_PER_UNMODELLED_EVENT = 16 };

unsigned observers;

// For a fixed counter, the event select that would mean the same.
uint64_t select_of(const Pmu* p, int i) {
  static const uint16_t events[COUNTERS - FIRST_FIXED] = {0xc0, 0x3c, 0x13c, 0x1a4};
  if (i < FIRST_FIXED) return p->select[i];
  const uint64_t control = p->fixed_ctrl >> 4 * (i - FIRST_FIXED);
  return events[i - FIRST_FIXED] | SELECT_ENABLE | (control & 1 ? SELECT_OS : 0) |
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
  const int64_t working = MAX(cycles - p->stalled, 0);
  const int64_t instructions = working * (lie == LIE_COUNT ? 2 : 1);
  p->counted_until += cycles;
  p->stalled = 0;
  if (ibs_counting(p)) p->ibs_count += cycles;
  FOR_EACH_COUNTER(i, p->timed) {
    if (i == SLOTS_COUNTER) share_out_slots(p, working, cycles - working);
    p->fraction[i] += p->event[i] == CYCLES  ? cycles
                      : p->event[i] == SLOTS ? cycles * p->core->width
                                             : instructions;
    add_events(p, i, p->fraction[i] / pace(p, i));
    p->fraction[i] %= pace(p, i);
  }
}

// Finds the running counters, and ends the turn where the first can overflow.
void schedule(Pmu* p) {
  int64_t next = MIN(p->interrupt_at, ibs_tags_at(p));
  bool observes = ibs_counting(p);
  p->timed = p->watching = 0;
  FOR_EACH_COUNTER(i, p->core->counters) {
    const uint64_t select = select_of(p, i);
    if (!(select & SELECT_ENABLE)) continue;
    if (processor->amd && !amd_counts_here(p, select)) continue;
    p->event[i] = processor->amd ? amd_event(select) : intel_event(p, select);
    observes |= p->event[i] > UNMODELLED;
    if (!(select & p->mode) || !(p->global_ctrl & BIT_ULL(i))) continue;
    if (p->event[i] > UNMODELLED) {
      p->watching |= BIT_ULL(i);
      continue;
    }
    p->timed |= BIT_ULL(i);
    const int64_t left = ((COUNTER_RANGE - p->value[i]) * pace(p, i) - p->fraction[i]) /
                         (p->event[i] == SLOTS ? p->core->width : 1);
    next = MIN(next, p->counted_until + (p->armed & BIT_ULL(i) ? 0 : MAX(left, 1)));
  }
  observers = deposit32(observers, p - pmus, 1, observes);
  end_turn_within(p, next - now(p));
}
