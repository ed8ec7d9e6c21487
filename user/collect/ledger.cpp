#include "collect/ledger.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "kernel/maps.h"

namespace bpfsamp::collect {
namespace {

using kernel::shared_load;

constexpr std::array<const char*, LOSS_COUNT> kLossNames = {
    "ring_full", "program_busy", "task_not_switched_out", "task_moved_on", "return_not_seen"};

void add_reason(profile::Reasons& reasons, const char* name, uint64_t count) {
  if (count != 0) reasons[name] += count;
}

uint64_t slot_id(const record& head) { return uint64_t{head.scratch} << 32 | head.slot; }

}  // namespace

scratch_counts Ledger::kernel_counts() const {
  scratch_counts sum{};
  for (const auto& [index, table] : tables_) {
    const scratch_counts& each = *table.counts;
    sum.filtered += shared_load(each.filtered);
    sum.open_calls += shared_load(each.open_calls);
    sum.throttled += shared_load(each.throttled);
    for (int loss = 0; loss < LOSS_COUNT; ++loss) sum.lost[loss] += shared_load(each.lost[loss]);
    // Last, since a sample is seen before anything else becomes of it.
    sum.periods += shared_load(each.periods);
    sum.seen += shared_load(each.seen);
    sum.of_unknown_cgroups += shared_load(each.of_unknown_cgroups);
  }
  sum.seen += sum.lost[LOSS_BUSY];  // Those never had a scratch to be seen in.
  return sum;
}

Ledger::Destination Ledger::destination_of(const Decoded& decoded) {
  return {.hist_value = decoded.hist_value.value_or(0),
          .row = decoded.fate == Fate::kCounted ? rows_.row_of(event_, decoded) : 0,
          .fate = decoded.fate,
          .has_one_value = decoded.hist_value.has_value()};
}

void Ledger::post(const record& head, const Decoded& decoded) {
  post(head, destination_of(decoded));
  // So that the key's next sample asks again.
  if (decoded.fate == Fate::kNoRoom && head.slot != NO_SLOT) vacate(slot_id(head));
}

Ticket Ledger::post_unsettled(const record& head) {
  unsettled_[++last_ticket_] = {slot_id(head)};
  post(head, Destination{last_ticket_});
  return last_ticket_;
}

void Ledger::post(const record& head, const Destination& to) {
  if (head.slot == NO_SLOT) return credit(to, {1, head.period});
  const auto [owner, was_free] = owners_.try_emplace(slot_id(head));
  if (!was_free) credit(owner->second, {head.before, head.hist_before});
  owner->second = {to, head.before, head.hist_before.low_sum, head.hist_before.high_sum, head.time};
  // The record may have been held up in its ring until after the slot was observed.
  std::atomic_ref(tables_.at(head.scratch).change_marks[head.slot])
      .store(1, std::memory_order_relaxed);
}

void Ledger::settle(Ticket ticket, const Decoded& decoded) {
  const Unsettled unsettled = unsettled_.extract(ticket).mapped();
  const Destination to = destination_of(decoded);
  if (unsettled.counts.samples != 0) credit(to, unsettled.counts);
  const auto owner = owners_.find(unsettled.slot);
  if (owner == owners_.end() || owner->second.to.ticket != ticket) return;
  owner->second.to = to;
  if (decoded.asks_again) vacate(unsettled.slot);
}

void Ledger::credit(const Destination& to, Counts counts) {
  if (to.ticket != 0) return unsettled_.at(to.ticket).counts.add(rows_.dated(counts));
  by_fate_[static_cast<size_t>(to.fate)] += counts.samples;
  if (to.has_one_value) {
    counts.hist = {static_cast<unsigned __int128>(to.hist_value) * counts.samples, to.hist_value,
                   to.hist_value};
  }
  if (to.fate == Fate::kCounted) rows_.add(event_, to.row, counts);
}

void Ledger::credit(SlotOwner& owner, const Mark& mark) {
  // A mark from before the slot changed hands: the record of that change has settled it.
  if (mark.counted.samples <= owner.credited.samples) return;
  const auto sum = (static_cast<unsigned __int128>(mark.values.high_sum - owner.high_sum) << 32) +
                   (mark.values.low_sum - owner.low_sum);
  credit(owner.to, {mark.counted.samples - owner.credited.samples,
                    mark.counted.total - owner.credited.total,
                    {sum, mark.values.min, mark.values.max}});
  owner.samples += mark.counted.samples - owner.credited.samples;
  owner.credited = mark.counted;
  owner.low_sum = mark.values.low_sum;
  owner.high_sum = mark.values.high_sum;
}

Ledger::Mark Ledger::mark_of(const kernel::Table& table, uint32_t index) {
  const slot& place = table.slots[index];
  Mark mark;
  mark.counted.samples = shared_load(place.tally.samples);
  mark.counted.total = shared_load(place.tally.total);
  if (!table.hists.empty()) {
    const hist_sums& values = table.hists[index];
    mark.values = {shared_load(values.low_sum), shared_load(values.high_sum),
                   shared_load(values.min), shared_load(values.max)};
  }
  // Skips a slot that a program is changing just now; the next window has its samples.
  const bool is_whole = shared_load(place.begun) == static_cast<uint32_t>(mark.counted.samples);
  return is_whole ? mark : Mark{};
}

void Ledger::observe() {
  for (const auto& [scratch, table] : tables_) {
    uint8_t* const first = table.change_marks.data();
    uint8_t* const end = first + table.change_marks.size();
    const size_t start = observed_.size();
    for (uint8_t* mark = first;
         (mark = static_cast<uint8_t*>(memchr(mark, 1, end - mark))) != nullptr;) {
      __builtin_prefetch(&table.slots[mark - first]);
      observed_.emplace_back(uint64_t{scratch} << 32 | (mark - first), Mark{});
      std::atomic_ref(*mark++).store(0, std::memory_order_relaxed);
    }
    // A sample that these reads miss sets its mark again.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (auto& [id, mark] : std::span(observed_).subspan(start)) {
      owners_.prefetch(id);
      mark = mark_of(table, static_cast<uint32_t>(id));
    }
  }
}

// The next sample of the slot's key will announce it anew. The counts stay.
void Ledger::vacate(SlotId id) const {
  slot& vacated = tables_.at(id >> 32).slots[static_cast<uint32_t>(id)];
  kernel::shared_store(vacated.floor, shared_load(vacated.begun));
  kernel::shared_store(vacated.hash, 0);
}

// Else the keys of containers and programs that are long gone would fill every slot, and stay in
// memory. It takes two steps, since a program may be counting in the slot as it is cleared.
void Ledger::evict_idle_owners(uint64_t now_ns) {
  constexpr uint64_t kIdleNs = 25'000'000'000;
  constexpr uint64_t kLeavingNs = 5'000'000'000;
  const size_t before = owners_.size();
  absl::erase_if(owners_, [&](auto& entry) {
    SlotOwner& owner = entry.second;
    // Most stacks of a large program never come again.
    const uint64_t idle_ns = owner.samples > 1 ? kIdleNs : kLeavingNs;
    if (now_ns < owner.last_used_ns + (owner.is_leaving ? kLeavingNs : idle_ns)) return false;
    if (owner.is_leaving) return true;
    vacate(entry.first);
    owner.is_leaving = true;
    owner.last_used_ns = now_ns;
    return false;
  });
  if (owners_.size() < before / 2) owners_.rehash(0);
}

void Ledger::credit_observed(uint64_t now_ns) {
  for (const auto& [id, mark] : observed_) {
    const auto found = owners_.find(id);
    if (found == owners_.end()) continue;
    SlotOwner& owner = found->second;
    credit(owner, mark);
    if (owner.samples != 1 || owner.is_leaving) owner.last_used_ns = now_ns;
  }
  observed_.clear();
}

profile::Accounting Ledger::close_window(uint64_t now_ns, bool last) {
  credit_observed(now_ns);
  if (last) owners_.clear();
  evict_idle_owners(now_ns);

  const auto take = [this](Fate fate) {
    return std::exchange(by_fate_[static_cast<size_t>(fate)], 0);
  };
  scratch_counts now = kernel_counts();
  if (last) {
    now.seen += now.open_calls;
    now.lost[LOSS_NO_RETURN] += now.open_calls;
  }
  const scratch_counts before = std::exchange(reported_, now);
  profile::Accounting accounting{.filtered = take(Fate::kFiltered) + now.filtered - before.filtered,
                                 .counted = take(Fate::kCounted),
                                 .periods_seen = now.periods - before.periods};
  add_reason(accounting.details, "throttled", now.throttled - before.throttled);
  for (int loss = 0; loss < LOSS_COUNT; ++loss) {
    add_reason(accounting.lost, kLossNames[loss], now.lost[loss] - before.lost[loss]);
  }
  add_reason(accounting.lost, "cgroup_not_yet_known", take(Fate::kUnknownCgroup));
  add_reason(accounting.lost, "backlog_full", take(Fate::kNoRoom));
  explained_ += accounting.filtered + accounting.counted + accounting.lost_total();
  out_of_scope_ += take(Fate::kOutOfScope);

  // The kernel counts what it sees apart from all else, so a fault here cannot stay silent: too
  // much breaks the sum, and too little is a loss. Samples on their way belong to the next window.
  const uint64_t kernel_seen = now.seen + now.of_unknown_cgroups - out_of_scope_;
  if (last && kernel_seen > explained_) {
    accounting.lost["unexplained"] = kernel_seen - explained_;
    explained_ = kernel_seen;
  }
  const uint64_t seen = std::max(std::min(kernel_seen, explained_), reported_seen_);
  accounting.seen = seen - std::exchange(reported_seen_, seen);
  return accounting;
}

void Ledger::move_rows(const std::function<uint32_t(uint32_t)>& new_row) {
  for (auto& [id, owner] : owners_) {
    if (owner.to.ticket == 0 && owner.to.fate == Fate::kCounted)
      owner.to.row = new_row(owner.to.row);
  }
}

}  // namespace bpfsamp::collect
