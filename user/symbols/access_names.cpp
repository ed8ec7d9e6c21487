#include "symbols/access_names.h"

#include <algorithm>
#include <map>

#include "datatypes/access.h"

namespace bpfsamp::symbols {

AccessNames::AccessNames(const profile::RawProfile& raw, const query::Plan& plan,
                         NameSource& source, profile::Builder& builder)
    : builder_(builder) {
  const query::Column* column = plan.access_column();
  if (column == nullptr) return;
  accesses_.resize(raw.frames.size());
  std::map<uint32_t, std::map<uint64_t, profile::RawFrameId>> by_file;  // Then by offset.
  for (const profile::RawEvent& event : raw.events) {
    for (size_t row = 0; row < event.rows.size(); ++row) {
      const profile::RawFrameId id = event.key(row).words[column->word];
      const profile::RawFrame& frame = raw.frames[id];
      if (event.samples(row) > 0 && frame.kind == profile::RawFrame::Kind::kNative)
        by_file[frame.file][frame.address] = id;
    }
  }
  for (const auto& [file, frames] : by_file) {
    std::vector<uint64_t> offsets;
    for (const auto& [offset, id] : frames) offsets.push_back(offset);
    const Names names = source.names(raw.files[file], Question::kAccess, offsets);
    for (size_t i = 0; const auto& [offset, id] : frames) {
      Names::Access& access = accesses_[id] = names.accesses[i++];
      access.type = builder.intern(names.strings[access.type]);
      access.field = builder.intern(names.strings[access.field]);
    }
  }
}

profile::StringId AccessNames::value(query::Column::Kind kind, profile::RawFrameId id) const {
  using Kind = query::Column::Kind;
  const Names::Access& access = accesses_[id];
  if (kind == Kind::kDataType && access.type != 0) return access.type;
  if (kind == Kind::kDataField && access.field != 0) return access.field;
  if ((kind == Kind::kDataOffset || kind == Kind::kDataSize) && access.field != 0)
    return builder_.intern(std::to_string(kind == Kind::kDataOffset ? access.offset : access.size));
  if (kind == Kind::kDataAccess && access.direction != datatypes::kNoAccess)
    return builder_.intern(access.direction == datatypes::kRead    ? profile::kReads
                           : access.direction == datatypes::kWrite ? profile::kWrites
                                                                   : profile::kReadsAndWrites);
  return builder_.intern(profile::kNone);
}

}  // namespace bpfsamp::symbols
