#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "collect/ledger.h"
#include "profile/parts.h"

namespace bpfsamp::collect {

// Makes raw profiles of a job's records and tables, one window after another. It does no I/O, so a
// record that needs the host gets a ticket and is settled later. For one thread at a time.
class Collector {
 public:
  struct Setup {
    const query::Plan& plan;  // Must outlive it.
    RecordFormat format;
    size_t max_keys = SIZE_MAX;
    uint64_t seed = 0;
    FindFile find_file;
    std::function<uint64_t()> clock;  // As that of the records.
    SliceClock slices = SliceClock();
  };

  // Beyond these bytes of new keys, the window should be closed. Ending one costs a merge, so it
  // may hold about as much as the sum of all may.
  [[nodiscard]] static size_t pile_bytes(size_t max_keys);
  // If it is not, then beyond these its light rows become "[other]" as far as `max_keys` allows.
  [[nodiscard]] static size_t limit_bytes(size_t max_keys);

  explicit Collector(Setup setup);
  Collector(const Collector&) = delete;
  Collector& operator=(const Collector&) = delete;

  void add_table(size_t event, const kernel::Table& table) {
    events_[event].ledger.add_table(table);
  }
  // The open window begins now.
  void start_window() { rows_.clock().begin(totals_.start_ns = window_.start_ns = setup_.clock()); }

  // A ticket if the record needs the host. Without `has_room` for that, its samples are lost.
  [[nodiscard]] std::optional<Ticket> post(const RecordView& record, bool has_room = true);
  void settle(size_t event, Ticket ticket, const Decoded& decoded);
  void count_ring_bytes(size_t event, size_t bytes) { events_[event].ring_bytes += bytes; }

  // As Ledger's. The window ends at observe(), or at `stop_ns` if no program runs any more.
  void observe();
  // In the place of close_window(), when slices() says that it is due.
  void close_slice();
  [[nodiscard]] const SliceClock& slices() { return rows_.clock(); }
  // The cgroups have no names yet. The window stays open if only totals are wanted.
  [[nodiscard]] profile::Parts<profile::RawProfile> close_window(
      std::optional<uint64_t> stop_ns = std::nullopt, profile::WantedParts wanted = {});
  void add_accounting(size_t event, const profile::Accounting& more);

  [[nodiscard]] bool has_pile() const { return has_pile_; }
  [[nodiscard]] const RecordFormat& format() const { return setup_.format; }
  [[nodiscard]] scratch_counts kernel_counts(size_t event) const {
    return events_[event].ledger.kernel_counts();
  }

 private:
  struct Event {
    Ledger ledger;
    // Not yet in a span's accounting.
    uint64_t records = 0;
    uint64_t ring_bytes = 0;
    uint64_t unfinished = 0;
  };

  // The time since a part was last given out.
  struct Span {
    uint64_t start_ns;
    std::vector<profile::Accounting> accountings;  // By event.
  };

  [[nodiscard]] bool needs_host(const RecordView& record);
  [[nodiscard]] profile::RawProfile restart_rows();
  void keep_limit();
  void settle_accounts(bool is_last);
  void describe(profile::RawProfile& raw, Span& span, uint64_t end_ns) const;
  void list_cgroups(profile::RawProfile& raw) const;

  const Setup setup_;
  RawBuilder rows_;
  std::vector<Event> events_;
  Decoded decoded_;
  absl::flat_hash_set<uint64_t> known_cgroups_;
  Span window_;
  Span totals_;
  uint64_t observed_ns_ = 0;
  size_t carried_rows_ = 0;  // What the rows began with.
  size_t carried_bytes_ = 0;
  bool has_pile_ = false;
};

}  // namespace bpfsamp::collect
