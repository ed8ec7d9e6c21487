#include "symbols/symbolizer.h"

#include <algorithm>

#include <fmt/core.h>

#include "base/files.h"
#include "base/time.h"
#include "binary/location_table.h"
#include "profile/hash_index.h"
#include "symbols/elf_file_names.h"
#include "symbols/generated_names.h"

namespace bpfsamp::symbols {
namespace {

class Unreadable : public FileNames {
 public:
  void refresh(const binary::CodeFile& /*file*/) override {}
  std::string function(const binary::CodeFile& file, uint64_t offset) override {
    return nameless(file, offset);
  }
  [[nodiscard]] size_t memory() const override { return 0; }
};

class ScriptNames : public FileNames {
 public:
  void refresh(const binary::CodeFile& /*file*/) override {}
  std::vector<binary::SourceFrame> frames(const binary::CodeFile& file, uint64_t offset,
                                          size_t /*limit*/) override {
    return file.locations->frames(offset);
  }
  std::string function(const binary::CodeFile& file, uint64_t offset) override {
    return std::move(frames(file, offset, 0).front().function);
  }
  [[nodiscard]] size_t memory() const override { return 0; }
};

Names answer(FileNames& source, const binary::CodeFile& file, Question question,
             std::span<const uint64_t> offsets, std::span<const uint64_t> times,
             size_t memory_limit) {
  Names names{.strings = {""}};
  profile::HashIndex index;
  const auto intern = [&names, &index](std::string text) -> uint32_t {
    std::vector<std::string>& all = names.strings;
    if (text.empty()) return 0;
    if (text == all.back()) return all.size() - 1;
    const uint32_t id = index.find_or_add(std::hash<std::string>()(text), all.size(),
                                          [&](uint32_t known) { return all[known] == text; });
    if (id == all.size()) all.push_back(std::move(text));
    return id;
  };
  for (size_t i = 0; i < offsets.size(); ++i) {
    const uint64_t offset = offsets[i];
    source.choose_time(i < times.size() ? times[i] : 0);
    if (question == Question::kAccess) {
      datatypes::Access access = source.access(file, offset, memory_limit);
      names.accesses.push_back({intern(std::move(access.type)), intern(std::move(access.field)),
                                access.offset, access.size, access.direction});
      continue;
    }
    if (question == Question::kFrames) {
      for (binary::SourceFrame& frame : source.frames(file, offset, memory_limit)) {
        names.frames.push_back({intern(std::move(frame.function)), intern(std::move(frame.source)),
                                frame.line, frame.start_line});
      }
    } else if (question == Question::kSymoff) {
      names.frames.push_back({intern(source.symoff(file, offset))});
    } else {
      names.frames.push_back(
          {intern(question == Question::kFunction ? source.function(file, offset)
                                                  : source.variable(file, offset))});
    }
    names.ends.push_back(names.frames.size());
  }
  return names;
}

}  // namespace

std::string nameless(const binary::CodeFile& file, uint64_t offset) {
  // There is no file to count an offset from, and any other would give the address away.
  if (file.kind == binary::CodeFile::Kind::kAnonymous) return binary::kGeneratedCode;
  return fmt::format("{}+{:#x}", std::string_view(file.path).substr(file.path.rfind('/') + 1),
                     offset);
}

Names missing_names(const binary::CodeFile& file, Question question,
                    std::span<const uint64_t> offsets) {
  Unreadable nothing;
  return answer(nothing, file, question, offsets, {}, 0);
}

Names own_or_inherited_names(NameSource& source, const binary::CodeFilePtr& file, Question question,
                             std::span<const uint64_t> offsets, std::span<const uint64_t> times) {
  if (file->kind == binary::CodeFile::Kind::kScript) {
    ScriptNames known;
    return answer(known, *file, question, offsets, {}, 0);
  }
  Names names = source.names(file, question, offsets, times);
  if (!file->inherited) return names;
  const Names inherited = own_or_inherited_names(source, file->inherited, question, offsets,
                                                 std::vector(offsets.size(), file->forked_ns));
  const auto first_string = static_cast<uint32_t>(names.strings.size());
  std::ranges::copy(inherited.strings, std::back_inserter(names.strings));
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (names.first_name(i) != binary::kGeneratedCode) continue;
    const Names::Frame& frame = inherited.of(i).front();
    names.frames[names.ends[i] - 1] = {first_string + frame.name, first_string + frame.source,
                                       frame.line};
  }
  return names;
}

Symbolizer::Symbolizer(Detail detail)
    : Symbolizer(detail, (detail == Detail::kFull ? 1024 : 12) * kMiB) {}

Symbolizer::Symbolizer(Detail detail, size_t memory_budget)
    : detail_(detail), files_(memory_budget, monotonic_ns) {}

Names Symbolizer::names(const binary::CodeFilePtr& file, Question question,
                        std::span<const uint64_t> offsets, std::span<const uint64_t> times) {
  const FileCache::Use use = files_.begin_use(file->id, [&]() -> std::unique_ptr<FileNames> {
    if (file->kind == binary::CodeFile::Kind::kAnonymous) {
      return std::make_unique<GeneratedNames>(warnings_);
    }
    return std::make_unique<ElfFileNames>(detail_, debuginfod_, warnings_);
  });
  const size_t memory_limit = use.names.memory() + use.room;
  use.names.refresh(*file);
  Names names = answer(use.names, *file, question, offsets, times, memory_limit);
  files_.end_use(file->id);
  return names;
}

}  // namespace bpfsamp::symbols
