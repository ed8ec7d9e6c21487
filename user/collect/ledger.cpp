#include "collect/ledger.h"

#include <algorithm>
#include <array>

#include "base/time.h"

namespace bpfsamp::collect {
namespace {

constexpr std::array<const char*, LOSS_COUNT> kLossNames = {
    "ring_full", "program_busy", "task_not_switched_out", "task_moved_on"};

uint64_t hash_of(const Key& key) {
  uint64_t hash = hash_add(key.end, key.words.size() << 8);
  hash = hash_add(hash, key.precise_leaf);
  for (const uint64_t word : key.words) hash = hash_add(hash, word);
  if (key.data) {
    hash = hash_add(hash, std::hash<std::string>{}(key.data->region));
    hash = hash_add(hash, key.data->image ? key.data->image->id : 0);
    hash = hash_add(hash, key.data->image_offset);
  }
  return hash;
}

void add_reason(profile::Reasons& reasons, const char* name, uint64_t count) {
  if (count != 0) reasons[name] += count;
}

}  // namespace

scratch_counts kernel_counts(const kernel::Program& program) {
  scratch_counts sum{};
  for (const scratch& each : program.scratches()) {
    sum.periods += kernel::shared_load(each.counts.periods);
    sum.seen += kernel::shared_load(each.counts.seen);
    sum.filtered += kernel::shared_load(each.counts.filtered);
    sum.throttled += kernel::shared_load(each.counts.throttled);
    for (int loss = 0; loss < LOSS_COUNT; ++loss)
      sum.lost[loss] += kernel::shared_load(each.counts.lost[loss]);
  }
  sum.seen += sum.lost[LOSS_BUSY];  // Those never had a scratch to be seen in.
  return sum;
}

Ledger::Owner Ledger::owner_for(const Decoded& decoded) {
  Owner owner{.hist_value = decoded.hist_value.value_or(0),
              .last_used_ns = now_ns_,
              .has_one_value = decoded.hist_value.has_value(),
              .fate = decoded.fate};
  if (decoded.fate != Decoded::Fate::kCounted) return owner;
  std::shared_ptr<Account>& account = accounts_[hash_of(decoded.key)];
  if (!account) {
    account = std::make_shared<Account>(Account{decoded.key});
    pending_bytes_ += sizeof(Account) + decoded.key.words.size() * 8;
  }
  owner.account = account;
  return owner;
}

void Ledger::post(const record& head, const Decoded& decoded, size_t bytes) {
  now_ns_ = head.time;
  ++records_;
  record_bytes_ += bytes;
  Owner newcomer = owner_for(decoded);
  if ((head.flags & RECORD_UNFINISHED) != 0) ++unfinished_;
  if (head.slot == NO_SLOT) {
    credit(newcomer, {.counted = {1, head.period}});
    return;
  }
  const size_t slots_per_scratch = program_.slots().size() / program_.scratches().size();
  Owner& owner = owners_[head.scratch * slots_per_scratch + head.slot];
  credit(owner, {head.before, head.hist_before});
  newcomer.credited = head.before;
  newcomer.low_sum = head.hist_before.low_sum;
  newcomer.high_sum = head.hist_before.high_sum;
  owner = std::move(newcomer);
}

void Ledger::credit(Owner& owner, const Mark& mark) {
  // A mark from before the slot changed hands: the record of that change has settled it.
  if (mark.counted.samples <= owner.credited.samples) return;
  const uint64_t samples = mark.counted.samples - owner.credited.samples;
  if (owner.fate == Decoded::Fate::kFiltered) filtered_ += samples;
  if (owner.fate == Decoded::Fate::kUnknownCgroup) unknown_cgroup_ += samples;
  if (owner.account) {
    using Wide = unsigned __int128;
    Counts& counts = owner.account->counts;
    counts.samples += samples;
    counts.total += mark.counted.total - owner.credited.total;
    const bool one = owner.has_one_value;
    counts.hist_sum += one ? Wide{owner.hist_value} * samples
                           : (Wide{mark.values.high_sum - owner.high_sum} << 32) +
                                 (mark.values.low_sum - owner.low_sum);
    counts.hist_min = std::min<uint64_t>(counts.hist_min, one ? owner.hist_value : mark.values.min);
    counts.hist_max = std::max<uint64_t>(counts.hist_max, one ? owner.hist_value : mark.values.max);
  }
  owner.last_used_ns = now_ns_;
  owner.credited = mark.counted;
  owner.low_sum = mark.values.low_sum;
  owner.high_sum = mark.values.high_sum;
}

void Ledger::observe() {
  observed_.clear();
  const std::span<const slot> slots = program_.slots();
  const std::span<const hist_sums> hists = program_.hists();
  for (size_t index = 0; index < slots.size(); ++index) {
    const tally& counted = slots[index].tally;
    Mark mark;
    mark.counted.samples = kernel::shared_load(counted.samples);
    if (mark.counted.samples == 0) continue;
    mark.counted.total = kernel::shared_load(counted.total);
    if (!hists.empty()) {
      const hist_sums& values = hists[index];
      mark.values = {kernel::shared_load(values.low_sum), kernel::shared_load(values.high_sum),
                     kernel::shared_load(values.min), kernel::shared_load(values.max)};
    }
    // Skips a slot that a program is changing just now; the next window has its samples.
    if (kernel::shared_load(slots[index].begun) == static_cast<uint32_t>(mark.counted.samples))
      observed_.emplace_back(index, mark);
  }
}

void Ledger::add_kernel_counts(profile::Accounting& accounting) {
  const scratch_counts now = kernel_counts(program_);
  accounting.filtered += now.filtered - reported_.filtered;
  accounting.periods_seen = now.periods - reported_.periods;
  add_reason(accounting.details, "throttled", now.throttled - reported_.throttled);
  for (int loss = 0; loss < LOSS_COUNT; ++loss) {
    add_reason(accounting.lost, kLossNames[loss], now.lost[loss] - reported_.lost[loss]);
  }
  reported_ = now;
}

// Else the keys of containers and programs that are long gone would fill every slot, and stay in
// memory. It takes two steps, since a program may be counting in the slot as it is cleared.
void Ledger::evict_idle_owners() {
  constexpr uint64_t kIdleNs = 25'000'000'000;
  constexpr uint64_t kNoticeNs = 5'000'000'000;
  const size_t before = owners_.size();
  absl::erase_if(owners_, [this](auto& entry) {
    Owner& owner = entry.second;
    if (now_ns_ < owner.last_used_ns + (owner.has_notice ? kNoticeNs : kIdleNs)) return false;
    if (owner.has_notice) return true;
    program_.vacate(entry.first);
    owner.has_notice = true;
    owner.last_used_ns = now_ns_;
    return false;
  });
  if (owners_.size() < before) owners_.rehash(0);
}

EventBatch Ledger::close_window(bool last) {
  now_ns_ = monotonic_ns();
  for (const auto& [index, mark] : std::exchange(observed_, {})) {
    if (const auto owner = owners_.find(index); owner != owners_.end()) credit(owner->second, mark);
  }
  evict_idle_owners();

  EventBatch batch;
  profile::Accounting& accounting = batch.accounting;
  for (auto next = accounts_.begin(); next != accounts_.end();) {
    const auto current = next++;
    const std::shared_ptr<Account>& account = current->second;
    const bool has_slot = account.use_count() > 1;
    if (account->counts.samples != 0) {
      accounting.counted += account->counts.samples;
      batch.rows.push_back({{account, &account->key}, std::exchange(account->counts, {})});
    }
    if (!has_slot) accounts_.erase(current);
  }
  accounts_.rehash(0);
  pending_bytes_ = 0;

  accounting.filtered = std::exchange(filtered_, 0);
  add_kernel_counts(accounting);
  explained_ += accounting.filtered + accounting.counted + accounting.lost_total();
  // The kernel counts what it sees apart from all else, so a fault here cannot stay silent.
  if (last && reported_.seen > explained_) {
    accounting.lost["unexplained"] = reported_.seen - explained_;
    explained_ = reported_.seen;
  }
  add_reason(accounting.lost, "cgroup_not_yet_known", std::exchange(unknown_cgroup_, 0));
  accounting.seen = accounting.filtered + accounting.counted + accounting.lost_total();
  accounting.details["ring_records"] = std::exchange(records_, 0);
  accounting.details["ring_bytes"] = std::exchange(record_bytes_, 0);
  accounting.details["unwound_in_userspace"] = std::exchange(unfinished_, 0);
  return batch;
}

}  // namespace bpfsamp::collect
