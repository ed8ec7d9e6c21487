#include "runtimes/runtime.h"

#include <algorithm>
#include <array>

#include "base/arch.h"
#include "binary/elf_file.h"
#include "binary/exports.h"

namespace bpfsamp::runtimes {
namespace {

constexpr std::array kRuntimeTypes = {&kPython, &kHotSpot, &kV8};

}  // namespace

void RuntimeFile::add(std::string name, int64_t value) {
  const auto place = std::ranges::lower_bound(names, name);
  values.insert(values.begin() + (place - names.begin()), value);
  names.insert(place, std::move(name));
}

std::optional<int64_t> RuntimeFile::find(std::string_view prefix) const {
  const size_t index = std::lower_bound(names.begin(), names.end(), prefix) - names.begin();
  if (index >= std::min(names.size(), values.size()) || !names[index].starts_with(prefix))
    return std::nullopt;
  return values[index];
}

const RuntimeType* type_of(uint32_t kind) {
  const auto* const found = std::ranges::find(kRuntimeTypes, kind, &RuntimeType::kind);
  return found == kRuntimeTypes.end() ? nullptr : *found;
}

runtime_kind recognize(const binary::ElfFile& elf) {
  const binary::Exports exports(elf);
  for (const RuntimeType* type : kRuntimeTypes) {
    const bool is_walked = kHostArch == Arch::kX86 || role_of(type->kind) == ROLE_INTERPRETER;
    if (is_walked && exports.find(type->signature)) return type->kind;
  }
  return RUNTIME_NONE;
}

RuntimeFile describe(int fd) {
  const Result<binary::ElfFile> elf = binary::ElfFile::open(fd);
  const RuntimeType* type = elf ? type_of(recognize(*elf)) : nullptr;
  return type != nullptr ? type->describe(*elf) : RuntimeFile{};
}

void anchor_at(const binary::ElfFile& elf, uint64_t address, RuntimeFile& file) {
  file.anchor = elf.layout().offset_of(address).value_or(0) / ANCHOR_ALIGNMENT * ANCHOR_ALIGNMENT;
}

}  // namespace bpfsamp::runtimes
