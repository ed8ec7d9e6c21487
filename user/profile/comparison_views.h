#pragma once

#include <string>
#include <vector>

#include "profile/comparison.h"

// A comparison as the formats for programs take it. All keep its strings and frames in place.
namespace bpfsamp::profile {

// Only the stacks with a marked frame, judged anew.
[[nodiscard]] Comparison keep_stacks_with(Comparison comparison, const std::vector<bool>& marked);
// Leaves the `count` rows that changed most, and puts the rest in "[other]". The verdicts stay.
[[nodiscard]] Comparison keep_largest_changes(Comparison comparison, size_t count, bool in_shares);

// What a side's totals are divided by: its runs or seconds. In shares, the base's then add up to
// as much as the new side's.
[[nodiscard]] double divisor_of(const Comparison& comparison, size_t pair, size_t side,
                                bool in_shares);
// Comparison::both with its rows divided. They are rounded so that their sum stays.
[[nodiscard]] Profile divided_sides(const Comparison& comparison, bool in_shares);
// The sum of one side's results.
[[nodiscard]] Profile side_of(const Comparison& comparison, size_t side);

struct NamedChange {
  std::string name;
  Change change;
};
// The first `most` functions by the change of their self weight; without stacks, the rows.
[[nodiscard]] std::vector<NamedChange> named_changes(const Comparison& comparison, size_t pair,
                                                     size_t most);

}  // namespace bpfsamp::profile
