#include "events/cpuid.h"

#include <regex.h>
#include <sys/auxv.h>
#if defined(__x86_64__)
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/core.h>

#include "base/files.h"
#include "base/text.h"

namespace bpfsamp::events {
namespace {

std::optional<uint64_t> parse_hex(std::string_view text) {
  return parse_digits(text.substr(lower_case(text).starts_with("0x") ? 2 : 0), 16);
}

CpuId numbered_cpuid(uint64_t number) {
  // A MIDR has its implementer in the top byte, where a PVR has zeros.
  if (number >> 24 != 0) return {Arch::kArm64, fmt::format("{:#018x}", number), number};
  return {Arch::kPowerPc, fmt::format("{:#010x}", number), number};
}

std::optional<CpuId> parse_x86_cpuid(const std::vector<std::string_view>& parts) {
  const auto family = parse_digits(parts[1], 10);
  if (!family) return std::nullopt;
  std::string_view vendor = parts[0];
  for (const std::string_view known : {"GenuineIntel", "AuthenticAMD", "HygonGenuine"}) {
    if (lower_case(known) == lower_case(vendor)) vendor = known;
  }
  CpuId id{Arch::kX86, fmt::format("{}-{}", vendor, *family)};
  for (size_t i = 2; i < parts.size(); ++i) {
    const auto number = parse_hex(parts[i]);
    if (!number) return std::nullopt;
    id.text += fmt::format("-{:X}", *number);
  }
  return id;
}

Result<bool> midr_matches(const CpuId& id, const MapfileRow& row) {
  constexpr uint64_t kVariantAndRevision = 0xf0000f;
  const auto wanted = parse_hex(row.pattern);
  if (!wanted) return mistake(fmt::format("{}: '{}' is not a MIDR", row.place, row.pattern));
  return (id.number & ~kVariantAndRevision) == (*wanted & ~kVariantAndRevision) &&
         (id.number & kVariantAndRevision) >= (*wanted & kVariantAndRevision);
}

Result<bool> pattern_matches(const CpuId& id, const MapfileRow& row) {
  // Compiling is the costly part of a look-up, and most rows differ before any special character.
  if (row.pattern.find_first_of("|?*{") == std::string::npos) {
    const std::string start = row.pattern.substr(0, row.pattern.find_first_of("([.+\\^$"));
    if (!lower_case(id.text).starts_with(lower_case(start))) return false;
  }
  // Only a few x86 rows name the stepping.
  const std::string pattern = fmt::format("^({})(-[0-9A-F]+)?$", row.pattern);
  regex_t compiled;
  if (regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
    return mistake(fmt::format("{}: '{}' is not a regular expression", row.place, row.pattern));
  }
  const bool matches = regexec(&compiled, id.text.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matches;
}

}  // namespace

Result<CpuId> parse_cpuid(std::string_view text) {
  const std::vector<std::string_view> parts = split(text, '-');
  if (parts.size() == 3 || parts.size() == 4) {
    if (auto id = parse_x86_cpuid(parts)) return *id;
  } else if (const auto number = parse_hex(trim(text)); number && *number <= UINT32_MAX) {
    return numbered_cpuid(*number);
  }
  return mistake(fmt::format("'{}' is not a CPU identifier", text),
                 "write VENDOR-FAMILY-MODEL-STEPPING as in GenuineIntel-6-8F-8, an arm64 MIDR such "
                 "as 0x410fd0c0, or a POWER PVR such as 0x004e1202");
}

Result<CpuId> read_midr(const std::string& sysfs, int cpu) {
  return parse_cpuid(TRY(read_value(
      fmt::format("{}/devices/system/cpu/cpu{}/regs/identification/midr_el1", sysfs, cpu))));
}

CpuId host_cpuid() {
#if defined(__x86_64__)
  std::array<unsigned, 3> vendor{};
  unsigned version = 0;
  std::array<unsigned, 3> unused{};
  __cpuid(0, version, vendor[0], vendor[2], vendor[1]);
  __cpuid(1, version, unused[0], unused[1], unused[2]);
  unsigned family = version >> 8 & 0xf;
  unsigned model = version >> 4 & 0xf;
  if (family == 0xf) family += version >> 20 & 0xff;
  if (family >= 6) model |= (version >> 16 & 0xf) << 4;
  const std::string_view name(reinterpret_cast<const char*>(vendor.data()), sizeof vendor);
  return {Arch::kX86, fmt::format("{}-{}-{:X}-{:X}", trim(name), family, model, version & 0xf)};
#elif defined(__powerpc64__)
  constexpr uint64_t kCompatibilityMode = 0x00ffffff;
  const auto* platform = reinterpret_cast<const char*>(getauxval(AT_PLATFORM));
  const auto* base = reinterpret_cast<const char*>(getauxval(AT_BASE_PLATFORM));
  if (platform != nullptr && base != nullptr && strcmp(platform, base) != 0) {
    return numbered_cpuid(kCompatibilityMode);
  }
  uint64_t version = 0;
  asm("mfpvr %0" : "=r"(version));  // The kernel emulates it.
  return numbered_cpuid(version & 0x00ffffff);
#else
  return {kHostArch, "unknown"};
#endif
}

Result<std::string> match_cpuid(const CpuId& id, const std::vector<MapfileRow>& rows) {
  for (const MapfileRow& row : rows) {
    if (TRY(id.arch == Arch::kArm64 ? midr_matches(id, row) : pattern_matches(id, row))) {
      return row.table;
    }
  }
  return "";
}

}  // namespace bpfsamp::events
