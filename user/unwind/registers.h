#pragma once

#include <elf.h>
#include <linux/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace bpfsamp::unwind {

// i386's registers go by the numbers that x86-64 has for them.
inline constexpr uint8_t kX86Bx = 3;
inline constexpr uint8_t kX86Fp = 6;
inline constexpr uint8_t kX86Sp = 7;

// From the order of x86's encodings, which is also that of i386's DWARF.
constexpr uint8_t from_i386_order(uint64_t index) {
  constexpr std::array<uint8_t, 8> kNumbers = {0, 2, 1, kX86Bx, kX86Sp, kX86Fp, 4, 5};
  return index < kNumbers.size() ? kNumbers[index] : index;
}

constexpr bool is_callee_saved_on_x86(unsigned number, bool is_32_bit) {
  return ((is_32_bit ? 0x78U : 0xf048U) >> number & 1) != 0;
}

// The host's registers by DWARF number. kFromPtRegs gives the index in user_pt_regs of each.
#if defined(__x86_64__)
inline constexpr uint16_t kHostMachine = EM_X86_64;
inline constexpr unsigned kFp = 6;
inline constexpr unsigned kSp = 7;
inline constexpr unsigned kReturnColumn = 16;  // Holds the pc within a frame.
inline constexpr unsigned kGeneralRegisters = 16;
// A frame that hangs on a scratch register shows that its callees leave that alone.
inline constexpr uint64_t kKeptByCallees = 0xffff;
inline constexpr uint64_t kReturnAddressMask = ~uint64_t{0};
inline constexpr std::array<uint8_t, 17> kFromPtRegs = {10, 12, 11, 5, 13, 14, 4, 19, 9,
                                                        8,  7,  6,  3, 2,  1,  0, 16};
constexpr unsigned pt_regs_index(unsigned number) { return kFromPtRegs.at(number); }
#elif defined(__aarch64__)
inline constexpr uint16_t kHostMachine = EM_AARCH64;
inline constexpr unsigned kFp = 29;
inline constexpr unsigned kSp = 31;
inline constexpr unsigned kReturnColumn = 30;
inline constexpr unsigned kGeneralRegisters = 32;
inline constexpr uint64_t kKeptByCallees = 0x3ff80000;
// Pointer authentication signs return addresses in the bits above.
inline constexpr uint64_t kReturnAddressMask = (uint64_t{1} << 48) - 1;
constexpr unsigned pt_regs_index(unsigned number) { return number; }
#else
inline constexpr uint16_t kHostMachine = EM_PPC64;
inline constexpr unsigned kFp = 31;
inline constexpr unsigned kSp = 1;
inline constexpr unsigned kReturnColumn = 65;
inline constexpr unsigned kGeneralRegisters = 32;
inline constexpr uint64_t kKeptByCallees = 0xffffc000;
inline constexpr uint64_t kReturnAddressMask = ~uint64_t{0};
constexpr unsigned pt_regs_index(unsigned number) { return number == kReturnColumn ? 36 : number; }
#endif

constexpr bool is_callee_saved(unsigned number, bool is_32_bit) {
  return kHostMachine == EM_X86_64 ? is_callee_saved_on_x86(number, is_32_bit)
                                   : (kKeptByCallees >> number & 1) != 0;
}

// A register's number in the file's own DWARF, as the host's.
constexpr uint64_t host_number(uint64_t number, bool is_32_bit) {
  constexpr uint64_t kI386Pc = 8;
  if (!is_32_bit) return number;
  return number < kI386Pc ? from_i386_order(number) : number == kI386Pc ? kReturnColumn : UINT8_MAX;
}

// The registers of one frame, as far as they are known.
class Registers {
 public:
  Registers() = default;
  explicit Registers(std::span<const __u64> pt_regs) {
    for (unsigned number = 0; number < kGeneralRegisters; ++number) take(pt_regs, number);
    take(pt_regs, kReturnColumn);
  }

  [[nodiscard]] std::optional<uint64_t> get(uint64_t number) const {
    const unsigned at = slot(number);
    return (known_ >> at & 1) != 0 ? std::optional(values_[at]) : std::nullopt;
  }
  void set(unsigned number, std::optional<uint64_t> value) {
    const unsigned at = slot(number);
    if (at == kNoSlot) return;
    known_ = (known_ & ~(uint64_t{1} << at)) | uint64_t{value.has_value()} << at;
    values_[at] = value.value_or(0);
  }
  void return_from_call() { known_ &= kKeptByCallees; }

 private:
  static constexpr unsigned kNoSlot = kGeneralRegisters + 1;

  static unsigned slot(uint64_t number) {
    if (number < kGeneralRegisters) return number;
    return number == kReturnColumn ? kGeneralRegisters : kNoSlot;
  }
  void take(std::span<const __u64> pt_regs, unsigned number) {
    if (pt_regs_index(number) < pt_regs.size()) set(number, pt_regs[pt_regs_index(number)]);
  }

  uint64_t known_ = 0;
  std::array<uint64_t, kNoSlot + 1> values_{};
};

}  // namespace bpfsamp::unwind
