#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "profile/labels.h"
#include "profile/noise.h"
#include "profile/profile.h"

namespace bpfsamp::profile {

// What the figures of a comparison are for each of.
enum class Per { kRun, kSecond };

struct FunctionChange {
  // Of Comparison::both. Two builds rarely have one path, so modules do not count.
  uint32_t label = 0;
  Change self;
  Change total;
};

struct KeyChange {
  std::vector<StringId> key;  // As Row::key.
  Change total;
};

// The lists have the significant changes first, and among those and the others the largest.
struct EventChanges {
  Change total;
  std::vector<FunctionChange> functions;  // By their self weight.
  std::vector<KeyChange> keys;            // Empty if the stack is the only key.

  // Whether the total grew by more than that, and it or the parts that grew are beyond noise.
  [[nodiscard]] bool grew_above(double percent) const;
};

// Two sets of results with one set of strings and frames, grouped by their common keys.
struct Comparison {
  struct Side {
    Profile description;  // Without events.
    size_t results = 1;
    double units = 1;  // Its runs or its seconds.
  };

  Profile both;               // The sums of each side. Each base event precedes its counterpart.
  std::array<Side, 2> sides;  // The base, then the new.
  Per per = Per::kRun;
  std::vector<EventChanges> changes;  // By pair.
  std::vector<std::string> notes;     // What was left out.
  std::vector<double> units;          // The runs or seconds of each result, the base's first.
  std::vector<std::vector<uint32_t>> result_of_row;  // By event of `both`, then by row.

  [[nodiscard]] size_t pairs() const { return both.events.size() / 2; }
  [[nodiscard]] const EventProfile& before(size_t pair) const { return both.events[2 * pair]; }
  [[nodiscard]] const EventProfile& after(size_t pair) const { return both.events[2 * pair + 1]; }
};

// Tells changes from noise in one pair of events. The comparison must outlive it.
class Judge {
 public:
  Judge(const Comparison& comparison, size_t pair);

  [[nodiscard]] Change total() const;
  [[nodiscard]] std::vector<FunctionChange> functions(const Labels& labels) const;
  [[nodiscard]] std::vector<KeyChange> keys() const;
  // Of some of the pair's rows together.
  [[nodiscard]] Change rows(std::span<const Row* const> rows) const;

 private:
  void for_each_row(const auto& visit) const;
  void observe(size_t side, const Row& row, const auto& visit) const;
  [[nodiscard]] Observations by_side(std::span<const Observation> all) const;
  [[nodiscard]] Change part(std::span<const Observation> all) const;

  const Comparison& comparison_;
  const size_t pair_;
  std::vector<Observation> whole_;     // By result.
  std::vector<double> stack_factors_;  // Likewise: how much noisier resampling made its stacks.
};

[[nodiscard]] std::vector<EventChanges> judge_changes(const Comparison& comparison);

// Each result is a repetition, and neither side is empty. Pairs the events by name. Having no event
// or no key in common is a mistake. Without `per`, it is the run if all are whole runs of a
// command.
[[nodiscard]] Result<Comparison> compare(std::vector<Profile> base, std::vector<Profile> newer,
                                         std::optional<Per> per = std::nullopt);

}  // namespace bpfsamp::profile
