#include "symbols/elf_file_names.h"

#include <fmt/core.h>

#include "base/files.h"

namespace bpfsamp::symbols {
namespace {

struct DwarfLimits {
  uint64_t plain;
  uint64_t compressed;  // Inflating takes several milliseconds a MiB.
  uint64_t packaged;    // Compressed, in a debug package: every profile would pay for libc's.
  DwarfFile::Limits reading;
};
constexpr DwarfLimits kCheapDwarf{12 * kMiB, 3 * kMiB, kMiB / 2, {kMiB / 2, 8192, 2, 12 * kMiB}};
constexpr DwarfLimits kFullDwarf{
    1024 * kMiB, 1024 * kMiB, 1024 * kMiB, {8 * kMiB, 200'000, 60, 1024 * kMiB}};

const DwarfLimits& limits_for(Detail detail) {
  return detail == Detail::kFull ? kFullDwarf : kCheapDwarf;
}

bool is_vdso(const binary::CodeFile& file) { return file.path == "[vdso]"; }

bool has_dwarf(const binary::ElfFile& elf) {
  return elf.section(".debug_info") != nullptr || elf.section(".zdebug_info") != nullptr;
}

}  // namespace

Status ElfFileNames::read_names(const binary::CodeFile& file) {
  const binary::ElfFile elf = TRY(binary::ElfFile::open(file.fd.get()));
  // It may only have been touched, deleted, stripped or copied over again.
  if (stamp_ != file.stamp && !binary::ElfSummary::of(file.fd.get()).has_content_of(file.summary)) {
    return failure("it was overwritten after it had been loaded");
  }
  layout_ = elf.layout();
  const std::optional<binary::DebugFile> debug = binary::find_debug_file(file, elf);
  if (debug) {
    debug_fd_ = debug->elf.owned_fd();
    debug_stamp_ = binary::FileStamp::of(debug_fd_->get());
  }
  names_.emplace(elf, debug ? &debug->elf : nullptr, is_vdso(file));
  if (!names_->problem().empty()) return failure(names_->problem());
  return {};
}

// Names are read from the files on demand, so these must still be what the tables were made from.
void ElfFileNames::refresh(const binary::CodeFile& file) {
  const binary::FileStamp now = binary::FileStamp::of(file.fd.get());
  if (stamp_ == now && (!debug_fd_ || binary::FileStamp::of(debug_fd_->get()) == debug_stamp_))
    return;
  stamp_ = now;
  names_.reset();
  variables_.reset();
  accesses_.reset();
  room_for_types_ = 0;
  debug_fd_.reset();
  if (const Status status = read_names(file); !status) {
    warnings_.add(fmt::format("names are missing for {}: {}", file.path, status.error().cause));
  }
}

size_t ElfFileNames::memory() const {
  return (names_ ? names_->memory() : 0) + (variables_ ? variables_->memory() : 0) +
         (dwarf_ ? dwarf_->memory() : 0) + (fetched_names_ ? fetched_names_->memory() : 0) +
         (accesses_ ? accesses_->memory() : 0);
}

std::string ElfFileNames::function(const binary::CodeFile& file, uint64_t offset) {
  const std::optional<uint64_t> address = names_ ? layout_.address_of(offset) : std::nullopt;
  if (!address) return nameless(file, offset);
  ElfNames::Function function = names_->function(*address);
  if (!function.name.empty()) return std::move(function.name);
  return nameless(file, layout_.offset_of(function.start).value_or(offset));
}

std::string ElfFileNames::symoff(const binary::CodeFile& file, uint64_t offset) {
  const std::optional<uint64_t> address = names_ ? layout_.address_of(offset) : std::nullopt;
  const ElfNames::Function function = address ? names_->function(*address) : ElfNames::Function{};
  if (function.name.empty()) return nameless(file, offset);
  return fmt::format("{}+{:#x}", function.name, *address - function.start);
}

std::string ElfFileNames::variable(const binary::CodeFile& file, uint64_t image_offset) {
  if (!names_) return {};
  if (!variables_) {
    const Result<binary::ElfFile> elf = binary::ElfFile::open(file.fd.get());
    if (!elf) return {};
    const Result<binary::ElfFile> debug = binary::ElfFile::open(debug_fd_ ? debug_fd_->get() : -1);
    variables_.emplace(*elf, debug ? &*debug : nullptr, binary::SymbolTable::Content::kVariables);
  }
  return variables_->find(layout_.lowest_address() + image_offset).value_or(binary::Symbol{}).name;
}

std::vector<binary::SourceFrame> ElfFileNames::frames(const binary::CodeFile& file, uint64_t offset,
                                                      size_t limit) {
  std::string name = function(file, offset);
  std::vector<binary::SourceFrame> frames;
  const std::optional<uint64_t> address = names_ ? layout_.address_of(offset) : std::nullopt;
  if (address && names_->go()) frames = names_->go()->frames(*address);
  if (address && frames.empty()) {
    frames = dwarf_frames(file, *address, limit - std::min(limit, memory()));
    if (fetched_names_) {
      ElfNames::Function fetched = fetched_names_->function(*address);
      if (!fetched.name.empty()) name = std::move(fetched.name);
    }
  }
  if (frames.empty()) frames.emplace_back();
  frames.front().function = std::move(name);
  return frames;
}

std::vector<binary::SourceFrame> ElfFileNames::dwarf_frames(const binary::CodeFile& file,
                                                            uint64_t address, size_t room) {
  const size_t memory_limit = room + (dwarf_ ? dwarf_->memory() : 0);
  Status status;
  if (room_needed_ && room >= *room_needed_) status = read_lines(file, room);
  std::vector<binary::SourceFrame> frames;
  if (dwarf_) frames = dwarf_->frames(file, address, memory_limit);
  // Who asks for no lines needs no word about missing ones.
  if (detail_ == Detail::kFull) {
    if (room_needed_ || (dwarf_ && dwarf_->hit_limit())) {
      status = failure("its DWARF takes too much memory or time");
    }
    if (!status) {
      warnings_.add(fmt::format("lines are missing for {}: {}", file.path, status.error().cause));
    }
    if (dwarf_ && !dwarf_->split_problem().empty()) {
      warnings_.add(
          fmt::format("inlined calls are missing for {}: {}", file.path, dwarf_->split_problem()));
    }
  }
  return frames;
}

std::optional<binary::DebugFile> ElfFileNames::find_dwarf(const binary::CodeFile& file) {
  Result<binary::ElfFile> elf = binary::ElfFile::open(file.fd.get());
  if (!elf) return std::nullopt;
  if (has_dwarf(*elf)) return binary::DebugFile{std::move(*elf), file.path};
  std::optional<binary::DebugFile> debug = binary::find_debug_file(file, *elf);
  if (debug && has_dwarf(debug->elf)) return debug;
  debug = debuginfod_.fetch(file, elf->build_id());
  if (debug) fetched_names_.emplace(*elf, &debug->elf, is_vdso(file));
  return debug;
}

Result<std::optional<ElfFileNames::FoundDwarf>> ElfFileNames::find_dwarf_for(
    const binary::CodeFile& file, binary::DwarfUse use) {
  using binary::DwarfSize;
  std::optional<binary::DebugFile> found = find_dwarf(file);
  if (!found) return std::nullopt;
  const DwarfLimits& limits = limits_for(detail_);
  const auto within_limits = [&](const DwarfSize& size) {
    const bool packaged = found->path.starts_with(binary::kDebugFolder);
    return size.bytes <= (!size.compressed ? limits.plain
                          : packaged       ? limits.packaged
                                           : limits.compressed);
  };
  DwarfSize size = DwarfSize::of(found->elf, use);
  std::optional<binary::ElfFile> supplement;
  if (const std::string id = binary::supplement_id(found->elf);
      !id.empty() && within_limits(size)) {
    std::optional<binary::DebugFile> shared =
        binary::find_supplement(file, found->elf, found->path);
    if (!shared) shared = debuginfod_.fetch(file, id);
    if (shared) {
      size.bytes += DwarfSize::of(shared->elf, use).bytes;
      supplement = std::move(shared->elf);
    }
  }
  if (!within_limits(size))
    return failure(fmt::format("its DWARF exceeds {} MiB", limits.plain / kMiB));
  return FoundDwarf{std::move(*found), std::move(supplement), size.bytes};
}

Status ElfFileNames::read_lines(const binary::CodeFile& file, size_t room) {
  room_needed_.reset();
  const std::optional<FoundDwarf> found = TRY(find_dwarf_for(file, binary::DwarfUse::kLines));
  if (!found) return {};
  if (found->bytes > room) {
    room_needed_ = found->bytes;
    return {};
  }
  dwarf_ = TRY(DwarfFile::open(found->file, found->supplement, limits_for(detail_).reading));
  return {};
}

Status ElfFileNames::read_types(const binary::CodeFile& file, size_t room) {
  room_for_types_.reset();
  const binary::ElfFile elf = TRY(binary::ElfFile::open(file.fd.get()));
  if (elf.header().e_machine != EM_X86_64 || !elf.is_64_bit())
    return failure("it is not x86-64 code");
  if (names_->go()) return failure("it is a Go program");
  const std::optional<FoundDwarf> found = TRY(find_dwarf_for(file, binary::DwarfUse::kTypes));
  if (!found) return failure("it has no DWARF; build it with -g, or install its debug package");
  if (found->bytes > room) {
    room_for_types_ = found->bytes;
    return failure("its DWARF takes too much memory");
  }
  accesses_ = std::make_unique<datatypes::AccessFinder>(
      elf, TRY(binary::DwarfUnits::open(found->file, found->supplement, binary::DwarfUse::kTypes,
                                        limits_for(detail_).reading.units)));
  return {};
}

datatypes::Access ElfFileNames::access(const binary::CodeFile& file, uint64_t offset,
                                       size_t limit) {
  const std::optional<uint64_t> address = names_ ? layout_.address_of(offset) : std::nullopt;
  if (!address || is_vdso(file)) return {};
  const auto room = [&] { return limit - std::min(limit, memory()); };
  const auto warn = [&](const std::string& cause) {
    warnings_.add(fmt::format("data types are missing for {}: {}", file.path, cause));
  };
  if (room_for_types_ && room() >= *room_for_types_) {
    if (const Status status = read_types(file, room()); !status) warn(status.error().cause);
  }
  if (!accesses_) return {};
  datatypes::Access access = accesses_->find(file, *address, room() + accesses_->memory());
  if (const std::string problem = accesses_->take_problem(); !problem.empty()) warn(problem);
  return access;
}

}  // namespace bpfsamp::symbols
