#include "unwind/file_cfi.h"

#include <algorithm>

#include "base/arch.h"
#include "base/files.h"
#include "binary/debug_file.h"

namespace bpfsamp::unwind {
namespace {

constexpr uint64_t kMaxDebugFrameBytes = 16 * kMiB;  // It stays in memory.

std::optional<std::string> debug_frame_of(const binary::ElfFile& elf) {
  const binary::Section* section = elf.section(".debug_frame");
  if (section == nullptr || elf.memory_size(*section) > kMaxDebugFrameBytes) return std::nullopt;
  // A handle of its own, so that libelf's copy goes with it.
  const auto scratch = binary::ElfFile::open(elf.fd());
  section = scratch ? scratch->section(".debug_frame") : nullptr;
  if (section == nullptr) return std::nullopt;
  if ((section->header.sh_flags & SHF_COMPRESSED) != 0 && elf_compress(section->handle, 0, 0) < 0) {
    return std::nullopt;
  }
  const Elf_Data* data = elf_rawdata(section->handle, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return std::nullopt;
  return std::string(static_cast<const char*>(data->d_buf), data->d_size);
}

CfiRow go_row(const binary::GoTable::Frame& frame) {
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

FileCfi::FileCfi(const binary::CodeFile& file) {
  auto elf = binary::ElfFile::open(file.fd.get());
  if (!elf || elf->header().e_ident[EI_CLASS] != ELFCLASS64 ||
      elf->header().e_machine != kHostMachine) {
    return;
  }
  is_go_ = elf->section(".go.buildinfo") != nullptr || elf->section(".gopclntab") != nullptr;
  if (is_go_) go_table_ = binary::GoTable::read(*elf);
  open_eh_frame(elf_.emplace(std::move(*elf)));
}

void FileCfi::open_eh_frame(const binary::ElfFile& elf) {
  eh_frame_ = binary::FrameTable::indexed(elf);
  const binary::Section* section = elf.section(".eh_frame");
  if (!eh_frame_ && section != nullptr) {
    eh_frame_ = binary::FrameTable::scanned(
        binary::FrameTable::reader_of(elf), binary::FrameTable::Format::kEhFrame,
        section->header.sh_addr, section->header.sh_size, elf.layout().lowest_address());
  }
}

void FileCfi::open_debug_frame(const binary::CodeFile& file, const binary::ElfFile& elf) {
  looked_for_debug_frame_ = true;
  auto section = debug_frame_of(elf);
  if (!section) {
    if (const auto debug = binary::find_debug_file(file, elf)) section = debug_frame_of(debug->elf);
  }
  if (!section) return;
  const uint64_t size = section->size();
  auto reader = [bytes = std::move(*section)](uint64_t offset, size_t wanted) {
    return bytes.substr(std::min(offset, bytes.size()), wanted);
  };
  debug_frame_ =
      binary::FrameTable::scanned(std::move(reader), binary::FrameTable::Format::kDebugFrame, 0,
                                  size, elf.layout().lowest_address());
}

CfiSpan FileCfi::at_address(const binary::CodeFile& file, const binary::ElfFile& elf,
                            uint64_t address) {
  // The table of _start marks it as outermost only after its first instruction.
  if (address == elf.header().e_entry && is_program(elf))
    return {{CfiRow::Kind::kRoot}, address + 1};
  if (function_ && function_->covers(address)) return function_->at(address);
  if (bare_code_ && bare_code_->covers(address)) return bare_code_->at(address);

  binary::FrameTable::Found found =
      eh_frame_ ? eh_frame_->find(address) : binary::FrameTable::Found{};
  if (!found.entry && is_go_) {
    // Its .debug_frame leaves out fp, and runs past the runtime's switches of stack.
    auto frame = go_table_ ? go_table_->frame_at(address) : std::nullopt;
    if (frame && frame->switches_stack) {
      // It leaves its goroutine for good, which may be running elsewhere by now.
      frame->is_outermost |=
          go_table_->find(address).value_or(binary::Symbol{}).name == "runtime.mcall";
    }
    if (frame) return {go_row(*frame), frame->end};
    return {frame_pointer_guess(CfiRow::Kind::kGoGuess), go_table_ ? address + 1 : found.gap_end};
  }
  if (!found.entry && !looked_for_debug_frame_) open_debug_frame(file, elf);
  if (!found.entry && debug_frame_) {
    binary::FrameTable::Found other = debug_frame_->find(address);
    found = {std::move(other.entry), std::max(found.gap_start, other.gap_start),
             std::min(found.gap_end, other.gap_end)};
  }
  if (found.entry) {
    function_ = std::make_unique<FunctionFrames>(*found.entry);
    return function_->at(address);
  }
  bare_code_ = std::make_unique<BareCode>(elf, is_loader(file.path), found.gap_start, found.gap_end,
                                          address);
  return bare_code_->at(address);
}

CfiSpan FileCfi::at(const binary::CodeFile& file, uint64_t offset) {
  constexpr uint64_t kEverywhere = ~uint64_t{0};
  if (file.kind == binary::CodeFile::Kind::kAnonymous) return {frame_pointer_guess(), kEverywhere};
  if (!elf_) return {.end = kEverywhere};
  for (const GElf_Phdr& segment : elf_->segments()) {
    const uint64_t within = offset - segment.p_offset;
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0 || within >= segment.p_filesz) {
      continue;
    }
    const uint64_t address = segment.p_vaddr + within;
    if (address > kEverywhere - RULE_BLOCK_BYTES) break;
    CfiSpan span = at_address(file, *elf_, address);
    span.end = offset + std::min(span.end - address, segment.p_filesz - within);
    return span;
  }
  return {.end = offset + 1};
}

}  // namespace bpfsamp::unwind
