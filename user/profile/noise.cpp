#include "profile/noise.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace bpfsamp::profile {
namespace {

constexpr double kFalseAlarms = 0.01;  // In one comparison.
// How much one run of a program differs from the next, until repeated runs tell better.
constexpr double kUsualSpread = 0.027;
constexpr double kRunsOfUsualSpread = 2;
// A machine can be this much faster or slower at another time, for all code alike.
constexpr double kMostDrift = 0.15;
constexpr double kDriftVariance = (kMostDrift / 3) * (kMostDrift / 3);

// The number of standard deviations that a normal variable passes, either way, with that chance.
double deviations_for(double chance) {
  const double tail = -2 * std::log(chance);
  return std::sqrt(tail - std::log(tail * std::numbers::pi / 2));
}

Observation mean_of(const std::vector<Observation>& runs) {
  const auto count = static_cast<double>(runs.size());
  Observation mean;
  for (const Observation& run : runs) {
    mean.value += run.value / count;
    mean.variance += run.variance / count / count;
  }
  return mean;
}

Change judge(const Observations& sides, double chance) {
  const Observation before = mean_of(sides[0]);
  const Observation after = mean_of(sides[1]);
  double squares = 0;
  double inverse_counts = 0;
  for (size_t side = 0; side < sides.size(); ++side) {
    for (const Observation& run : sides[side])
      squares += std::pow(run.value - (side == 0 ? before : after).value, 2);
    inverse_counts += 1 / static_cast<double>(sides[side].size());
  }
  const auto freedom = static_cast<double>(sides[0].size() + sides[1].size() - 2);
  const double usual = std::pow(kUsualSpread * std::min(before.value, after.value), 2);
  const double spread = (squares + (kRunsOfUsualSpread * usual)) / (freedom + kRunsOfUsualSpread);
  const double normal = deviations_for(chance);
  // Student's distribution, since a few runs may happen to lie close together.
  const double student =
      freedom == 0 ? normal
                   : normal * (1 + ((normal * normal + 1) / (4 * (freedom + kRunsOfUsualSpread))));
  return {before.value, after.value,
          std::max(normal * std::sqrt(before.variance + after.variance),
                   student * std::sqrt(spread * inverse_counts))};
}

}  // namespace

Change judge_whole(const Observations& whole) { return judge(whole, kFalseAlarms); }

Change judge_part(const Observations& part, const Observations& whole) {
  constexpr double kLeastShare = 1e-6;
  std::array<Observation, 2> own;
  std::array<Observation, 2> rest;
  for (size_t side = 0; side < part.size(); ++side) {
    own[side] = mean_of(part[side]);
    const Observation all = mean_of(whole[side]);
    rest[side] = {all.value - own[side].value, all.variance - own[side].variance};
  }
  const double weight = own[0].value + own[1].value;
  const double share = weight > 0 ? weight / (weight + rest[0].value + rest[1].value) : 0;
  const double chance = kFalseAlarms * std::clamp(share, kLeastShare, 1.0);
  Change change = judge(part, chance);

  // As far as all else moved the same way, it was the machine. The fewer samples the rest has, the
  // less its move says of that.
  if (rest[0].value <= 0) return change;
  const double direction = change.difference() > 0 ? 1 : -1;
  const double rest_moved = direction * (rest[1].value - rest[0].value) / rest[0].value;
  const double rest_variance =
      std::max(rest[0].variance + rest[1].variance, 0.0) / std::pow(rest[0].value, 2);
  if (rest_moved > std::sqrt(rest_variance)) {
    const double trust = kDriftVariance / (kDriftVariance + rest_variance);
    const double drift = std::min(trust * rest_moved, kMostDrift) * change.before;
    const double sampling = deviations_for(chance) * std::sqrt(own[0].variance + own[1].variance);
    change.noise = std::max(change.noise, drift + sampling);
  }
  return change;
}

}  // namespace bpfsamp::profile
