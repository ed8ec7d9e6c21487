#include "sources/vector_cpu.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <fstream>

#include <fmt/core.h>

namespace bpfsamp::sources {
namespace {

using query::RegisterSet;

struct RegisterSetInfo {
  RegisterSet set;
  int component;
  const char* fields;
  const char* feature;
};

constexpr RegisterSetInfo kRegisterSets[] = {
    {RegisterSet::kXmm, XSAVE_SSE, "xmm0-15", "SSE"},
    {RegisterSet::kYmm, XSAVE_AVX, "ymm0-15", "AVX"},
    {RegisterSet::kZmm, XSAVE_ZMM16, "zmm0-31 xmm16-31 ymm16-31", "AVX-512"},
    {RegisterSet::kMask, XSAVE_OPMASK, "k0-7", "AVX-512"},
    {RegisterSet::kExtended, XSAVE_APX, "reg.r16-31", "APX"},
    {RegisterSet::kShadowStack, XSAVE_CET_USER, "reg.ssp", "user shadow stacks"},
};

const RegisterSetInfo& info_of(RegisterSet set) {
  return *std::ranges::find(kRegisterSets, set, &RegisterSetInfo::set);
}

#ifdef __x86_64__
// It is supervisor state, so only the kernel can tell whether it is switched on.
bool has_user_shadow_stacks() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("flags")) return line.find(" user_shstk") != std::string::npos;
  }
  return false;
}
#endif

}  // namespace

VectorCpu VectorCpu::detect() {
  VectorCpu cpu;
#ifdef __x86_64__
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  __cpuid(1, eax, ebx, ecx, edx);
  cpu.features = 1 << XSAVE_SSE;
  cpu.has_xsave = (ecx & bit_OSXSAVE) != 0;
  if (!cpu.has_xsave) return cpu;
  asm("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
  cpu.features = eax | uint64_t{has_user_shadow_stacks()} << XSAVE_CET_USER;
  for (int i = XSAVE_AVX; i < XSAVE_COMPONENTS; ++i) {
    __cpuid_count(0xd, i, eax, ebx, ecx, edx);
    cpu.components[i] = {static_cast<__u16>(eax), static_cast<__u16>(ebx),
                         static_cast<__u16>((ecx & 2) != 0 ? 64 : 1)};
  }
#endif
  return cpu;
}

bool VectorCpu::has(RegisterSet set) const {
  return set == RegisterSet::kNone || (features >> info_of(set).component & 1) != 0;
}

Status VectorCpu::check(const query::Plan& plan) const {
  for (const query::FieldUse& field : plan.fields) {
    if (has(field.registers)) continue;
    return unsupported(
        mistake(fmt::format("this machine lacks the register of '{}', which needs {}", field.name,
                            info_of(field.registers).feature),
                "bpfsamp list --registers shows those that it has"));
  }
  return {};
}

std::vector<RegisterGroup> register_groups(const VectorCpu& cpu) {
  if (kHostArch == Arch::kArm64)
    return {{"reg.x0-30 reg.sp reg.pc reg.pstate arg0-5", "arm64", true}};
  if (kHostArch == Arch::kPowerPc) {
    return {{"reg.r0-31 reg.nip reg.msr reg.ctr reg.lr reg.xer reg.ccr arg0-5", "ppc64le", true}};
  }
  std::vector<RegisterGroup> groups = {
      {"reg.ax reg.bx reg.cx reg.dx reg.si reg.di reg.bp reg.sp", "x86-64", true},
      {"reg.r8-15 reg.ip reg.flags arg0-5", "x86-64", true}};
  for (const RegisterSetInfo& info : kRegisterSets) {
    groups.push_back({info.fields, info.feature, cpu.has(info.set)});
  }
  return groups;
}

vector_place place_of(const query::VectorWord& word) {
  const auto at = [](bank its_bank, int index) {
    return vector_place{static_cast<__u8>(its_bank), static_cast<__u8>(index)};
  };
  using File = query::VectorWord::File;
  if (word.file == File::kMask) return at(BANK_MASK, word.number);
  if (word.file == File::kExtended) return at(BANK_EXTENDED, word.number - 16);
  if (word.file == File::kShadowStack) return at(BANK_SSP, 0);
  if (word.number >= 16) return at(BANK_ZMM16, (word.number - 16) * 8 + word.word);
  if (word.word >= 4) return at(BANK_ZMM_HIGH, word.number * 4 + word.word - 4);
  return at(word.word >= 2 ? BANK_YMM_HIGH : BANK_XMM, word.number * 2 + word.word % 2);
}

}  // namespace bpfsamp::sources
