#include "binary/plt_stubs.h"

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "binary/dynamic_tables.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kMaxRelocationBytes = 64 * kMiB;
constexpr size_t kMaxSlots = 500'000;
constexpr uint64_t kMaxListedBytes = kMiB;  // At each end of a table.

using std::string_view_literals::operator""sv;

struct StubJump {
  uint64_t start;
  uint64_t slot;             // 0 if the stub jumps through none.
  bool looks_whole = false;  // What follows the jump is what linkers put there.
};

// "jmp *SLOT(%rip)", after endbr64, mold's "mov $INDEX, %r11d" or a bnd prefix.
StubJump x86_jump(const FileRange& code, uint64_t base, uint64_t position, uint64_t stub_size) {
  position -= position % stub_size;
  const std::string stub = code.bytes(position, stub_size);
  std::string_view rest = stub;
  const auto skip = [&](std::string_view opcode, size_t size) {
    const bool found = rest.starts_with(opcode) && rest.size() >= size;
    if (found) rest.remove_prefix(size);
    return found;
  };
  skip("\xf3\x0f\x1e\xfa", 4);
  skip("\x41\xbb", 6);
  skip("\xf2", 1);
  if (!skip("\xff\x25", 6)) return {base + position, 0};
  int32_t distance = 0;
  memcpy(&distance, rest.data() - sizeof distance, sizeof distance);
  const bool is_lazy = rest.size() == 10 && rest[0] == '\x68' && rest[5] == '\xe9';
  const bool is_padded = rest == "\x66\x90"sv || rest == "\x0f\x1f\x44\0\0"sv ||
                         rest == "\x66\x0f\x1f\x44\0\0"sv || rest == "\xcc\xcc\xcc\xcc"sv ||
                         (rest.empty() && stub_size == 16);
  return {base + position, base + position + (stub.size() - rest.size()) + distance,
          is_lazy || is_padded};
}

// "adrp x16, PAGE; ldr x17, [x16, OFFSET]", perhaps after "bti c". Stubs have up to 6 instructions.
StubJump arm64_jump(const FileRange& code, uint64_t base, uint64_t position) {
  constexpr uint32_t kLandingPad = 0xd503245f;
  constexpr uint32_t kNop = 0xd503201f;
  constexpr uint32_t kJumpToX17 = 0xd61f0220;
  const auto instruction = [&](uint64_t at) { return code.get<uint32_t>(at).value_or(0); };
  position -= position % 4;
  uint64_t at = position + (instruction(position) == kLandingPad ? 4 : 0);
  for (int back = 0; back < 6; ++back, at -= 4) {
    const uint32_t adrp = instruction(at);
    const uint32_t load = instruction(at + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t pages = (((adrp >> 5) & 0x7ffff) << 2) | ((adrp >> 29) & 3);
    const int64_t distance = int64_t{static_cast<int32_t>(pages << 11)} * 2;
    const uint64_t slot =
        ((base + at) & ~uint64_t{0xfff}) + distance + (uint64_t{(load >> 10) & 0xfff} * 8);
    uint64_t jump = at + 12;  // After an add, and perhaps a check of the pointer.
    if (instruction(jump) != kJumpToX17) jump += 4;
    return {base + at - (instruction(at - 4) == kLandingPad ? 4 : 0), slot,
            instruction(jump) == kJumpToX17 && (position <= jump || instruction(position) == kNop)};
  }
  return {base, 0};
}

bool fills_jump_slot(uint32_t type) {
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_IRELATIVE ||
         type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_IRELATIVE;
}

}  // namespace

PltStubs::PltStubs(const ElfFile& elf)
    : machine_(elf.header().e_machine), goes_by_looks_(elf.sections().empty()) {
  if (!elf.is_64_bit() || (machine_ != EM_X86_64 && machine_ != EM_AARCH64)) return;
  for (const std::string_view name : {".plt", ".plt.sec", ".plt.got", ".iplt"}) {
    const Section* section = elf.section(name);
    if (section == nullptr) continue;
    // Static programs do not tell their stubs' size, but the short ones are a jump and a nop.
    const FileRange code = elf.content(*section);
    const bool is_short = code.bytes(0, 2) == "\xff\x25" && code.bytes(6, 2) == "\x66\x90";
    tables_.push_back({section->header.sh_addr, is_short ? 8U : 16U, code});
  }
  for (const GElf_Phdr& segment : elf.segments()) {
    if (!goes_by_looks_ || segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const uint64_t lead = segment.p_vaddr % 16;  // Stubs are aligned.
    tables_.push_back({segment.p_vaddr - lead, 16,
                       elf.content().from(segment.p_offset - lead, segment.p_filesz + lead)});
  }
  const DynamicTables dynamic = DynamicTables::of(elf);
  unread_relocations_ = {dynamic.relocations.from(0, kMaxRelocationBytes),
                         dynamic.plt_relocations.from(0, kMaxRelocationBytes)};
  symbols_ = dynamic.symbols_and_beyond;
  names_ = dynamic.names;
}

std::optional<PltStubs::Stub> PltStubs::find(uint64_t address) {
  for (const Table& table : tables_) {
    const uint64_t position = address - table.address;
    if (position < table.code.size()) return find_in(table, position);
  }
  return std::nullopt;
}

std::optional<PltStubs::Stub> PltStubs::find_in(const Table& table, uint64_t position) {
  StubJump jump = machine_ == EM_X86_64
                      ? x86_jump(table.code, table.address, position, table.stub_size)
                      : arm64_jump(table.code, table.address, position);
  if (goes_by_looks_ && !jump.looks_whole && machine_ == EM_X86_64) {
    jump = x86_jump(table.code, table.address, position, 8);
  }
  if (goes_by_looks_ && !jump.looks_whole) return std::nullopt;
  const Slot* slot = jump.slot == 0 ? nullptr : slot_at(jump.slot);
  if (slot == nullptr) return goes_by_looks_ ? std::nullopt : std::optional(Stub{jump.start});
  if (slot->symbol == 0) return Stub{.start = jump.start, .resolver = slot->resolver};
  const auto symbol = symbols_.get<Elf64_Sym>(slot->symbol * sizeof(Elf64_Sym));
  return Stub{jump.start, symbol ? names_.text(symbol->st_name) : ""};
}

// Linkers put the table at the start or at the end of the code.
std::vector<PltStubs::Stub> PltStubs::all() {
  std::vector<Stub> stubs;
  for (const Table& table : tables_) {
    const uint64_t tail =
        (table.code.size() - std::min(table.code.size(), kMaxListedBytes)) / 8 * 8;
    for (uint64_t position = 0; position < table.code.size(); position += 8) {
      if (position >= kMaxListedBytes) position = std::max(position, tail);
      std::optional<Stub> stub = find_in(table, position);
      if (stub && (stubs.empty() || stubs.back().start != stub->start))
        stubs.push_back(std::move(*stub));
    }
  }
  return stubs;
}

const PltStubs::Slot* PltStubs::slot_at(uint64_t address) {
  while (true) {
    const auto found = std::ranges::lower_bound(slots_, address, {}, &Slot::address);
    if (found != slots_.end() && found->address == address) return &*found;
    if (unread_relocations_.empty()) return nullptr;
    unread_relocations_.back().for_each<Elf64_Rela>([&](const Elf64_Rela& relocation) {
      if (!fills_jump_slot(ELF64_R_TYPE(relocation.r_info)) || slots_.size() == kMaxSlots) return;
      slots_.push_back({relocation.r_offset, static_cast<uint64_t>(relocation.r_addend),
                        static_cast<uint32_t>(ELF64_R_SYM(relocation.r_info))});
    });
    unread_relocations_.pop_back();
    std::ranges::sort(slots_, {}, &Slot::address);
  }
}

}  // namespace bpfsamp::binary
