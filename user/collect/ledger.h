#pragma once

#include <array>
#include <functional>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/raw_builder.h"
#include "kernel/table.h"

namespace bpfsamp::collect {

// Stands for a record whose key is not yet known. Never 0.
using Ticket = uint64_t;

// Credits every sample of one event to a row or a fate, exactly once. It knows which key each
// slot of the kernel's tables counts, and how much of the slot's count it has already credited.
class Ledger {
 public:
  // `rows` must outlive it.
  Ledger(size_t event, RawBuilder& rows) : event_(event), rows_(rows) {}

  void add_table(const kernel::Table& table) { tables_[table.scratch] = table; }

  void post(const record& head, const Decoded& decoded);
  // Its samples are kept aside until settle().
  [[nodiscard]] Ticket post_unsettled(const record& head);
  void settle(Ticket ticket, const Decoded& decoded);

  // Reading the tables takes three steps, so that no count goes to the wrong key: observe(), post
  // every record sent until then, and close_window().
  void observe();
  // In the place of close_window(), for the time axis.
  void credit_observed(uint64_t now_ns);
  // `last` means that no program runs any more.
  [[nodiscard]] profile::Accounting close_window(uint64_t now_ns, bool last);
  // After the rows have started afresh.
  void move_rows(const std::function<uint32_t(uint32_t)>& new_row);

  // The sums over all tables, since the start.
  [[nodiscard]] scratch_counts kernel_counts() const;

 private:
  using SlotId = uint64_t;  // The scratch in the upper half.
  // A slot's running figures at one moment.
  struct Mark {
    tally counted{};
    hist_sums values{};
  };
  // Where samples go.
  struct Destination {
    Ticket ticket = 0;  // If set, the rest is not known.
    uint64_t hist_value = 0;
    uint32_t row = 0;
    Fate fate = Fate::kOutOfScope;
    bool has_one_value = false;
  };
  struct SlotOwner {
    Destination to;
    tally credited{};
    uint64_t low_sum = 0;
    uint64_t high_sum = 0;
    uint64_t last_used_ns = 0;
    uint64_t samples = 0;
    bool is_leaving = false;  // Its slot no longer matches its key.
  };
  struct Unsettled {
    SlotId slot;
    Counts counts;
  };

  [[nodiscard]] Destination destination_of(const Decoded& decoded);
  void post(const record& head, const Destination& to);
  void credit(const Destination& to, Counts counts);
  void credit(SlotOwner& owner, const Mark& mark);
  [[nodiscard]] static Mark mark_of(const kernel::Table& table, uint32_t index);
  void vacate(SlotId id) const;
  void evict_idle_owners(uint64_t now_ns);

  const size_t event_;
  RawBuilder& rows_;
  absl::flat_hash_map<uint32_t, kernel::Table> tables_;  // By scratch.
  absl::flat_hash_map<SlotId, SlotOwner> owners_;
  absl::flat_hash_map<Ticket, Unsettled> unsettled_;
  Ticket last_ticket_ = 0;
  std::vector<std::pair<SlotId, Mark>> observed_;

  std::array<uint64_t, static_cast<size_t>(Fate::kCounted) + 1> by_fate_{};  // Of the open window.
  scratch_counts reported_{};
  uint64_t out_of_scope_ = 0;  // These three are since the start.
  uint64_t explained_ = 0;
  uint64_t reported_seen_ = 0;
};

}  // namespace bpfsamp::collect
