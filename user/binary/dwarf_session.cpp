#include "binary/dwarf_session.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/core.h>

#include "binary/section_bytes.h"

namespace bpfsamp::binary {
namespace {

// Empty for a section that this use does not need.
std::string_view dwarf_part(const Section& section, DwarfUse use, DwarfHalf half) {
  constexpr std::array<std::string_view, 8> kParts{"info",        "abbrev", "line_str", "str",
                                                   "str_offsets", "addr",   "ranges",   "rnglists"};
  std::string_view part = section.name;
  if (section.header.sh_type == SHT_NOBITS ||
      (!part.starts_with(".debug_") && !part.starts_with(".zdebug_"))) {
    return {};
  }
  part.remove_prefix(part.find('_') + 1);
  if (half == DwarfHalf::kSplit) {
    if (part == "cu_index") return part;
    if (!part.ends_with(".dwo") || part == "line.dwo") return {};
    part.remove_suffix(strlen(".dwo"));
  }
  const bool is_its_own = use == DwarfUse::kLines
                              ? part == "line"
                              : part == "loc" || part == "loclists" || part == "types";
  return is_its_own || std::ranges::count(kParts, part) > 0 ? part : std::string_view();
}

bool add_section(Elf* elf, uint32_t type, size_t name, std::string_view bytes) {
  Elf_Scn* section = elf_newscn(elf);
  Elf_Data* data = elf_newdata(section);
  if (data == nullptr) return false;
  data->d_buf = const_cast<char*>(bytes.data());
  data->d_size = bytes.size();
  GElf_Shdr header{
      .sh_name = static_cast<uint32_t>(name), .sh_type = type, .sh_size = bytes.size()};
  return gelf_update_shdr(section, &header) != 0;
}

}  // namespace

DwarfSize DwarfSize::of(const ElfFile& elf, DwarfUse use, DwarfHalf half) {
  DwarfSize size;
  for (const Section& section : elf.sections()) {
    if (dwarf_part(section, use, half).empty()) continue;
    const uint64_t bytes = elf.memory_size(section);
    size.bytes += bytes;
    size.compressed |= bytes > section.header.sh_size;
  }
  return size;
}

Result<DwarfSections> read_dwarf(const ElfFile& elf, DwarfUse use, DwarfHalf half) {
  DwarfSections sections;
  for (const Section& section : elf.sections()) {
    const std::string part(dwarf_part(section, use, half));
    if (part.empty()) continue;
    std::string bytes = TRY(section_bytes(elf, section, elf.memory_size(section)));
    // libdw hands out pointers into string sections on trust that they end in a zero.
    if (part.ends_with("str") && !bytes.empty()) bytes.back() = '\0';
    // In a .dwo file, each type unit has a section of its own.
    if ((part == "info" || part == "types") && sections.contains(part)) {
      sections[part] += bytes;
    } else {
      sections.try_emplace(part, std::move(bytes));
    }
  }
  return sections;
}

DwarfViews views_of(const DwarfSections& sections) { return {sections.begin(), sections.end()}; }

Result<DwarfSession> DwarfSession::begin(const DwarfViews& sections) {
  DwarfSession session;
  // libelf wants a descriptor even for a file that it never writes.
  const Fd unused(eventfd(0, EFD_CLOEXEC));
  session.elf_.reset(elf_begin(unused.get(), ELF_C_WRITE, nullptr));
  Elf* elf = session.elf_.get();
  Elf64_Ehdr* header = elf64_newehdr(elf);
  bool is_whole = header != nullptr;
  std::string& names = *session.section_names_;
  for (const auto& [part, bytes] : sections) {
    is_whole = is_whole && add_section(elf, SHT_PROGBITS, names.size(), bytes);
    names += ".debug_" + part + '\0';
  }
  if (!is_whole || !add_section(elf, SHT_STRTAB, 0, names)) {
    return failure(fmt::format("libelf cannot hold its DWARF: {}", elf_errmsg(-1)));
  }
  header->e_ident[EI_CLASS] = ELFCLASS64;
  header->e_ident[EI_DATA] = ELFDATA2LSB;
  header->e_shstrndx = sections.size() + 1;
  session.dwarf_.reset(dwarf_begin_elf(elf, DWARF_C_READ, nullptr));
  elf_cntl(elf, ELF_C_FDDONE);
  if (!session.dwarf_)
    return failure(fmt::format("libdw cannot read its DWARF: {}", dwarf_errmsg(-1)));
  return session;
}

Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? value : 0;
}

std::string_view text_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
  if (text == nullptr) return {};
  return {text, strnlen(text, FileRange::kMaxTextBytes)};
}

}  // namespace bpfsamp::binary
