#pragma once

#include <elf.h>
#include <linux/types.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace bpfsamp::unwind {

// Registers by DWARF number. kFromPtRegs gives the index in user_pt_regs of each.
#if defined(__x86_64__)
inline constexpr uint16_t kHostMachine = EM_X86_64;
inline constexpr unsigned kFp = 6;
inline constexpr unsigned kSp = 7;
inline constexpr unsigned kReturnColumn = 16;  // Holds the pc within a frame.
inline constexpr unsigned kGeneralRegisters = 16;
inline constexpr uint64_t kCalleeSaved = 0xf048;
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
inline constexpr uint64_t kCalleeSaved = 0x3ff80000;
// Pointer authentication signs return addresses in the bits above.
inline constexpr uint64_t kReturnAddressMask = (uint64_t{1} << 48) - 1;
constexpr unsigned pt_regs_index(unsigned number) { return number; }
#else
inline constexpr uint16_t kHostMachine = EM_PPC64;
inline constexpr unsigned kFp = 31;
inline constexpr unsigned kSp = 1;
inline constexpr unsigned kReturnColumn = 65;
inline constexpr unsigned kGeneralRegisters = 32;
inline constexpr uint64_t kCalleeSaved = 0xffffc000;
inline constexpr uint64_t kReturnAddressMask = ~uint64_t{0};
constexpr unsigned pt_regs_index(unsigned number) { return number == kReturnColumn ? 36 : number; }
#endif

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
  void keep_callee_saved() { known_ &= kCalleeSaved; }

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
