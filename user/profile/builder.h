#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "profile/profile.h"

namespace bpfsamp::profile {

// Adds up rows with equal keys. Past `max_keys` rows in an event, the lightest ones move to a row
// whose keys and stack are all "[other]", and memory stays in proportion to `max_keys`.
class Builder {
 public:
  explicit Builder(size_t max_keys = SIZE_MAX);
  Builder(Builder&& other) noexcept;
  Builder& operator=(Builder&& other) noexcept;
  ~Builder();

  // IDs stay valid until the next merge() or finish().
  StringId intern(std::string_view text);  // Repairs invalid UTF-8.
  FrameId intern(const Frame& frame);
  // The same frame, as the innermost of samples that were taken at one instruction.
  FrameId sampled_at(FrameId frame, uint64_t offset);
  [[nodiscard]] const Frame& frame(FrameId id) const;
  [[nodiscard]] std::string_view text(StringId id) const;
  // Takes over an event's description and accounting, and returns its index.
  size_t add_event(EventProfile event);
  void add_row(size_t event, Row row);
  // The key of the "[other]" row, without any samples.
  [[nodiscard]] Row other_row(size_t event);

  // Adds a whole profile. Events are matched by name, and the time spans and axes are joined.
  void merge(const Profile& profile);

  // Rows come heaviest first, in an order that depends only on their content.
  [[nodiscard]] Profile snapshot() const;
  [[nodiscard]] Profile finish() &&;
  // Cheaper: in no order, and perhaps with unused names.
  [[nodiscard]] Profile finish_unsorted() &&;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bpfsamp::profile
