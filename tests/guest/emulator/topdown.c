// PERF_METRICS: the shares of the slots that fixed counter 3 has counted, a byte each.
#include "pmu.h"

// In percent. Level 1: retiring, bad speculation, front end, back end. Then a part of each of
// those: heavy operations, mispredicted branches, fetch latency, memory.
static const unsigned while_working[METRICS] = {40, 10, 20, 30, 4, 8, 12, 6};
static const unsigned while_stalled[METRICS] = {0, 0, 0, 100, 0, 0, 0, 100};

void share_out_slots(Pmu* p, int64_t working, int64_t stalled) {
  for (int m = 0; m < METRICS; m++) {
    p->metric_hundredths[m] +=
        (working * while_working[m] + stalled * while_stalled[m]) * p->core->width;
  }
}

uint64_t read_metrics(const Pmu* p) {
  const uint64_t all = p->value[SLOTS_COUNTER] * 100;
  uint64_t value = 0;
  for (int m = 0; m < METRICS && all != 0; m++) {
    value |= MIN((p->metric_hundredths[m] * 0xff + all / 2) / all, 0xff) << 8 * m;
  }
  return value;
}

// Linux writes the slots first.
void write_metrics(Pmu* p, uint64_t value) {
  for (int m = 0; m < METRICS; m++) {
    p->metric_hundredths[m] = extract64(value, 8 * m, 8) * p->value[SLOTS_COUNTER] * 100 / 0xff;
  }
}
