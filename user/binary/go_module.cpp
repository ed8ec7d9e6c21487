#include "binary/go_module.h"

#include <array>
#include <cstring>

#include "base/files.h"
#include "binary/dynamic_tables.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kMaxGoFunctions = 2'000'000;
constexpr uint64_t kMaxGoSearchBytes = 256 * kMiB;
constexpr int kMaxGoCandidates = 64;

// The start of the runtime's moduledata.
using ModuleWords = std::array<uint64_t, 41>;

// Where to search: these sections or, without any, the segments that have these flags.
std::vector<GElf_Phdr> go_places(const ElfFile& elf, std::initializer_list<const char*> sections,
                                 uint32_t flags) {
  constexpr size_t kMaxPlaces = 8;
  std::vector<GElf_Phdr> places;
  for (const char* name : sections) {
    if (const Section* section = elf.section(name)) {
      const GElf_Shdr& header = section->header;
      places.push_back(
          {.p_offset = header.sh_offset, .p_vaddr = header.sh_addr, .p_filesz = header.sh_size});
    }
  }
  for (const GElf_Phdr& segment : elf.segments()) {
    if (elf.sections().empty() && segment.p_type == PT_LOAD && (segment.p_flags & flags) == flags &&
        places.size() < kMaxPlaces) {
      places.push_back(segment);
    }
  }
  return places;
}

// The address of the first aligned word that `matches(word)`, and of which `accept(address)` holds.
template <typename Matches, typename Accept>
std::optional<uint64_t> find_word(const ElfFile& elf, const std::vector<GElf_Phdr>& places,
                                  Matches matches, Accept accept) {
  constexpr uint64_t kPiece = 64 << 10;
  std::optional<uint64_t> found;
  int candidates = 0;
  for (const GElf_Phdr& place : places) {
    const FileRange range =
        elf.content().from(place.p_offset, std::min(place.p_filesz, kMaxGoSearchBytes));
    for (uint64_t piece = -place.p_vaddr % 8; !found && piece < range.size(); piece += kPiece) {
      uint64_t address = place.p_vaddr + piece;
      range.from(piece, kPiece).for_each<uint64_t>([&](uint64_t word) {
        if (!found && matches(word) && ++candidates <= kMaxGoCandidates && accept(address))
          found = address;
        address += sizeof word;
      });
    }
  }
  return found;
}

// A C linker merges the table of a position-independent program into .data.rel.ro.
std::optional<uint64_t> find_go_header(const ElfFile& elf) {
  const auto is_first_word = [](uint64_t word) {
    GoHeader header{};
    memcpy(&header, &word, sizeof word);
    return (header.magic == GoHeader::kGo118Magic || header.magic == GoHeader::kGo120Magic) &&
           header.zero == 0 && header.pointer_size == 8;
  };
  const auto is_header = [&](uint64_t address) {
    const std::optional<GoHeader> header = elf.content_at(address).get<GoHeader>(0);
    return header && header->names < header->unit_files && header->unit_files < header->records &&
           header->records < elf.size();
  };
  return find_word(elf,
                   go_places(elf, {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"}, PF_R),
                   is_first_word, is_header);
}

// The moduledata starts with pointers to the table and its names. lld leaves the pointers of a
// position-independent program zero, and has their values only in the relocations.
std::optional<ModuleWords> find_module_data(const ElfFile& elf, uint64_t table,
                                            const GoHeader& header) {
  constexpr size_t kNamesSizeWord = 2;
  std::optional<ModuleWords> words;
  const auto read_words = [&](uint64_t address) {
    words = elf.content_at(address).get<ModuleWords>(0);
    // The names may be followed by padding.
    if (words && header.unit_files - header.names - (*words)[kNamesSizeWord] >= 64) words.reset();
    return words.has_value();
  };
  const auto is_table = [table](uint64_t word) { return word == table; };
  if (find_word(elf, go_places(elf, {".go.module", ".noptrdata"}, PF_W), is_table, read_words))
    return words;

  const FileRange relocations = DynamicTables::of(elf).relocations.from(0, kMaxGoSearchBytes);
  uint64_t start = 0;
  int candidates = 0;
  relocations.for_each<Elf64_Rela>([&](const Elf64_Rela& relocation) {
    if (!words && is_table(relocation.r_addend) && ++candidates <= kMaxGoCandidates)
      read_words(start = relocation.r_offset);
  });
  if (!words) return std::nullopt;
  relocations.for_each<Elf64_Rela>([&](const Elf64_Rela& relocation) {
    const uint64_t index = (relocation.r_offset - start) / 8;
    if (index < words->size()) (*words)[index] = relocation.r_addend;
  });
  return words;
}

}  // namespace

bool is_go_program(const ElfFile& elf) {
  if (!elf.sections().empty()) {
    return elf.section(".go.buildinfo") != nullptr || elf.section(".gopclntab") != nullptr ||
           elf.section(".data.rel.ro.gopclntab") != nullptr;
  }
  constexpr uint32_t kGoBuildId = 4;
  return !elf.note("Go", kGoBuildId).empty();
}

std::optional<GoModule> GoModule::find(const ElfFile& elf) {
  constexpr size_t kTextWord = 22;
  const std::optional<uint64_t> address = is_go_program(elf) ? find_go_header(elf) : std::nullopt;
  if (!address) return std::nullopt;
  const FileRange table = elf.content_at(*address);
  const GoHeader header = table.get<GoHeader>(0).value_or(GoHeader{});
  if (header.functions > kMaxGoFunctions) return std::nullopt;
  GoModule module{header, table, header.text};
  if (const std::optional<ModuleWords> words = find_module_data(elf, *address, header)) {
    if (module.text == 0) module.text = (*words)[kTextWord];
    module.function_data =
        elf.content_at((*words)[header.magic == GoHeader::kGo120Magic ? 40 : 38]);
  }
  return module.text != 0 ? std::optional(module) : std::nullopt;
}

}  // namespace bpfsamp::binary
