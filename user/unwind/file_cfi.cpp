#include "unwind/file_cfi.h"

#include <algorithm>

#include "base/arch.h"
#include "base/files.h"
#include "binary/debug_file.h"
#include "binary/go_module.h"
#include "binary/section_bytes.h"

namespace bpfsamp::unwind {
namespace {

constexpr uint64_t kMaxDebugFrameBytes = 16 * kMiB;  // It stays in memory.

std::optional<std::string> debug_frame_of(const binary::ElfFile& elf) {
  const binary::Section* section = elf.section(".debug_frame");
  if (section == nullptr) return std::nullopt;
  Result<std::string> bytes = binary::section_bytes(elf, *section, kMaxDebugFrameBytes);
  return bytes ? std::optional(std::move(*bytes)) : std::nullopt;
}

CfiRow go_row(const binary::GoTable::Frame& frame) {
  // Where the table is silent, the runtime keeps frame pointers.
  if (frame.size < 0) return frame_pointer_guess(CfiRow::Kind::kGoGuess);
  constexpr unsigned kGoroutineRegister = 14;
  if (frame.curg_offset != 0)
    return {CfiRow::Kind::kGoroutine, register_plus(kGoroutineRegister, frame.curg_offset)};
  if (frame.is_outermost) return {CfiRow::Kind::kRoot};
  if (frame.switches_stack) return frame_pointer_guess(CfiRow::Kind::kGoGuess);
  CfiRow row = frameless(frame.size);
  if (frame.size == 0) return row;
  const int64_t return_slot = kHostArch == Arch::kX86 ? -8 : -frame.size;
  row.return_address = stored_at_cfa(return_slot);
  if (kHostArch != Arch::kPowerPc) row.saved.emplace_back(kFp, stored_at_cfa(return_slot - 8));
  return row;
}

bool is_loader(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.starts_with("ld-") || path.starts_with("ld64.so");
}

}  // namespace

FileCfi::FileCfi(binary::CodeFilePtr file) : file_(std::move(file)) {
  auto elf = binary::ElfFile::open(file_->fd.get());
  if (!elf) return;
  const bool is_i386 = kHostArch == Arch::kX86 && elf->header().e_machine == EM_386;
  if (elf->is_64_bit() ? elf->header().e_machine != kHostMachine : !is_i386) return;
  is_go_ = elf->is_64_bit() && binary::is_go_program(*elf);
  if (is_go_) go_table_ = binary::GoTable::read(*elf);
  is_loader_ = is_loader(file_->path);
  // The table of _start marks it as outermost only after its first instruction.
  if (is_program(*elf)) entry_point_ = elf->header().e_entry;
  if (kHostArch == Arch::kX86) x86_code_.emplace(*elf, is_program(*elf) || is_loader_);
  eh_frame_ = binary::FrameTable::of_eh_frame(elf_.emplace(std::move(*elf)));
}

void FileCfi::open_debug_frame(const binary::ElfFile& elf) {
  looked_for_debug_frame_ = true;
  auto section = debug_frame_of(elf);
  if (!section) {
    if (const auto debug = binary::find_debug_file(*file_, elf))
      section = debug_frame_of(debug->elf);
  }
  if (!section) return;
  const uint64_t size = debug_frame_bytes_ = section->size();
  auto reader = [bytes = std::move(*section)](uint64_t offset, size_t wanted) {
    return bytes.substr(std::min(offset, bytes.size()), wanted);
  };
  debug_frame_ = binary::FrameTable::scanned(std::move(reader),
                                             binary::FrameTable::Format::kDebugFrame, 0, size, elf);
}

FileCfi::Extent FileCfi::extent_from(uint64_t offset) const {
  constexpr uint64_t kHighestAddress = uint64_t{1} << 62;  // So that no sum wraps.
  Extent outside{.size = kHighestAddress};
  if (!elf_) return outside;
  for (const GElf_Phdr& segment : elf_->segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 ||
        (segment.p_vaddr | segment.p_filesz) >= kHighestAddress) {
      continue;
    }
    const uint64_t within = offset - segment.p_offset;
    if (within < segment.p_filesz) return {segment.p_vaddr + within, segment.p_filesz - within};
    if (segment.p_offset > offset) outside.size = std::min(outside.size, -within);
  }
  return outside;
}

// .debug_frame is costly to find, so it is opened only for an address that `is_wanted`.
binary::FrameTable::Found FileCfi::find_entry(uint64_t address, bool is_wanted) {
  const auto found = eh_frame_ ? eh_frame_->find(address) : binary::FrameTable::Found{};
  if (found.entry && x86_code_ &&
      (wrong_tables_.contains(found.entry->start) || x86_code_->is_plainly_wrong(*found.entry))) {
    return {.gap_start = found.entry->start, .gap_end = found.entry->end};
  }
  // Go's .debug_frame leaves out fp, and runs past the runtime's switches of stack.
  if (found.entry || is_go_) return found;
  if (is_wanted && !looked_for_debug_frame_) open_debug_frame(*elf_);
  if (!debug_frame_) return found;
  const binary::FrameTable::Found other = debug_frame_->find(address);
  return {other.entry, std::max(found.gap_start, other.gap_start),
          std::min(found.gap_end, other.gap_end)};
}

std::vector<binary::GoTable::Frame> FileCfi::go_frames(uint64_t address) const {
  if (go_table_) return go_table_->frames_from(address);
  return {{.end = UINT64_MAX}};
}

CfiSpan FileCfi::bare_row(const binary::FrameTable::Found& gap, uint64_t address) {
  if (x86_code_) return x86_code_->at({gap.gap_start, gap.gap_end}, address);
  if (!bare_code_ || !bare_code_->covers(address)) {
    bare_code_ = std::make_unique<BareCode>(*elf_, is_loader_, gap.gap_start, gap.gap_end, address);
  }
  return bare_code_->at(address);
}

FileCfi::Found FileCfi::at(uint64_t offset) {
  const std::optional<uint64_t> address = extent_from(offset).address;
  if (!address) return {};
  if (address == entry_point_) return {{CfiRow::Kind::kRoot}};
  const binary::FrameTable::Found found = find_entry(*address, true);
  if (!found.entry && is_go_) return {go_row(go_frames(*address).front())};
  if (!found.entry) return {bare_row(found, *address).row, true};
  program_.start(*found.entry);
  program_.advance_to(*address);
  // A chunk may have been taught before .debug_frame was opened.
  return {program_.row(*address).row, program_.depends_on_address() || debug_frame_};
}

CfiRow FileCfi::derived_instead(uint64_t offset) {
  const std::optional<uint64_t> address = extent_from(offset).address;
  const auto entry =
      address && x86_code_ && eh_frame_ ? eh_frame_->find(*address).entry : std::nullopt;
  return entry ? x86_code_->at({entry->start, entry->end}, *address).row : CfiRow{};
}

void FileCfi::distrust_table(uint64_t offset) {
  if (const auto entry = eh_frame_->find(extent_from(offset).address.value_or(0)).entry)
    wrong_tables_.insert(entry->start);
}

std::string FileCfi::function_code(uint64_t offset) {
  constexpr uint64_t kMaxFunctionBytes = 256 << 10;
  const std::optional<uint64_t> address = extent_from(offset).address;
  if (!address) return {};
  const binary::FrameTable::Found found = find_entry(*address, true);
  std::optional<DerivedCfi::Function> function;
  if (found.entry) {
    function = {found.entry->start, found.entry->end};
  } else if (x86_code_) {
    function = x86_code_->function_at({found.gap_start, found.gap_end}, *address);
  }
  if (!function || function->end - function->start > kMaxFunctionBytes) return {};
  return elf_->content().bytes(offset - (*address - function->start),
                               function->end - function->start);
}

bool FileCfi::follows_call(uint64_t offset) const {
  const auto bytes =
      elf_ ? elf_->content().get<uint64_t>(offset + 1 - sizeof(uint64_t)) : std::nullopt;
  return bytes && ends_in_call(*bytes) != 0;
}

void FileCfi::add_rules(uint64_t address, uint64_t end, bool with_costly, RuleList& list) {
  // The frame of the loader's lazy binding hangs on bx, which its callees save.
  const bool follows_bx = kHostArch == Arch::kX86 && is_loader_;
  const auto add_until = [&](uint64_t until, uint16_t rule) {
    until = std::clamp(until, address + 1, end);
    if (entry_point_ >= address && entry_point_ < until) {
      list.add(rule, *entry_point_ - address);
      list.add(list.number_of({.kind = RULE_ROOT}), 1);
      address = *entry_point_ + 1;
    }
    list.add(rule, until - std::exchange(address, until));
  };
  const auto add_span = [&](const CfiSpan& span) {
    add_until(span.end, list.number_of(simplify(span.row, follows_bx)));
  };
  while (address < end) {
    const binary::FrameTable::Found found = find_entry(address, with_costly);
    const uint64_t until =
        std::clamp(found.entry ? found.entry->end : found.gap_end, address + 1, end);
    if (found.entry) {
      program_.start(*found.entry);
      while (address < until) {
        const uint64_t row_end = program_.advance_to(address);
        if (const auto key = program_.rule_key(); key != CfiProgram::kUnusual && !follows_bx) {
          add_until(row_end, list.number_of(program_, key));
        } else if (!with_costly && program_.depends_on_address()) {
          add_until(row_end, 0);
        } else {
          add_span(program_.row(address));
        }
      }
    } else if (is_go_) {
      for (const binary::GoTable::Frame& frame : go_frames(address)) {
        if (address < std::min(frame.end, until))
          add_span({go_row(frame), std::min(frame.end, until)});
      }
    } else if (with_costly) {
      while (address < until) add_span(bare_row(found, address));
    } else {
      add_until(until, 0);
    }
  }
}

ChunkRules FileCfi::rules(uint64_t offset, uint32_t chunks, bool with_costly) {
  RuleList list(offset);
  for (const uint64_t end = offset + (uint64_t{chunks} * CHUNK_BYTES); list.offset() < end;) {
    const Extent extent = extent_from(list.offset());
    const uint64_t size = std::min(extent.size, end - list.offset());
    if (extent.address) {
      add_rules(*extent.address, *extent.address + size, with_costly, list);
    } else {
      list.add(list.number_of({.kind = RULE_STOP}), size);
    }
  }
  return std::move(list).finish();
}

size_t FileCfi::memory() const {
  constexpr size_t kHeadersAndCode = 64 << 10;
  return kHeadersAndCode + (eh_frame_ ? eh_frame_->memory() : 0) + debug_frame_bytes_ +
         (debug_frame_ ? debug_frame_->memory() : 0) + (go_table_ ? go_table_->memory() : 0) +
         (x86_code_ ? x86_code_->memory() : 0);
}

}  // namespace bpfsamp::unwind
