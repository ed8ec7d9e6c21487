#include "unwind/bare_code.h"

#include <dwarf.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/arch.h"
#include "unwind/arm64_return_path.h"

namespace bpfsamp::unwind {
namespace {

using namespace std::string_view_literals;

constexpr uint64_t kCoveredBytes = 64;
constexpr uint64_t kLookBehind = 32 << 10;
constexpr uint64_t kLookAround = 192;
constexpr uint64_t kLookAhead = kHostArch == Arch::kArm64 ? 4096 : kLookAround;

// x86-64
constexpr auto kEndBranch = "\xf3\x0f\x1e\xfa"sv;
constexpr auto kSetFp = "\x48\x89\xe5"sv;           // mov %rsp,%rbp
constexpr auto kPrologue = "\x55\x48\x89\xe5"sv;    // push %rbp; mov %rsp,%rbp
constexpr auto kReturn = "\xc3"sv;                  // ret
constexpr auto kAlignStack = "\x48\x83\xec\x08"sv;  // sub $8,%rsp
constexpr auto kPushFromGot = "\xff\x35"sv;         // push ...(%rip)
constexpr auto kPushNumber = "\x68"sv;              // NOLINT(modernize-raw-string-literal)
// A move to rbp from rax, rdx, rsi or rdi; push %r12, %rbp; push %rbp, %rbx.
constexpr std::array kOrdinaryUsesOfFp = {"\x48\x89\xc5"sv, "\x48\x89\xd5"sv, "\x48\x89\xf5"sv,
                                          "\x48\x89\xfd"sv, "\x41\x54\x55"sv, "\x55\x53\x48"sv};
// GCC's start files: __do_global_dtors_aux begins with cmpb $0,completed(%rip); jne; push %rbp.
// Two leaves precede it.
constexpr auto kCompareByte = "\x80\x3d"sv;
constexpr auto kUnlessCompleted = "\0\x75"sv;
constexpr auto kPopAndReturn = "\x5d\xc3"sv;
constexpr uint64_t kLeavesBeforeDestructors = 0x78;
constexpr uint64_t kDestructorsPush = 9;
constexpr uint64_t kMaxDestructorsBytes = 96;
// makecontext() makes up a return address, at the very start of __start_context.
constexpr auto kStartContext = "\x48\x89\xdc"sv;  // mov %rbx,%rsp
// syscall; test %rax,%rax; jl ...; then je and ret follow.
constexpr auto kCloneCall = "\x0f\x05\x48\x85\xc0\x7c"sv;
constexpr uint64_t kCloneTailBytes = 10;
constexpr auto kX86SignalReturn = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv;  // mov $15,%rax; syscall

// arm64
constexpr auto kArmSignalReturn = "\x68\x11\x80\xd2\x01\0\0\xd4"sv;  // mov x8,#139; svc #0
constexpr auto kArmLandingPad = "\x5f\x24\x03\xd5"sv;                // bti c
constexpr auto kArmPltPush = "\xf0\x7b\xbf\xa9"sv;                   // stp x16,x30,[sp,#-16]!
constexpr uint64_t kArmPltHeaderBytes = 32;
constexpr auto kArmStartContext = "\xe0\x03\x13\xaa"sv;  // mov x0,x19

// POWER
struct Opcode {
  uint32_t bits;
  uint32_t mask;
  [[nodiscard]] bool is(uint32_t instruction) const { return (instruction & mask) == bits; }
};
constexpr Opcode kMakeFrame{0xf8210001, 0xffff0003};       // stdu r1,N(r1)
constexpr Opcode kMakeLargeFrame{0x7c21016a, 0xffff07ff};  // stdux r1,r1,rN
constexpr Opcode kAddToSp{0x38200000, 0xffe08000};         // addi r1,rN,N
constexpr Opcode kLoadSp{0xe8210000, 0xffffffff};          // ld r1,0(r1)
constexpr Opcode kMoveToSp{0x7c010378, 0xfc1f07ff};        // mr r1,rN
constexpr Opcode kFetchLink{0x7c0802a6, 0xffffffff};       // mflr r0
constexpr Opcode kStoreLink{0xf8010000, 0xffff0003};       // std r0,N(r1)
constexpr Opcode kCall{0x48000001, 0xfc000001};            // bl
constexpr Opcode kIndirectCall{0x4e800421, 0xffffffff};    // bctrl
constexpr Opcode kJump{0x48000000, 0xfc000001};            // b
constexpr Opcode kIndirectJump{0x4e800020, 0xfffffbff};    // blr, bctr

bool is_plt(const binary::Section& section) {
  return section.name.starts_with(".plt") || section.name == ".iplt";
}

// The kernel's rt_sigframe is at sp.
CfiRow signal_return() {
  constexpr std::array<int64_t, 17> kX86Slots = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                                 1,  2,  3,  4,  5, 6, 7,  16};
  const auto saved = [&](unsigned number) {
    return stored_at(kSp, kHostArch == Arch::kX86 ? 40 + (8 * kX86Slots.at(number))
                                                  : 312 + (8 * int64_t{number}));
  };
  // The pc follows the general registers on both.
  CfiRow row{CfiRow::Kind::kSignal, saved(kSp), saved(kGeneralRegisters)};
  for (unsigned number = 0; number < kGeneralRegisters; ++number) {
    row.saved.emplace_back(number, saved(number));
  }
  return row;
}

CfiRow pushed_fp() {
  CfiRow row = frameless(8);
  row.saved.emplace_back(kFp, stored_at_cfa(-16));
  return row;
}

// Parent and child run the same instructions. The child has 0 in rax, and no caller.
CfiRow after_clone() {
  CfiRow row = frameless();
  const Expression unless_child = {
      register_plus(0, 0).front(), {DW_OP_lit0}, {DW_OP_ne}, {DW_OP_mul}};
  row.return_address.insert(row.return_address.end(), unless_child.begin(), unless_child.end());
  return row;
}

}  // namespace

bool is_program(const binary::ElfFile& elf) {
  return elf.header().e_type == ET_EXEC || elf.segment(PT_INTERP) != nullptr;
}

BareCode::BareCode(const binary::ElfFile& elf, bool is_loader, uint64_t gap_start, uint64_t gap_end,
                   uint64_t start)
    : start_(start),
      end_(std::clamp(gap_end, start + 1, start + kCoveredBytes)),
      gap_start_(gap_start),
      gap_end_(gap_end) {
  const uint64_t offset = elf.layout().offset_of(start).value_or(0);
  const uint64_t behind = std::min({kLookBehind, start - gap_start + kLookAround, offset});
  bytes_start_ = start - behind;
  bytes_ = elf.content().bytes(offset - behind, end_ - bytes_start_ + kLookAhead);
  if (kHostArch == Arch::kX86) {
    find_prologue(gap_start);
    find_destructors(gap_start);
  }

  // The loader's entry goes on to call the constructors.
  entry_ = elf.header().e_entry;
  if (entry_ >= gap_start) entry_size_ = is_loader ? 128 : is_program(elf) ? 32 : 0;
  for (const binary::Section& section : elf.sections()) {
    if (is_plt(section) || section.name == ".init" || section.name == ".fini") {
      stub_sections_.push_back(section);
    }
  }
}

bool BareCode::has(uint64_t address, std::string_view bytes) const {
  const uint64_t at = address - bytes_start_;
  return at < bytes_.size() && std::string_view(bytes_).substr(at).starts_with(bytes);
}

// Even code without frame pointers has a few functions with one, so the nearest prologue counts
// only until rbp is seen to serve as an ordinary register.
void BareCode::find_prologue(uint64_t gap_start) {
  const std::string_view bytes = bytes_;
  const size_t here = std::min<size_t>(start_ - bytes_start_, bytes.size());
  size_t prologue = bytes.rfind(kSetFp, here);
  const auto follows = [&](std::string_view use) {
    return bytes.substr(prologue, here - prologue).find(use) != std::string_view::npos;
  };
  if (prologue == std::string_view::npos || bytes_start_ + prologue < gap_start ||
      std::ranges::any_of(kOrdinaryUsesOfFp, follows)) {
    prologue = bytes.find(kSetFp, here);
  }
  if (prologue != std::string_view::npos) first_prologue_ = bytes_start_ + prologue;
}

void BareCode::find_destructors(uint64_t gap_start) {
  const uint64_t from = std::max(gap_start, start_ - std::min(start_, kMaxDestructorsBytes));
  for (uint64_t at = from; at < end_ + kLeavesBeforeDestructors; ++at) {
    if (!has(at, kCompareByte) || !has(at + 6, kUnlessCompleted) ||
        !has(at + kDestructorsPush, kPrologue.substr(0, 1))) {
      continue;
    }
    for (uint64_t pop = at + kDestructorsPush; pop < at + kMaxDestructorsBytes; ++pop) {
      if (!has(pop, kPopAndReturn)) continue;
      destructors_ = at;
      destructors_pop_ = pop;
      return;
    }
  }
}

BareCode::Shape BareCode::x86_stub_shape(uint64_t address, uint64_t section_start) const {
  const uint64_t within = address - section_start;
  if (has(section_start, kPushFromGot) && within < 16) {
    return within < 6 ? Shape::kPushedOne : Shape::kPushedTwo;
  }
  const uint64_t stub = address - (within % 16);
  const uint64_t push = stub + (has(stub, kEndBranch) ? 4 : 6);
  return has(push, kPushNumber) && address >= push + 5 ? Shape::kPushedOne : Shape::kEntered;
}

// Any byte may be where an instruction starts; no call ends in one that would mislead.
BareCode::Shape BareCode::x86_shape(uint64_t address) const {
  for (const binary::Section& section : stub_sections_) {
    const GElf_Shdr& header = section.header;
    if (address - header.sh_addr >= header.sh_size) continue;
    if (is_plt(section)) return x86_stub_shape(address, header.sh_addr);
    const uint64_t body = header.sh_addr + (has(header.sh_addr, kEndBranch) ? 4 : 0);
    if (address <= body || address == header.sh_addr + header.sh_size - 1) return Shape::kEntered;
    if (has(body, kAlignStack)) return Shape::kPushedOne;
  }
  if (address <= destructors_pop_ && address + kLeavesBeforeDestructors >= destructors_) {
    return address > destructors_ + kDestructorsPush ? Shape::kPushedFp : Shape::kEntered;
  }
  const uint64_t next = address + 1 + (has(address + 1, kEndBranch) ? kEndBranch.size() : 0);
  if (address + 1 == gap_end_ && has(next, kStartContext)) return Shape::kRoot;
  for (uint64_t back = 0; back <= kCloneTailBytes; ++back) {
    if (has(address - back, kCloneCall)) return Shape::kAfterClone;
    if (has(address + 1 - back, kX86SignalReturn)) return Shape::kSignalReturn;
  }
  if (has(address, kReturn) || has(address, kEndBranch) || has(address, kPrologue)) {
    return Shape::kEntered;
  }
  if (has(address - 1, kPrologue)) return Shape::kPushedFp;
  if (has(address - kEndBranch.size(), kEndBranch)) return Shape::kEntered;
  // Where no function sets rbp, it holds data or the frame of a distant caller.
  return first_prologue_ < address ? Shape::kFramed : Shape::kUnknown;
}

BareCode::Shape BareCode::arm64_shape(uint64_t address) const {
  const uint64_t instruction = address & ~uint64_t{3};
  for (const uint64_t at : {instruction - 4, instruction, instruction + 4}) {
    if (has(at, kArmSignalReturn)) return Shape::kSignalReturn;
  }
  for (const binary::Section& section : stub_sections_) {
    const uint64_t within = address - section.header.sh_addr;
    if (within >= section.header.sh_size) continue;
    if (!is_plt(section)) return within < 8 ? Shape::kEntered : Shape::kFramed;
    const uint64_t push = has(section.header.sh_addr, kArmLandingPad) ? 4 : 0;
    const bool in_header =
        has(section.header.sh_addr + push, kArmPltPush) && within < kArmPltHeaderBytes;
    return in_header && within >= push + 4 ? Shape::kPushedTwo : Shape::kEntered;
  }
  if (instruction + 4 == gap_end_ &&
      (has(gap_end_, kArmStartContext) || has(gap_end_ + 4, kArmStartContext))) {
    return Shape::kRoot;
  }
  return Shape::kFramed;
}

// Reads backwards. A zero word follows each function, and pads the linker's stubs.
BareCode::Shape BareCode::power_shape(uint64_t address) const {
  const uint64_t here = (address & ~uint64_t{3}) - bytes_start_;
  std::optional<bool> has_frame;
  bool is_straight = true;
  bool stores_r0 = false;
  for (uint64_t at = here; at < bytes_.size() && at + 4 <= bytes_.size(); at -= 4) {
    uint32_t word = 0;
    memcpy(&word, &bytes_[at], sizeof word);
    if (word == 0 || bytes_start_ + at < gap_start_) {
      return has_frame.value_or(false) ? Shape::kFramedLeaf : Shape::kEntered;
    }
    if (kCall.is(word) || kIndirectCall.is(word) || (stores_r0 && kFetchLink.is(word))) {
      return has_frame.value_or(!kFetchLink.is(word)) ? Shape::kFramed : Shape::kReleased;
    }
    if (at == here) continue;  // It has not run yet.
    stores_r0 |= kStoreLink.is(word);
    is_straight &= !kJump.is(word) && !kIndirectJump.is(word);
    if (has_frame) continue;
    if (kMakeFrame.is(word) || kMakeLargeFrame.is(word)) has_frame = true;
    if (is_straight && (kAddToSp.is(word) || kLoadSp.is(word) || kMoveToSp.is(word)))
      has_frame = false;
  }
  return Shape::kUnknown;
}

BareCode::Shape BareCode::shape_at(uint64_t address) const {
  if (address - entry_ < entry_size_) return Shape::kRoot;
  if (kHostArch == Arch::kX86) return x86_shape(address);
  return kHostArch == Arch::kArm64 ? arm64_shape(address) : power_shape(address);
}

CfiSpan BareCode::at(uint64_t address) const {
  const Shape shape = shape_at(address);
  if (kHostArch == Arch::kArm64 && shape == Shape::kFramed) {
    const uint64_t instruction = address & ~uint64_t{3};
    return {
        frame_by_return_path(bytes_, instruction - bytes_start_).value_or(frame_pointer_guess()),
        std::min(instruction + 4, end_)};
  }
  uint64_t end = address + 1;
  while (end < end_ && shape_at(end) == shape) ++end;
  switch (shape) {
      // clang-format off
    case Shape::kFramed: return {frame_pointer_guess(), end};
    case Shape::kEntered: return {frameless(), end};
    case Shape::kPushedOne: return {frameless(8), end};
    case Shape::kPushedFp: return {pushed_fp(), end};
    case Shape::kPushedTwo: return {frameless(16), end};
    case Shape::kReleased: return {{CfiRow::Kind::kGuess, register_plus(kSp, 0),
                                    stored_at_cfa(16)}, end};
    case Shape::kFramedLeaf: return {{CfiRow::Kind::kGuess, stored_at(kSp, 0),
                                      register_plus(kReturnColumn, 0)}, end};
    case Shape::kAfterClone: return {after_clone(), end};
    case Shape::kSignalReturn: return {signal_return(), end};
    case Shape::kRoot: return {{CfiRow::Kind::kRoot}, end};
    case Shape::kUnknown: break;
      // clang-format on
  }
  return {.end = end};
}

}  // namespace bpfsamp::unwind
