#include "symbols/symbolize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "base/arch.h"
#include "profile/builder.h"
#include "symbols/access_names.h"
#include "symbols/frame_names.h"
#include "symbols/row_details.h"
#include "symbols/symoff_names.h"

namespace bpfsamp::symbols {
namespace {

using profile::RawEvent;
using profile::RawFrameId;
using profile::RawKey;
using profile::StringId;
using ColumnKind = query::Column::Kind;
using Need = FrameNames::Need;

constexpr std::array<const char*, WALK_END_COUNT> kWalkEndNames = {
    "complete", "too_deep", "unreadable_stack", "stack_copy_exhausted", "unmapped_code",
    "no_rule",  "skid",     "no_script_frames"};

std::span<const __u64> query_key(const RawKey& key) {
  return {reinterpret_cast<const __u64*>(key.words.data()), key.words.size()};
}

// So that no debug information is read where the query has no use for it.
std::vector<Need> needs_of(const profile::RawProfile& raw, const query::Plan& plan) {
  std::vector<Need> needs(raw.frames.size());
  for (const RawEvent& event : raw.events) {
    for (size_t row = 0; row < event.rows.size(); ++row) {
      if (event.samples(row) == 0) continue;
      const RawKey key = event.key(row);
      for (const RawFrameId id : key.stack) needs[id] = Need::kLines;
      needs[key.precise_leaf] = Need::kLines;
      for (const query::Column& column : plan.columns) {
        if (!column.holds_code_address() || query::Column::describes_access(column.kind) ||
            column.kind == ColumnKind::kSymoff)
          continue;
        Need& need = needs[key.words[column.word]];
        need = std::max(need, column.kind == ColumnKind::kDso   ? Need::kModule
                              : column.kind == ColumnKind::kSym ? Need::kFunction
                                                                : Need::kLines);
      }
    }
  }
  return needs;
}

std::vector<std::string> name_places(std::span<const profile::DataPlace> places,
                                     const NameSources& sources) {
  std::vector<std::string> names;
  std::map<uint32_t, std::vector<size_t>> by_image;
  for (const profile::DataPlace& place : places) {
    if (place.image) by_image[place.image->id].push_back(names.size());
    const std::string name = place.is_kernel ? sources.kernel.variable(place.offset) : place.region;
    names.emplace_back(!name.empty() ? name : place.is_kernel ? "[kernel]" : kUnknown);
  }
  for (const auto& [id, indexes] : by_image) {
    std::vector<uint64_t> offsets;
    for (const size_t index : indexes) offsets.push_back(places[index].offset);
    const Names variables =
        sources.files.names(places[indexes[0]].image, Question::kVariable, offsets);
    for (size_t i = 0; i < indexes.size(); ++i) {
      if (!variables.first_name(i).empty()) names[indexes[i]] = variables.first_name(i);
    }
  }
  return names;
}

class RowNamer {
 public:
  RowNamer(const profile::RawProfile& raw, const query::Plan& plan, const NameSources& sources,
           profile::Builder& builder)
      : raw_(raw),
        plan_(plan),
        builder_(builder),
        frames_(raw, needs_of(raw, plan), sources, builder),
        accesses_(raw, plan, sources.files, builder),
        symoffs_(name_symoffs(raw, plan, sources, builder)),
        places_(name_places(raw.places, sources)) {}

  // Without its values.
  profile::Row row(const RawKey& key) {
    profile::Row row;
    row.key.reserve(plan_.columns.size());
    for (size_t column = 0; column < plan_.columns.size(); ++column) {
      const bool is_stack = plan_.columns[column].kind == ColumnKind::kStack;
      row.key.push_back(is_stack ? 0 : column_value(column, key));
      if (is_stack) row.stack = stack(key);
    }
    return row;
  }

  [[nodiscard]] walk_end end_of(const RawKey& key) const {
    return key.precise_leaf == 0 || callers_of_leaf(key) ? key.end : WALK_SKID;
  }

 private:
  StringId or_none(std::string_view text) {
    return builder_.intern(text.empty() ? profile::kNone : text);
  }

  StringId source_line(const FrameNames::Named& named) {
    if (named.source == 0) return or_none({});
    return or_none(fmt::format("{}:{}", builder_.text(named.source), named.line));
  }

  StringId column_value(size_t index, const RawKey& key) {
    const query::Column& column = plan_.columns[index];
    if (plan_.is_missing(index, query_key(key))) return or_none({});
    const uint64_t word = key.words[column.word];
    if (query::Column::describes_access(column.kind)) return accesses_.value(column.kind, word);
    switch (column.kind) {
      case ColumnKind::kCgroup:
        return or_none(cgroup_name(raw_.cgroups.at(word), column.name));
      case ColumnKind::kSym:
        return frames_[word].function;
      case ColumnKind::kSymoff:
        return symoffs_[word];
      case ColumnKind::kDso:
        return frames_[word].module;
      case ColumnKind::kSrcline:
        return source_line(frames_[word]);
      case ColumnKind::kDataSym:
        return or_none(places_[word]);
      default:
        return builder_.intern(plan_.format(index, query_key(key)));
    }
  }

  // The interrupt comes a little after a precise sample. Its stack has the sample's callers for as
  // long as the sampled function has not returned.
  [[nodiscard]] std::optional<std::span<const RawFrameId>> callers_of_leaf(
      const RawKey& key) const {
    constexpr size_t kMostCallsInSkid = 6;
    for (size_t i = 0; i < std::min(kMostCallsInSkid + 1, key.stack.size()); ++i) {
      if (frames_[key.stack[i]].function == frames_[key.precise_leaf].function)
        return key.stack.subspan(i + 1);
    }
    return std::nullopt;
  }

  // POWER's kernel gives the link register as the second frame. That names the caller only until
  // the function has saved it; then it repeats the third frame, or points into the function itself.
  void drop_stale_link() {
    const size_t size = stack_.size();
    if (size < 2 || raw_.frames[stack_[size - 2]].kind != profile::RawFrame::Kind::kKernel) return;
    const RawFrameId link = stack_[size - 2];
    const StringId function = frames_[link].function;
    if ((size > 2 && link == stack_[size - 3]) || function == frames_[stack_.back()].function) {
      stack_.erase(stack_.end() - 2);
    }
  }

  std::vector<profile::FrameId> stack(const RawKey& key) {
    const auto callers = key.precise_leaf != 0 ? callers_of_leaf(key) : std::nullopt;
    const std::span<const RawFrameId> outer = callers.value_or(key.stack);
    stack_.assign(outer.rbegin(), outer.rend());
    if (callers) stack_.push_back(key.precise_leaf);
    if (kHostArch == Arch::kPowerPc) drop_stale_link();
    std::vector<profile::FrameId> frames;
    frames.reserve(stack_.size() + 1);
    const auto add_mark = [&](std::string_view mark) {
      frames.push_back(builder_.intern(profile::Frame{builder_.intern(mark)}));
    };
    const auto add_frames = [&](RawFrameId id) {
      for (const profile::FrameId frame : frames_.frames(id)) frames.push_back(frame);
    };
    if (end_of(key) != WALK_COMPLETE) add_mark(profile::kTruncated);
    if (stack_.empty() && key.precise_leaf == 0) stack_.push_back(0);
    std::ranges::for_each(stack_, add_frames);
    if (key.precise_leaf != 0 && !callers) {
      // The interrupt's outer frames are still the sample's, though nothing tells how many.
      add_mark(profile::kSkid);
      add_frames(key.precise_leaf);
    }
    return frames;
  }

  const profile::RawProfile& raw_;
  const query::Plan& plan_;
  profile::Builder& builder_;
  const FrameNames frames_;
  const AccessNames accesses_;
  const std::vector<StringId> symoffs_;
  const std::vector<std::string> places_;
  std::vector<RawFrameId> stack_;  // Root first.
};

void add_hist(profile::Row& row, const query::Plan& plan, const RawKey& key,
              const profile::HistSums& sums) {
  const std::optional<int32_t> bucket = plan.bucket(query_key(key));
  if (!bucket) return;
  const long double min = plan.hist_number(sums.min);
  const long double max = plan.hist_number(sums.max);
  // The floats of one bucket have one exponent, so they too rise evenly with their bits.
  const unsigned __int128 excess =
      sums.sum - (static_cast<unsigned __int128>(sums.min) * row.samples);
  long double sum = min * row.samples;
  if (plan.hist->type != query::NumberType::kFloat) {
    const auto bias = static_cast<__int128>(plan.hist_number(0));
    sum = static_cast<long double>(static_cast<__int128>(sums.sum) + bias * row.samples);
  } else if (sums.max != sums.min) {
    sum += static_cast<long double>(excess) *
           ((max - min) / static_cast<long double>(sums.max - sums.min));
  }
  row.hist.add({*bucket, row.samples, min, max}, sum);
}

// Makes up for the time in which a multiplexed counter did not run.
uint64_t scaled(uint64_t weight, const profile::Accounting& time) {
  if (time.running_ns == 0 || time.running_ns >= time.enabled_ns) return weight;
  return std::llround(static_cast<double>(weight) * static_cast<double>(time.enabled_ns) /
                      static_cast<double>(time.running_ns));
}

}  // namespace

const std::string& cgroup_name(const containers::Names& names, query::Name which) {
  switch (which) {
    case query::Name::kContainer:
      return names.container;
    case query::Name::kImage:
      return names.image;
    case query::Name::kPod:
      return names.pod;
    case query::Name::kNamespace:
      return names.pod_namespace;
    case query::Name::kUnit:
      return names.unit;
    case query::Name::kWorkload:
      return names.workload;
    default:
      return names.cgroup;
  }
}

profile::Profile symbolize(const profile::RawProfile& raw, const query::Plan& plan,
                           std::vector<profile::EventProfile> events, const NameSources& sources,
                           size_t max_keys) {
  profile::Builder builder(max_keys);
  RowNamer namer(raw, plan, sources, builder);
  for (size_t index = 0; index < events.size(); ++index) {
    const RawEvent& event = raw.events[index];
    profile::Accounting& accounting = events[index].samples = event.accounting;
    for (size_t row = 0; row < event.rows.size(); ++row) {
      const walk_end end = event.samples(row) == 0 ? WALK_COMPLETE : namer.end_of(event.key(row));
      if (end != WALK_COMPLETE) accounting.truncated[kWalkEndNames[end]] += event.samples(row);
    }
    const size_t added = builder.add_event(std::move(events[index]));
    for (size_t row = 0; row < event.rows.size(); ++row) {
      if (event.samples(row) == 0) continue;
      const RawKey key = event.key(row);
      profile::Row named = key.is_other ? builder.other_row(added) : namer.row(key);
      named.samples = event.samples(row);
      named.total = scaled(event.values[RawEvent::kWeight][row], event.accounting);
      if (plan.hist) add_hist(named, plan, key, event.hists[row]);
      add_details(named, raw, event, row, builder);
      builder.add_row(added, std::move(named));
    }
  }
  return std::move(builder).finish();
}

}  // namespace bpfsamp::symbols
