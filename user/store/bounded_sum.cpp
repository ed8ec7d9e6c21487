#include "store/bounded_sum.h"

#include <algorithm>
#include <utility>

#include "profile/labels.h"
#include "store/shorten.h"

namespace bpfsamp::store {
namespace {

constexpr size_t kMostKeySets = 20'000;  // Beyond it, the lightest rows lose their keys.
constexpr size_t kMostNotes = 32;

profile::Profile added_up(profile::Profile profile, size_t max_keys = SIZE_MAX) {
  profile::Builder builder(max_keys);
  builder.merge(std::exchange(profile, {}));
  return std::move(builder).finish();
}

// Leaves rows that are equal, for a Builder to add up. Gives whether there are any.
bool reduce(profile::Profile& sum, size_t rows) {
  const bool has_too_many_keys =
      rows != SIZE_MAX && std::ranges::any_of(sum.events, [](const profile::EventProfile& event) {
        return event.rows.size() > kMostKeySets && group_by_plain_keys(event).size() > kMostKeySets;
      });
  const bool is_shortened = shorten_stacks(sum, rows);
  if (has_too_many_keys) sum = added_up(std::move(sum), rows + kMostKeySets);
  return is_shortened;
}

}  // namespace

BoundedSum::BoundedSum(size_t rows, uint64_t slice_ns) : rows_(rows) {
  builder_.merge({.slice_ns = slice_ns});
}

void BoundedSum::add(const profile::Profile& profile) {
  // Shortening seldom makes it cost a constant for each row.
  constexpr size_t kFewestAdded = 10'000;
  if (added_rows_ > std::max(rows_, kFewestAdded)) {
    profile::Profile sum = std::exchange(builder_, profile::Builder()).finish();
    reduce(sum, rows_);
    builder_.merge(sum);
    added_rows_ = 0;
  }
  builder_.merge(profile);
  for (const profile::EventProfile& event : profile.events) added_rows_ += event.rows.size();
}

profile::Profile BoundedSum::finish(size_t rows) && {
  profile::Profile sum = std::move(builder_).finish();
  if (reduce(sum, std::min(rows, rows_))) sum = added_up(std::move(sum));
  for (profile::EventProfile& event : sum.events)
    event.notes.resize(std::min(event.notes.size(), kMostNotes));
  return sum;
}

}  // namespace bpfsamp::store
