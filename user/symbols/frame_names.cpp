#include "symbols/frame_names.h"

#include <algorithm>
#include <map>
#include <set>

namespace bpfsamp::symbols {

using profile::RawFrame;
using profile::RawFrameId;

FrameNames::FrameNames(const profile::RawProfile& raw, std::span<const Need> needs,
                       const NameSources& sources, profile::Builder& builder)
    : raw_(raw), builder_(builder), named_(raw.frames.size()) {
  std::map<std::pair<uint32_t, Need>, std::vector<RawFrameId>> by_file;
  name_alone(0, {std::string(kUnknown), std::string(kUnknown)}, false);
  for (RawFrameId id = 1; id < raw.frames.size(); ++id) {
    const RawFrame& frame = raw.frames[id];
    if (needs[id] == Need::kNothing) continue;
    if (frame.kind == RawFrame::Kind::kKernel) {
      name_alone(id, sources.kernel.locate(frame.address, frame.time_ns), true);
    } else {
      by_file[{frame.file, needs[id]}].push_back(id);
    }
  }
  std::map<std::string_view, std::set<std::string_view>> paths;
  for (const binary::CodeFilePtr& file : raw.files) paths[file_name(file->path)].insert(file->path);
  for (auto& [which, ids] : by_file) {
    const binary::CodeFilePtr& file = raw.files[which.first];
    const std::string_view name = file_name(file->path);
    const profile::StringId module = builder_.intern(paths[name].size() > 1 ? file->path : name);
    for (const RawFrameId id : ids) named_[id].module = module;
    if (which.second != Need::kModule) name_in_file(file, ids, which.second, sources.files);
  }
}

void FrameNames::name_alone(RawFrameId id, const KernelLocation& location, bool is_kernel) {
  const profile::Frame frame{.function = builder_.intern(location.function),
                             .module = builder_.intern(location.module),
                             .build_id = builder_.intern(location.build_id),
                             .kernel = is_kernel,
                             .offset = location.offset};
  named_[id] = {frame.module, frame.function, 0, 0, static_cast<uint32_t>(frames_.size()), 1};
  frames_.push_back(builder_.intern(frame));
}

void FrameNames::name_in_file(const binary::CodeFilePtr& file, std::vector<RawFrameId>& ids,
                              Need need, NameSource& source) {
  std::ranges::sort(ids, {}, [this](RawFrameId id) { return raw_.frames[id].address; });
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> times;
  for (const RawFrameId id : ids) {
    offsets.push_back(raw_.frames[id].address);
    if (file->jit_dump) times.push_back(raw_.frames[id].time_ns);
  }
  const Names names = own_or_inherited_names(
      source, file, need == Need::kLines ? Question::kFrames : Question::kFunction, offsets, times);
  std::vector<profile::StringId> strings;
  for (const std::string& text : names.strings) strings.push_back(builder_.intern(text));

  profile::Frame frame{.module = builder_.intern(file->path),
                       .build_id = builder_.intern(file->summary.build_id)};
  if (file->kind == binary::CodeFile::Kind::kScript)  // Its path is that in brackets.
    frame.runtime = builder_.intern(file->path.substr(1, file->path.size() - 2));
  for (size_t i = 0; i < ids.size(); ++i) {
    Named& named = named_[ids[i]];
    named.function = strings[names.of(i).front().name];
    if (need != Need::kLines) continue;
    named.first = frames_.size();
    // An offset into generated code is part of a run-time address.
    frame.offset = raw_.frames[ids[i]].kind == RawFrame::Kind::kNative ? offsets[i] : 0;
    for (const Names::Frame& found : names.of(i)) {
      frame.function = strings[found.name];
      named.source = frame.source = strings[found.source];
      named.line = frame.line = found.line;
      frame.start_line = found.start_line;
      frame.inlined = named.count++ > 0;
      frames_.push_back(builder_.intern(frame));
    }
  }
}

}  // namespace bpfsamp::symbols
