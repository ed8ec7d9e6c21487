#include "profile/functions.h"

#include <algorithm>
#include <tuple>

#include <absl/container/flat_hash_map.h>

namespace bpfsamp::profile {
namespace {

class Scales {
 public:
  Scales(const Profile& profile, const Labels& labels, Modules modules) {
    absl::flat_hash_map<std::pair<uint32_t, StringId>, uint32_t> known;
    for (FrameId id = 0; id < profile.frames.size(); ++id) {
      const uint32_t label = labels.of_frame[id];
      const StringId module = modules == Modules::kApart ? profile.frames[id].module : 0;
      const auto [place, is_new] = known.try_emplace({label, module}, weights_.size());
      if (is_new) weights_.push_back({.label = label, .module = module});
      weights_[place->second].is_inlined &= profile.frames[id].inlined;
      function_of_frame_.push_back(place->second);
    }
    last_row_.resize(weights_.size());
  }

  // Only the first call for a row and a function counts.
  void add(FrameId frame, const Row& row, bool is_self) {
    const uint32_t function = function_of_frame_[frame];
    if (std::exchange(last_row_[function], &row) == &row) return;
    FunctionWeight& weight = weights_[function];
    weight.total += row.total;
    weight.total_samples += row.samples;
    if (!is_self) return;
    weight.self += row.total;
    weight.self_samples += row.samples;
    weight.self_hist.merge(row.hist);
  }

  template <typename Weigh>
  std::vector<FunctionWeight> heaviest_first(const Weigh& weigh) && {
    std::erase_if(weights_, [](const FunctionWeight& w) { return w.total_samples == 0; });
    std::ranges::stable_sort(weights_, std::greater(), weigh);
    return std::move(weights_);
  }

 private:
  std::vector<FunctionWeight> weights_;
  std::vector<const Row*> last_row_;
  std::vector<uint32_t> function_of_frame_;
};

}  // namespace

std::vector<FunctionWeight> weigh_functions(const Profile& profile, const EventProfile& event,
                                            const Labels& labels, Modules modules) {
  Scales scales(profile, labels, modules);
  for (const Row& row : event.rows) {
    for (auto frame = row.stack.rbegin(); frame != row.stack.rend(); ++frame) {
      scales.add(*frame, row, frame == row.stack.rbegin());
    }
  }
  return std::move(scales).heaviest_first(
      [](const FunctionWeight& w) { return std::tuple(w.self, w.self_samples, w.total); });
}

std::vector<FunctionWeight> weigh_callers(const Profile& profile, const EventProfile& event,
                                          const Labels& labels, std::span<const uint32_t> chain) {
  Scales scales(profile, labels, Modules::kApart);
  const auto has_label = [&](uint32_t label, FrameId id) { return labels.of_frame[id] == label; };
  for (const Row& row : event.rows) {
    for (size_t depth = 0; depth + chain.size() < row.stack.size(); ++depth) {
      const auto inner = row.stack.rbegin() + static_cast<ptrdiff_t>(depth);
      if (std::equal(chain.begin(), chain.end(), inner, has_label)) {
        scales.add(inner[std::ssize(chain)], row, depth == 0);
      }
    }
  }
  return std::move(scales).heaviest_first(
      [](const FunctionWeight& w) { return std::pair(w.total, w.total_samples); });
}

}  // namespace bpfsamp::profile
