#include "query/registers.h"

#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/text.h"

namespace bpfsamp::query {
namespace {

using RegisterList = std::vector<GeneralRegister>;

RegisterList x86_registers() {
  RegisterList list = {
      {"reg.ip", 16}, {"reg.rip", 16}, {"reg.flags", 18}, {"reg.rflags", 18}, {"reg.eflags", 18}};
  const RegisterList legacy = {{"ax", 10}, {"bx", 5},  {"cx", 11}, {"dx", 12},
                               {"si", 13}, {"di", 14}, {"bp", 4},  {"sp", 19}};
  for (const auto& [name, index, width] : legacy) {
    list.insert(list.end(),
                {{"reg." + name, index}, {"reg.r" + name, index}, {"reg.e" + name, index, 32}});
  }
  int number = 8;
  for (const int index : {9, 8, 7, 6, 3, 2, 1, 0}) {
    const std::string name = fmt::format("reg.r{}", number++);
    list.insert(list.end(), {{name, index}, {name + 'd', index, 32}});
  }
  return list;
}

RegisterList arm64_registers() {
  RegisterList list = {{"reg.fp", 29}, {"reg.lr", 30},     {"reg.sp", 31},   {"reg.pc", 32},
                       {"reg.ip", 32}, {"reg.pstate", 33}, {"reg.flags", 33}};
  for (int i = 0; i <= 30; ++i) {
    list.insert(list.end(), {{fmt::format("reg.x{}", i), i}, {fmt::format("reg.w{}", i), i, 32}});
  }
  return list;
}

RegisterList powerpc_registers() {
  RegisterList list = {{"reg.sp", 1},   {"reg.nip", 32}, {"reg.ip", 32},
                       {"reg.msr", 33}, {"reg.ctr", 35}, {"reg.link", 36},
                       {"reg.lr", 36},  {"reg.xer", 37}, {"reg.ccr", 38}};
  for (int i = 0; i <= 31; ++i) list.push_back({fmt::format("reg.r{}", i), i});
  return list;
}

struct RegisterFamily {
  std::string_view prefix;
  RegisterSet set;
  VectorWord::File file;
  uint64_t count;
  int width;
};

constexpr RegisterFamily kFamilies[] = {
    {"xmm", RegisterSet::kXmm, VectorWord::File::kVector, 32, 128},
    {"ymm", RegisterSet::kYmm, VectorWord::File::kVector, 32, 256},
    {"zmm", RegisterSet::kZmm, VectorWord::File::kVector, 32, 512},
    {"k", RegisterSet::kMask, VectorWord::File::kMask, 8, 64},
    {"reg.r", RegisterSet::kExtended, VectorWord::File::kExtended, 32, 64},
};

struct FamilyMember {
  const RegisterFamily* family;
  uint64_t number;
  std::string_view name;
  std::string_view lane;  // What follows the name.
};

std::optional<FamilyMember> family_member(std::string_view name) {
  for (const RegisterFamily& family : kFamilies) {
    if (!name.starts_with(family.prefix)) continue;
    const std::string_view head = name.substr(0, name.find_first_of(".[", family.prefix.size()));
    if (const auto number = parse_digits(head.substr(family.prefix.size()), 10)) {
      return FamilyMember{&family, *number, head, name.substr(head.size())};
    }
  }
  return std::nullopt;
}

Status select_lanes(const FamilyMember& member, VectorField& field) {
  constexpr std::string_view kLaneTypes[] = {".u8", ".u16", ".u32", ".u64", ".f32", ".f64"};
  const std::string_view type = member.lane.substr(0, member.lane.find('['));
  const std::string_view index = member.lane.substr(type.size());
  field.is_float = type.starts_with(".f");
  if (std::ranges::count(kLaneTypes, type) == 0 || (index.empty() && !field.is_float)) {
    return mistake(
        fmt::format("'{}{}' does not name a lane", member.name, member.lane),
        fmt::format("write {}.u64[0]; the lane types are u8 u16 u32 u64 f32 f64", member.name));
  }
  field.lane_width = static_cast<int>(*parse_digits(type.substr(2), 10));
  const int lanes = member.family->width / field.lane_width;
  if (index.empty()) {
    field.lanes = lanes;
    return {};
  }
  const auto lane = parse_digits(index.substr(1, index.size() - 2), 10);
  if (!lane || *lane >= static_cast<uint64_t>(lanes)) {
    return mistake(fmt::format("the lane of {}{} is out of range", member.name, member.lane),
                   fmt::format("{}{} has the lanes 0 to {}", member.name, type, lanes - 1));
  }
  field.first_lane = static_cast<int>(*lane);
  return {};
}

}  // namespace

std::vector<GeneralRegister> general_registers(Arch arch) {
  RegisterList list = arch == Arch::kX86     ? x86_registers()
                      : arch == Arch::kArm64 ? arm64_registers()
                                             : powerpc_registers();
  for (int i = 0; i < MAX_ARGUMENTS; ++i)
    list.push_back({fmt::format("arg{}", i), MAX_REGISTERS + i});
  return list;
}

bool is_vector_field(std::string_view name, Arch arch) {
  const auto member = family_member(name);
  if (!member) return name == "reg.ssp";
  return member->family->set != RegisterSet::kExtended ||
         (arch == Arch::kX86 && member->number >= 16);
}

Result<VectorField> parse_vector_field(std::string_view name, Arch arch) {
  if (arch != Arch::kX86) return mistake(fmt::format("{} exists only on x86", name));
  const auto member = family_member(name);
  if (!member) return VectorField{RegisterSet::kShadowStack, VectorWord::File::kShadowStack, 0};
  const RegisterFamily& family = *member->family;
  if (member->number >= family.count) {
    return mistake(fmt::format("there is no register {}", member->name),
                   fmt::format("the last is {}{}", family.prefix, family.count - 1));
  }
  VectorField field{family.set, family.file, static_cast<int>(member->number)};
  if (family.file == VectorWord::File::kVector) {
    if (field.number >= 16) field.set = RegisterSet::kZmm;  // AVX-512 added these.
    TRY(select_lanes(*member, field));
  } else if (!member->lane.empty()) {
    return mistake(fmt::format("{} has no lanes", member->name),
                   fmt::format("take a bit with {} >> N & 1", member->name));
  }
  return field;
}

}  // namespace bpfsamp::query
