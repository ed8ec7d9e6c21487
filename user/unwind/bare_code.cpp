#include "unwind/bare_code.h"

#include <algorithm>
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
    case Shape::kPushedTwo: return {frameless(16), end};
    case Shape::kReleased: return {{CfiRow::Kind::kGuess, register_plus(kSp, 0),
                                    stored_at_cfa(16)}, end};
    case Shape::kFramedLeaf: return {{CfiRow::Kind::kGuess, stored_at(kSp, 0),
                                      register_plus(kReturnColumn, 0)}, end};
    case Shape::kSignalReturn: return {signal_frame([](unsigned number) { return 312 + (8 * number); }), end};
    case Shape::kRoot: return {{CfiRow::Kind::kRoot}, end};
    case Shape::kUnknown: break;
      // clang-format on
  }
  return {.end = end};
}

}  // namespace bpfsamp::unwind
