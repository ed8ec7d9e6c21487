#include "events/breakpoint.h"

#include <linux/hw_breakpoint.h>

#include <bit>

#include <fmt/core.h>

#include "base/arch.h"
#include "base/text.h"
#include "events/spec.h"

namespace bpfsamp::events {
namespace {

constexpr const char* kBreakpointSyntax = "write mem:0xADDRESS[/LENGTH][:r, w, rw or x]";

Result<uint32_t> parse_access(const std::string& letters) {
  if (letters == "rw" || letters == "wr") return HW_BREAKPOINT_RW;
  if (letters == "w") return HW_BREAKPOINT_W;
  if (letters == "x" && kHostArch == Arch::kPowerPc) {
    return mistake("POWER has no breakpoints on execution", "use uprobe:PATH:SYMBOL");
  }
  if (letters == "x") return HW_BREAKPOINT_X;
  if (letters != "r") {
    return mistake(fmt::format("a breakpoint cannot watch for '{}'", letters),
                   "choose r, w, rw or x; data and execution need one breakpoint each");
  }
  if (kHostArch == Arch::kX86) return mistake("x86 cannot watch for reads alone", "use :rw");
  return HW_BREAKPOINT_R;
}

// The only length that the kernel accepts for an instruction.
constexpr uint64_t kInstructionLength = kHostArch == Arch::kArm64 ? 4 : sizeof(long);

Status check_length(const perf_event_attr& attr) {
  if (attr.bp_type == HW_BREAKPOINT_X) return {};
  if (attr.bp_len == 0) return mistake("a breakpoint's length cannot be 0", kBreakpointSyntax);
  if (kHostArch != Arch::kX86) return {};
  if (!std::has_single_bit(attr.bp_len)) {
    return mistake(fmt::format("a breakpoint cannot cover {} bytes", attr.bp_len),
                   "use a length of 1, 2, 4 or 8");
  }
  if (attr.bp_addr % attr.bp_len != 0) {
    return mistake(fmt::format("{:#x} is not aligned to the length {}", attr.bp_addr, attr.bp_len),
                   "use a shorter length");
  }
  return {};
}

}  // namespace

Result<Counter> breakpoint_counter(std::string_view text, std::string& modifiers) {
  auto [place, rest] = split_prefix(text);
  Counter counter{.pmu = "breakpoint", .supplies = {.address = true}};
  perf_event_attr& attr = counter.attr;
  attr.type = PERF_TYPE_BREAKPOINT;
  attr.bp_type = HW_BREAKPOINT_RW;
  if (const Prefixed access = split_prefix(rest); access.prefix.find_first_of("rwx") == 0) {
    attr.bp_type = TRY(parse_access(access.prefix));
    rest = access.rest;
  }
  modifiers += rest;

  const size_t slash = place.find('/');
  const auto address = parse_number(place.substr(0, slash));
  if (!address) return mistake(fmt::format("'{}' is not an address", place), kBreakpointSyntax);
  attr.bp_addr = *address;
  if (slash != std::string::npos) {
    const auto length = parse_number(place.substr(slash + 1));
    if (!length) return mistake(fmt::format("'{}' has no valid length", place), kBreakpointSyntax);
    attr.bp_len = *length;
  } else {
    // perf's four bytes, or as many as the alignment allows.
    attr.bp_len = uint64_t{1} << std::countr_zero(*address | HW_BREAKPOINT_LEN_4);
  }
  if (attr.bp_type == HW_BREAKPOINT_X) attr.bp_len = kInstructionLength;
  TRY(check_length(attr));
  return counter;
}

}  // namespace bpfsamp::events
