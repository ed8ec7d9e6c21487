#pragma once

#include <bit>
#include <string>
#include <vector>

#include "base/text.h"
#include "profile/builder.h"
#include "profile/labels.h"

// Profiles with known content, for the tests of whatever takes one.
namespace bpfsamp::test {

// Eight buckets to a power of two, as the sampler makes them.
inline void add_value(profile::Histogram& hist, uint64_t value, uint64_t count = 1) {
  const int shift = std::max(0, static_cast<int>(std::bit_width(value)) - 4);
  const long double exact = value;
  hist.add({static_cast<int32_t>(shift * 8 + (value >> shift)), count, exact, exact},
           exact * count);
}

struct KnownRow {
  std::vector<std::string> keys;  // Without a place for the stack, which must be the last key.
  std::string stack;              // "main;work;read_[k]"
  uint64_t samples = 1;
  std::vector<uint64_t> values;
  std::vector<uint64_t> slices;  // Its samples in each 100 ms. They replace `samples`.
  uint32_t tid = 0;
};

inline constexpr uint64_t kKnownStartNs = 1'700'000'000'000'000'000;  // 2023-11-14 22:13:20 UTC
inline constexpr uint64_t kKnownSliceNs = 100'000'000;

// Each sample stands for ten events.
inline profile::Profile known_profile(const std::vector<std::string>& keys,
                                      const std::vector<KnownRow>& rows,
                                      const std::string& event_name = "cycles") {
  profile::Builder builder;
  profile::EventProfile event{.name = event_name, .period = 10, .keys = keys};
  size_t slices = 0;
  for (const KnownRow& known : rows) {
    profile::Row row{.samples = known.slices.empty() ? known.samples : 0, .tid = known.tid};
    for (size_t i = 0; i < known.slices.size(); ++i) {
      const uint64_t samples = known.slices[i];
      if (samples > 0)
        row.slices.push_back({kKnownStartNs + (i * kKnownSliceNs), samples, 10 * samples});
      row.samples += samples;
    }
    row.total = 10 * row.samples;
    slices = std::max(slices, known.slices.size());
    for (const std::string& key : known.keys) row.key.push_back(builder.intern(key));
    for (std::string_view name : split(known.stack, ';')) {
      const bool kernel = name.ends_with(profile::kKernelSuffix);
      if (kernel) name.remove_suffix(profile::kKernelSuffix.size());
      row.stack.push_back(
          builder.intern({.function = builder.intern(name),
                          .module = builder.intern(kernel ? "[kernel]" : "/bin/app"),
                          .kernel = kernel}));
    }
    for (const uint64_t value : known.values) add_value(row.hist, value);
    if (!known.values.empty()) event.hist = "latency";
    event.samples.counted = event.samples.seen += row.samples;
    event.rows.push_back(std::move(row));
  }
  builder.add_event(std::move(event));
  profile::Profile profile = std::move(builder).finish();
  if (slices > 0) {
    profile.start_unix_ns = kKnownStartNs;
    profile.duration_ns = slices * kKnownSliceNs;
    profile.slice_ns = kKnownSliceNs;
  }
  return profile;
}

// Makes its event one of waits, whose rows have those totals in their one slice.
inline void make_waits(profile::Profile& profile, const std::vector<uint64_t>& nanoseconds) {
  profile::EventProfile& event = profile.events.at(0);
  event.unit = profile::kNanoseconds;
  event.weight = "time";
  event.period = 0;
  for (size_t i = 0; profile::Row & row : event.rows) {
    row.total = nanoseconds.at(i++);
    for (profile::Slice& slice : row.slices) slice.total = row.total;
  }
}

// Makes the frames of that name a script's, in that file.
inline void make_script(profile::Profile& profile, const std::string& function,
                        const std::string& source) {
  profile.strings.insert(profile.strings.end(), {"python", source});
  for (profile::Frame& frame : profile.frames) {
    if (profile.strings[frame.function] != function) continue;
    frame.runtime = profile.strings.size() - 2;
    frame.source = source.empty() ? 0 : profile.strings.size() - 1;
  }
}

inline profile::Profile merged(const std::vector<profile::Profile>& profiles,
                               size_t max_keys = SIZE_MAX) {
  profile::Builder builder(max_keys);
  for (const profile::Profile& profile : profiles) builder.merge(profile);
  return std::move(builder).finish();
}

// "KEY;FRAME;FRAME SAMPLES" for each row of the first event.
inline std::vector<std::string> row_texts(const profile::Profile& profile) {
  std::vector<std::string> texts;
  const profile::EventProfile& event = profile.events.at(0);
  for (const profile::Row& row : event.rows) {
    std::string text;
    for (const size_t column : event.plain_keys()) text += profile.strings[row.key[column]] + ';';
    for (const profile::FrameId id : row.stack)
      text += frame_label(profile, profile.frames[id]) + ';';
    if (!text.empty()) text.pop_back();
    texts.push_back(text + ' ' + std::to_string(row.samples));
  }
  return texts;
}

}  // namespace bpfsamp::test
