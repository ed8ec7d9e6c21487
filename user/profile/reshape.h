#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

// Narrower views of a profile. Move the profile in where it is no longer needed.
namespace bpfsamp::profile {

// One row's key values, by the names of the keys.
struct KeyValues {
  const Profile& profile;
  const EventProfile& event;
  const Row& row;

  // "[none]" if the event has no such key.
  [[nodiscard]] std::string_view operator[](std::string_view key) const;
};

// Renames rows to "[other]". It is for a Builder to add them up.
class OtherRows {
 public:
  explicit OtherRows(Profile& profile);
  void take(const EventProfile& event, Row& row) const;

 private:
  StringId name_;
  FrameId frame_;
};

// Reasons are known per event, not per row, so a part of the rows only has a number.
[[nodiscard]] Reasons count_cut_stacks(const Profile& profile, const EventProfile& event);

// The texts of a row's keys, without the stack.
[[nodiscard]] std::vector<std::string> plain_key_of(const Profile& profile,
                                                    const EventProfile& event, const Row& row);

// Gives one event other keys. It is for a Builder to add up the rows that become equal.
void choose_keys(Profile& profile, EventProfile& event, const std::vector<std::string>& keys);
// Groups by `keys`, in that order, and adds up the rows that become equal.
[[nodiscard]] Profile keep_keys(Profile profile, const std::vector<std::string>& keys);
// The samples of the other rows count as filtered.
[[nodiscard]] Profile keep_rows(Profile profile,
                                const std::function<bool(const KeyValues&)>& wanted);
// `narrow` may take samples from a row, which then count as filtered. A row without any goes.
[[nodiscard]] Profile narrow_rows(Profile profile,
                                  const std::function<void(const EventProfile&, Row&)>& narrow);
// Keeps the slices that start from `from_ns` and before `to_ns`. It must have a time axis.
[[nodiscard]] Profile keep_time(Profile profile, uint64_t from_ns, uint64_t to_ns);
// Leaves `count` rows as lists show them, and adds the rest up in "[other]".
[[nodiscard]] Profile keep_heaviest(Profile profile, size_t count);
// Without events if none has that name.
[[nodiscard]] Profile keep_event(Profile profile, std::string_view name);

}  // namespace bpfsamp::profile
