#include "store/resample.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <span>

#include "profile/labels.h"
#include "profile/resampling.h"
#include "profile/time_axis.h"

namespace bpfsamp::store {
namespace {

struct WeighedRow {
  profile::Row* row;
  double weight;
};

// By set of keys. Each set weighs the root of its total, so that a large container leaves rows to
// the small ones.
std::vector<std::vector<WeighedRow>> weigh_rows(profile::EventProfile& event) {
  std::vector<std::vector<WeighedRow>> sets;
  for (const profile::RowGroup& group : group_by_plain_keys(event)) {
    const double scale = std::sqrt(static_cast<double>(group.total) + 1);
    std::vector<WeighedRow>& set = sets.emplace_back();
    for (const profile::Row* row : group.rows)
      set.push_back(
          {&event.rows[row - event.rows.data()], (static_cast<double>(row->total) + 1) / scale});
  }
  return sets;
}

// The threshold that leaves `rows`: the heavier rows, and one for each such weight of the others.
double weight_of_a_row(const std::vector<std::vector<WeighedRow>>& sets, size_t rows) {
  std::vector<double> weights;
  for (const std::vector<WeighedRow>& set : sets) {
    for (const WeighedRow& each : set) weights.push_back(each.weight);
  }
  std::ranges::sort(weights);
  double light = 0;
  for (size_t i = 0; i + 1 < weights.size(); ++i) {
    light += weights[i];
    const size_t heavy = weights.size() - i - 1;
    if (heavy < rows && weights[i + 1] * static_cast<double>(rows - heavy) >= light)
      return light / static_cast<double>(rows - heavy);
  }
  return (light + weights.back()) / static_cast<double>(rows);
}

class Resampler {
 public:
  Resampler(const profile::Profile& profile, profile::EventProfile& event)
      : profile_(profile),
        event_(event),
        is_gone_(event.rows.size()),
        random_(profile.start_unix_ns + event.samples.counted) {
    for (const profile::Frame& frame : profile.frames) functions_.push_back(frame.function);
  }

  void resample(size_t rows) {
    std::vector<std::vector<WeighedRow>> sets = weigh_rows(event_);
    const double threshold = weight_of_a_row(sets, rows);
    for (std::vector<WeighedRow>& set : sets) {
      std::erase_if(set, [&](const WeighedRow& each) { return each.weight >= threshold; });
      join_neighbours(set, threshold);
    }
    size_t kept = 0;
    for (size_t i = 0; i < event_.rows.size(); ++i) {
      if (!is_gone_[i]) std::swap(event_.rows[kept++], event_.rows[i]);
    }
    event_.rows.resize(kept);
    profile::note_resampling(event_.samples, joined_samples_, joined_pairs_);
  }

 private:
  // In this order a path of calls is one run of rows, so its total errs only at the two ends.
  void join_neighbours(std::span<WeighedRow> light, double threshold) {
    std::ranges::sort(light, [this](const WeighedRow& a, const WeighedRow& b) {
      const auto function = [this](profile::FrameId frame) { return functions_[frame]; };
      return std::ranges::lexicographical_compare(a.row->stack, b.row->stack, {}, function,
                                                  function);
    });
    double due = threshold;
    size_t first = 0;
    for (size_t end = 1; end <= light.size(); ++end) {
      due -= light[end - 1].weight;
      if (due > 0 && end < light.size()) continue;
      join(light.subspan(first, end - first));
      first = end;
      due += threshold;
    }
  }

  void join(std::span<const WeighedRow> rows) {
    profile::Row& sum = *rows[0].row;
    double weight = rows[0].weight;
    for (const auto& [row, own_weight] : rows.subspan(1)) {
      if (std::uniform_real_distribution(0.0, weight += own_weight)(random_) < own_weight)
        sum.stack.swap(row->stack);
      if (row->tid != sum.tid) sum.pid = sum.tid = 0;
      joined_pairs_ += 2 * static_cast<double>(sum.samples) * static_cast<double>(row->samples);
      sum.samples += row->samples;
      sum.total += row->total;
      sum.hist.merge(row->hist);
      sum.slices.insert(sum.slices.end(), row->slices.begin(), row->slices.end());
      *row = {};
      is_gone_[row - event_.rows.data()] = true;
    }
    joined_samples_ += sum.samples;
    if (sum.slices.size() > 1) join_slices(sum.slices, profile_.slice_ns);
    sum.slices.shrink_to_fit();
  }

  const profile::Profile& profile_;
  profile::EventProfile& event_;
  std::vector<profile::StringId> functions_;  // By frame.
  std::vector<bool> is_gone_;                 // By row.
  uint64_t joined_samples_ = 0;
  double joined_pairs_ = 0;
  std::mt19937_64 random_;
};

}  // namespace

void resample_stacks(profile::Profile& profile, size_t rows) {
  constexpr char kNote[] =
      "light stacks were resampled to save room: totals by key and time are exact, and those of "
      "light functions are estimates";
  for (profile::EventProfile& event : profile.events) {
    if (!event.has_stack() || event.rows.size() <= rows) continue;
    Resampler(profile, event).resample(rows);
    if (std::ranges::count(event.notes, kNote) == 0) event.notes.insert(event.notes.begin(), kNote);
  }
}

}  // namespace bpfsamp::store
