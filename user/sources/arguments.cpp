// Which registers arg0 to arg5 are, by the convention of the place where an event fires.
#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include "base/text.h"
#include "query/registers.h"
#include "sources/kinds.h"

namespace bpfsamp::sources {
namespace {

using events::Convention;

std::string_view register_names(Convention convention) {
  if (kHostArch == Arch::kArm64) return "x0 x1 x2 x3 x4 x5";
  if (kHostArch == Arch::kPowerPc) return "r3 r4 r5 r6 r7 r8";
  if (convention == Convention::kGo) return "ax bx cx di si r8";
  return convention == Convention::kSystemCall ? "di si dx r10 r8 r9" : "di si dx cx r8 r9";
}

}  // namespace

Status plan_arguments(Sampling& sampling, const query::Plan& plan) {
  if (plan.registers >> MAX_REGISTERS == 0) return {};
  const std::vector<std::string_view> names = split(register_names(sampling.event.arguments), ' ');
  if (sampling.event.arguments == Convention::kNone) {
    const int first = std::countr_zero(plan.registers >> MAX_REGISTERS);
    return mistake(
        fmt::format(
            "the event '{}' has no 'arg{}': it does not fire where registers hold arguments",
            sampling.event.name, first),
        fmt::format("use a uprobe or a tracepoint of syscalls:, or name a register such as reg.{}",
                    names[first]));
  }
  const std::vector<query::GeneralRegister> registers = query::general_registers(kHostArch);
  for (size_t i = 0; i < names.size(); ++i) {
    sampling.fixed.argument_registers[i] =
        std::ranges::find(registers, fmt::format("reg.{}", names[i]), &query::GeneralRegister::name)
            ->index;
  }
  sampling.fixed.reads_arguments = true;
  return {};
}

}  // namespace bpfsamp::sources
