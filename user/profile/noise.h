#pragma once

#include <array>
#include <vector>

// Whether a difference between two sets of runs is more than chance.
namespace bpfsamp::profile {

// What something weighed in one run.
struct Observation {
  double value = 0;
  double variance = 0;  // That sampling causes.
};
using Observations = std::array<std::vector<Observation>, 2>;  // Of the base's runs and the new.

struct Change {
  double before = 0;  // The means.
  double after = 0;
  double noise = 0;  // The largest difference that means nothing.

  [[nodiscard]] double difference() const { return after - before; }
  // Each side as a fraction of the whole's.
  [[nodiscard]] Change share_of(const Change& whole) const {
    return {whole.before == 0 ? 0 : before / whole.before,
            whole.after == 0 ? 0 : after / whole.after};
  }
  [[nodiscard]] bool is_significant() const {
    return difference() > noise || -difference() > noise;
  }
};

[[nodiscard]] Change judge_whole(const Observations& whole);
// The parts of a whole share one chance of a false alarm, in proportion to their weights.
[[nodiscard]] Change judge_part(const Observations& part, const Observations& whole);

}  // namespace bpfsamp::profile
