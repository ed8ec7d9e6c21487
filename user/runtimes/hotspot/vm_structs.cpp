#include "runtimes/hotspot/vm_structs.h"

#include "binary/exports.h"

namespace bpfsamp::runtimes {

RuntimeFile VmStructs::describe(const binary::ElfFile& elf) {
  RuntimeFile file;
  const binary::Exports exports(elf);
  const auto entry = exports.find("JNI_CreateJavaVM");
  if (!entry) return file;
  anchor_at(elf, entry->st_value, file);
  exports.for_each("gHotSpotVM", [&](std::string_view name, const Elf64_Sym& symbol) {
    file.add(std::string(name),
             static_cast<int64_t>(symbol.st_value -
                                  (entry->st_value / ANCHOR_ALIGNMENT * ANCHOR_ALIGNMENT)));
  });
  return file;
}

VmStructs::VmStructs(const RuntimeFile& file, Memory& memory, uint64_t anchor_address) {
  constexpr int kMaxEntries = 8192;
  const auto value = [&](const std::string& name) {
    const std::optional<int64_t> place = file.find(name);
    return place ? memory.word(anchor_address + *place) : 0;
  };
  const auto for_each_entry = [&](const std::string& table, auto visit) {
    const auto column = [&](const char* name) { return value(table + "Entry" + name); };
    const uint64_t stride = column("ArrayStride");
    uint64_t entry = value(table + "s");
    for (int i = 0; i < kMaxEntries; ++i, entry += stride) {
      const auto cell = [&](const char* name) { return memory.word(entry + column(name)); };
      std::string type = memory.text(cell("TypeNameOffset"));
      if (type.empty()) break;
      visit(std::move(type), cell);
    }
  };
  for_each_entry("Struct", [&](std::string type, auto cell) {
    const bool is_static = static_cast<uint32_t>(cell("IsStaticOffset")) != 0;
    entries_[std::move(type) + "::" + memory.text(cell("FieldNameOffset"))] =
        is_static ? cell("AddressOffset") - anchor_address : cell("OffsetOffset");
  });
  for_each_entry(
      "Type", [&](std::string type, auto cell) { entries_[std::move(type)] = cell("SizeOffset"); });
}

std::optional<int64_t> VmStructs::find(std::string_view name) const {
  const auto found = entries_.find(std::string(name));
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

int64_t VmStructs::need(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (const std::optional<int64_t> found = find(name)) return *found;
  }
  lacking_ = *names.begin();
  return 0;
}

}  // namespace bpfsamp::runtimes
