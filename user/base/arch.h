#pragma once

namespace bpfsamp {

enum class Arch { kX86, kArm64, kPowerPc };

#if defined(__x86_64__)
inline constexpr Arch kHostArch = Arch::kX86;
#elif defined(__aarch64__)
inline constexpr Arch kHostArch = Arch::kArm64;
#elif defined(__powerpc64__)
inline constexpr Arch kHostArch = Arch::kPowerPc;
#else
#error "bpfsamp runs on x86-64, arm64 and ppc64le"
#endif

}  // namespace bpfsamp
