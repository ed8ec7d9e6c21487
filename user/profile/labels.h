#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::profile {

// The function's name, with "_[k]" after it in the kernel.
[[nodiscard]] std::string frame_label(const Profile& profile, const Frame& frame);

// By FrameId, whether a pattern or a name that was pasted from a report matches.
[[nodiscard]] std::vector<bool> frames_matching(const Profile& profile,
                                                const std::vector<std::string>& globs);

[[nodiscard]] bool has_frame(const Row& row, const std::vector<bool>& marked);

// Where the sampled function is in a stack. The frames after it are inlined into it.
[[nodiscard]] size_t sampled_function(const Profile& profile, const Row& row);

// Its path without the directories.
[[nodiscard]] std::string_view module_name(const Profile& profile, StringId module);

// Frames as the formats without source lines see them.
struct Labels {
  explicit Labels(const Profile& profile);

  std::vector<std::string> texts;  // Distinct.
  std::vector<uint32_t> of_frame;  // Into `texts`, by FrameId.
};

// Rows with the same keys and the same labels in their stacks.
struct RowGroup {
  std::vector<const Row*> rows;
  uint64_t samples = 0;
  uint64_t total = 0;

  [[nodiscard]] const Row& first() const { return *rows.front(); }
  [[nodiscard]] Histogram hist() const;
};

// Both give the heaviest first.
[[nodiscard]] std::vector<RowGroup> group_by_labels(const EventProfile& event,
                                                    const Labels& labels);
[[nodiscard]] std::vector<RowGroup> group_by_plain_keys(const EventProfile& event);

}  // namespace bpfsamp::profile
