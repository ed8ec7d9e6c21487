#include "profile/labels.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "profile/hash_index.h"

namespace bpfsamp::profile {
namespace {

// `describe(row, ids)` sets `ids` to what the rows of a group have in common.
template <typename Describe>
std::vector<RowGroup> group_rows(const EventProfile& event, const Describe& describe) {
  std::vector<RowGroup> groups;
  HashIndex index;
  std::vector<uint32_t> ids;
  std::vector<uint32_t> known_ids;
  for (const Row& row : event.rows) {
    describe(row, ids);
    const uint32_t position = index.find_or_add(hash_ids(ids), groups.size(), [&](uint32_t known) {
      describe(groups[known].first(), known_ids);
      return known_ids == ids;
    });
    RowGroup& group = position == groups.size() ? groups.emplace_back() : groups[position];
    group.rows.push_back(&row);
    group.samples += row.samples;
    group.total += row.total;
  }
  const auto heavier = [](const RowGroup& a, const RowGroup& b) {
    return std::tie(a.total, a.samples) > std::tie(b.total, b.samples);
  };
  if (!std::ranges::is_sorted(groups, heavier)) std::ranges::stable_sort(groups, heavier);
  return groups;
}

}  // namespace

std::string frame_label(const Profile& profile, const Frame& frame) {
  std::string label = profile.strings[frame.function];
  if (frame.kernel) label += kKernelSuffix;
  return label;
}

std::vector<bool> frames_matching(const Profile& profile, const std::vector<std::string>& globs) {
  const auto is_listed = [&globs](const std::string& name) {
    return std::ranges::any_of(globs, [&name](const std::string& typed) {
      std::string_view glob = trim(typed);
      if (glob.ends_with(kInlinedSuffix)) glob.remove_suffix(kInlinedSuffix.size());
      return glob == name || glob_matches(glob, name);
    });
  };
  std::vector<bool> matches;
  for (const Frame* last = nullptr; const Frame& frame : profile.frames) {
    const bool repeats =
        last != nullptr && last->function == frame.function && last->kernel == frame.kernel;
    matches.push_back(repeats ? bool(matches.back())
                              : is_listed(profile.strings[frame.function]) ||
                                    (frame.kernel && is_listed(frame_label(profile, frame))));
    last = &frame;
  }
  return matches;
}

bool has_frame(const Row& row, const std::vector<bool>& marked) {
  return std::ranges::any_of(row.stack, [&marked](FrameId id) { return marked[id]; });
}

size_t sampled_function(const Profile& profile, const Row& row) {
  size_t index = std::max<size_t>(row.stack.size(), 1) - 1;
  while (index > 0 && profile.frames[row.stack[index]].inlined) --index;
  return index;
}

std::string_view module_name(const Profile& profile, StringId module) {
  const std::string_view path = profile.strings[module];
  return path.substr(path.rfind('/') + 1);
}

Labels::Labels(const Profile& profile) {
  HashIndex index;
  for (const Frame& frame : profile.frames) {
    std::string label = frame_label(profile, frame);
    const uint32_t id = index.find_or_add(std::hash<std::string>()(label), texts.size(),
                                          [&](uint32_t known) { return texts[known] == label; });
    if (id == texts.size()) texts.push_back(std::move(label));
    of_frame.push_back(id);
  }
}

Histogram RowGroup::hist() const {
  Histogram sum;
  for (const Row* row : rows) sum.merge(row->hist);
  return sum;
}

std::vector<RowGroup> group_by_labels(const EventProfile& event, const Labels& labels) {
  return group_rows(event, [&](const Row& row, std::vector<uint32_t>& ids) {
    ids = row.key;
    for (const FrameId frame : row.stack) ids.push_back(labels.of_frame[frame]);
  });
}

std::vector<RowGroup> group_by_plain_keys(const EventProfile& event) {
  return group_rows(event, [](const Row& row, std::vector<uint32_t>& ids) { ids = row.key; });
}

}  // namespace bpfsamp::profile
