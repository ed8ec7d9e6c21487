#include "store/bounded_sum.h"

#include <utility>

#include "profile/canonical.h"
#include "store/resample.h"

namespace bpfsamp::store {
namespace {

void reduce(profile::Profile& sum, size_t rows) {
  constexpr size_t kMostKeySets = 20'000;
  resample_stacks(sum, rows);
  const bool has_too_many_keys =
      std::ranges::any_of(sum.events, [rows](const profile::EventProfile& event) {
        return event.rows.size() > rows && event.rows.size() - rows > kMostKeySets;
      });
  if (!has_too_many_keys) return;
  profile::Builder heaviest(rows + kMostKeySets);
  heaviest.merge(sum);
  sum = std::move(heaviest).finish_unsorted();
}

}  // namespace

BoundedSum::BoundedSum(RowBudget budget, uint64_t slice_ns) : budget_(budget), slice_ns_(slice_ns) {
  builder_.merge({.slice_ns = slice_ns});
}

void BoundedSum::add(const profile::Profile& profile) {
  // Resampling seldom makes it cost a constant for each row.
  constexpr size_t kFewestAdded = 7'000;
  if (only_) builder_.merge(*std::exchange(only_, std::nullopt));
  if (const size_t rows = budget_.rows_for(samples_); added_rows_ > std::max(rows, kFewestAdded)) {
    profile::Profile sum = std::exchange(builder_, profile::Builder()).finish_unsorted();
    reduce(sum, rows);
    builder_.merge(sum);
    added_rows_ = 0;
  }
  if (std::exchange(is_empty_, false) && profile.slice_ns >= slice_ns_) {
    only_ = profile;
  } else {
    builder_.merge(profile);
  }
  for (const profile::EventProfile& event : profile.events) {
    added_rows_ += event.rows.size();
    samples_ += event.samples.counted;
  }
}

profile::Profile BoundedSum::finish() && {
  constexpr size_t kMostNotes = 32;
  profile::Profile sum = only_ ? std::move(*only_) : std::move(builder_).finish_unsorted();
  reduce(sum, budget_.rows_for(samples_));
  make_canonical(sum);
  for (profile::EventProfile& event : sum.events)
    event.notes.resize(std::min(event.notes.size(), kMostNotes));
  return sum;
}

}  // namespace bpfsamp::store
