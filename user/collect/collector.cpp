#include "collect/collector.h"

#include <algorithm>
#include <numeric>

#include "base/files.h"

namespace bpfsamp::collect {

Collector::Collector(Setup setup)
    : setup_(std::move(setup)),
      rows_(setup_.plan, setup_.format.has_precise_leaf.size(), setup_.seed, setup_.find_file),
      window_{setup_.clock(),
              std::vector<profile::Accounting>(setup_.format.has_precise_leaf.size())},
      totals_(window_) {
  rows_.clock() = setup_.slices;
  for (size_t event = 0; event < setup_.format.has_precise_leaf.size(); ++event) {
    events_.push_back({Ledger(event, rows_)});
  }
}

size_t Collector::pile_bytes(size_t max_keys) {
  constexpr size_t kKeysPerMiB = 10'000;
  return std::clamp<size_t>(max_keys / kKeysPerMiB, 4, 20) * kMiB;
}

size_t Collector::limit_bytes(size_t max_keys) { return pile_bytes(max_keys) + (8 * kMiB); }

bool Collector::needs_host(const RecordView& record) {
  constexpr size_t kMaxKnownCgroups = 8192;
  if (record.head.flags != 0) return true;
  for (const query::Column& column : setup_.plan.columns) {
    if (column.kind == query::Column::Kind::kDataSym) return true;
    if (column.kind != query::Column::Kind::kCgroup) continue;
    // The host must hear of it once, to keep its names if it is removed.
    if (known_cgroups_.size() > kMaxKnownCgroups) known_cgroups_.clear();
    if (known_cgroups_.insert(record.key[column.word]).second) return true;
  }
  return false;
}

std::optional<Ticket> Collector::post(const RecordView& record, bool has_room) {
  const ::record& head = record.head;
  Event& event = events_[head.event];
  ++event.records;
  event.ring_bytes += record.bytes.size();
  if ((head.flags & RECORD_UNFINISHED) != 0) ++event.unfinished;
  const bool is_for_host = needs_host(record);
  if (is_for_host && has_room) return event.ledger.post_unsettled(head);

  decode(setup_.format, record, decoded_);
  // Nothing says that a sample of an unknown cgroup was in scope.
  if (is_for_host)
    decoded_.fate = (head.flags & RECORD_UNKNOWN_CGROUP) != 0 ? Fate::kOutOfScope : Fate::kNoRoom;
  event.ledger.post(head, decoded_);
  keep_limit();
  return std::nullopt;
}

void Collector::settle(size_t event, Ticket ticket, const Decoded& decoded) {
  events_[event].ledger.settle(ticket, decoded);
  keep_limit();
}

// The keys that the kernel still holds get rows again.
profile::RawProfile Collector::restart_rows() {
  profile::RawProfile earlier = rows_.restart();
  for (size_t event = 0; event < events_.size(); ++event) {
    events_[event].ledger.move_rows(
        [&](uint32_t row) { return rows_.copy_row(earlier, event, row); });
  }
  carried_rows_ = rows_.rows();
  carried_bytes_ = rows_.bytes();
  return earlier;
}

void Collector::keep_limit() {
  const size_t added_rows = rows_.rows() - carried_rows_;
  const size_t added_bytes = rows_.bytes() - carried_bytes_;
  has_pile_ |= added_bytes > pile_bytes(setup_.max_keys);
  if (added_bytes <= limit_bytes(setup_.max_keys) || added_rows <= setup_.max_keys) return;

  // Several of these rows may have one name, so more are kept than will be shown.
  const size_t kept = std::max(setup_.max_keys, added_rows / 4 / events_.size());
  const profile::RawProfile earlier = restart_rows();
  for (size_t index = 0; index < events_.size(); ++index) {
    const profile::RawEvent& event = earlier.events[index];
    const std::vector<uint64_t>& weights = event.values[profile::RawEvent::kWeight];
    std::vector<uint32_t> order(event.rows.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::nth_element(order,
                             order.begin() + static_cast<ptrdiff_t>(std::min(kept, order.size())),
                             std::greater(), [&weights](uint32_t row) { return weights[row]; });
    for (size_t rank = 0; rank < order.size(); ++rank) {
      const uint32_t row = order[rank];
      if (event.samples(row) == 0) continue;
      rows_.add(
          index,
          rank < kept ? rows_.copy_row(earlier, index, row) : rows_.other_row(earlier, index, row),
          RawBuilder::counts_of(event, row));
    }
  }
  carried_rows_ = rows_.rows();
  carried_bytes_ = rows_.bytes();
}

void Collector::observe() {
  observed_ns_ = setup_.clock();
  rows_.clock().observe(observed_ns_);
  for (Event& event : events_) event.ledger.observe();
}

void Collector::close_slice() {
  for (Event& event : events_) event.ledger.credit_observed(observed_ns_);
  rows_.clock().begin(observed_ns_);
  keep_limit();
}

void Collector::list_cgroups(profile::RawProfile& raw) const {
  const auto& columns = setup_.plan.columns;
  // All such columns hold the same ID.
  const auto column =
      std::ranges::find(columns, query::Column::Kind::kCgroup, &query::Column::kind);
  if (column == columns.end()) return;
  for (const profile::RawEvent& event : raw.events) {
    for (size_t row = 0; row < event.rows.size(); ++row) {
      if (event.samples(row) != 0) raw.cgroups.try_emplace(event.key(row).words[column->word]);
    }
  }
}

void Collector::add_accounting(size_t event, const profile::Accounting& more) {
  window_.accountings[event].add(more);
  totals_.accountings[event].add(more);
}

void Collector::settle_accounts(bool is_last) {
  for (size_t index = 0; index < events_.size(); ++index) {
    Event& event = events_[index];
    profile::Accounting accounting = event.ledger.close_window(observed_ns_, is_last);
    accounting.details["ring_records"] = std::exchange(event.records, 0);
    accounting.details["ring_bytes"] = std::exchange(event.ring_bytes, 0);
    accounting.details["unwound_in_userspace"] = std::exchange(event.unfinished, 0);
    add_accounting(index, accounting);
  }
}

void Collector::describe(profile::RawProfile& raw, Span& span, uint64_t end_ns) const {
  for (size_t event = 0; event < events_.size(); ++event)
    raw.events[event].accounting = std::exchange(span.accountings[event], {});
  end_ns = std::max(end_ns, span.start_ns);
  raw.slice = {std::exchange(span.start_ns, end_ns), end_ns};
  list_cgroups(raw);
}

profile::Parts<profile::RawProfile> Collector::close_window(std::optional<uint64_t> stop_ns,
                                                            profile::WantedParts wanted) {
  settle_accounts(stop_ns.has_value());
  const uint64_t end_ns = stop_ns.value_or(observed_ns_);
  profile::Parts<profile::RawProfile> parts;
  if (wanted.totals) describe(parts.totals.emplace(rows_.take_totals()), totals_, end_ns);
  if (wanted.whole) {
    describe(parts.whole.emplace(restart_rows()), window_, end_ns);
    parts.whole->slice_ns = rows_.clock().slice_ns();
    has_pile_ = false;
  }
  return parts;
}

}  // namespace bpfsamp::collect
