#include "symbols/symoff_names.h"

#include <algorithm>
#include <map>
#include <set>

namespace bpfsamp::symbols {

std::vector<profile::StringId> name_symoffs(const profile::RawProfile& raw, const query::Plan& plan,
                                            const NameSources& sources, profile::Builder& builder) {
  using Kind = profile::RawFrame::Kind;
  const auto column =
      std::ranges::find(plan.columns, query::Column::Kind::kSymoff, &query::Column::kind);
  if (column == plan.columns.end()) return {};
  std::set<profile::RawFrameId> wanted;
  for (const profile::RawEvent& event : raw.events) {
    for (size_t row = 0; row < event.rows.size(); ++row) {
      if (event.samples(row) != 0) wanted.insert(event.key(row).words[column->word]);
    }
  }
  std::vector<profile::StringId> names(raw.frames.size(), builder.intern(kUnknown));
  std::map<uint32_t, std::vector<profile::RawFrameId>> by_file;
  for (const profile::RawFrameId id : wanted) {
    const profile::RawFrame& frame = raw.frames[id];
    if (frame.kind == Kind::kKernel)
      names[id] = builder.intern(sources.kernel.symoff(frame.address));
    if (frame.kind == Kind::kNative || frame.kind == Kind::kGenerated)
      by_file[frame.file].push_back(id);
  }
  for (const auto& [file, ids] : by_file) {
    std::vector<uint64_t> offsets;
    std::vector<uint64_t> times;
    for (const profile::RawFrameId id : ids) {
      offsets.push_back(raw.frames[id].address);
      times.push_back(raw.frames[id].time_ns);
    }
    const Names found =
        own_or_inherited_names(sources.files, raw.files[file], Question::kSymoff, offsets, times);
    for (size_t i = 0; i < ids.size(); ++i) names[ids[i]] = builder.intern(found.first_name(i));
  }
  return names;
}

}  // namespace bpfsamp::symbols
