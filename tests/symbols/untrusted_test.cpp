#include <elf.h>

#include <cstring>
#include <random>
#include <span>

#include "fixture.h"

namespace bpfsamp::test {
namespace {

// Asks about places all over the code. Whatever the file holds, each gets a frame with a name.
void expect_answers(const std::string& path, const Extent& code) {
  Symbolizer symbolizer(Detail::kCheap);
  const CodeFile file = code_file(path);
  for (uint64_t i = 0; i < code.size; i += 1 + (code.size / 40)) {
    const Location location = symbolizer.locate(file, code.offset + i);
    ASSERT_FALSE(location.frames.empty());
    ASSERT_FALSE(location.frames[0].function.empty());
    ASSERT_EQ(location.frames[0].function, symbolizer.function(file, code.offset + i));
    (void)symbolizer.variable(file, i * 8);
  }
  EXPECT_LT(symbolizer.memory(), 25 * kMiB);
}

// Changes a few bytes in one of the parts, a round at a time. MUTATION_ROUNDS makes a longer hunt.
void mutate(const TempDir& folder, const std::string& path, std::vector<Extent> parts) {
  const std::string original = must(read_file(path));
  Elf64_Ehdr header;
  memcpy(&header, original.data(), sizeof header);
  parts.push_back({.size = header.e_phoff + (header.e_phnum * sizeof(Elf64_Phdr))});
  parts.push_back({.size = header.e_shnum * sizeof(Elf64_Shdr), .offset = header.e_shoff});
  Extent code = section_extent(path, ".text");
  code = {.size = code.size + 0x200, .offset = code.offset - 0x200};  // With the PLT.
  const char* wanted = getenv("MUTATION_ROUNDS");
  const uint64_t rounds = parse_number(wanted != nullptr ? wanted : "").value_or(100);
  for (uint64_t seed = 0; seed < rounds; ++seed) {
    SCOPED_TRACE(fmt::format("{}, seed {}", path, seed));
    std::mt19937 random(seed);
    expect_answers(folder.write("mutant", mutated(original, parts[seed % parts.size()], random)),
                   code);
  }
}

std::vector<Extent> sections_of(const std::string& path, const std::vector<std::string>& names) {
  std::vector<Extent> parts;
  for (const std::string& name : names) parts.push_back(section_extent(path, name));
  return parts;
}

TEST_F(Names, CorruptTablesCostOnlyNames) {
  for (const char* name : {"bfd_pie", "bfd_fixed", "lld_pie"}) {
    mutate(root, program(name),
           sections_of(program(name), {".symtab", ".strtab", ".debug_info", ".debug_abbrev",
                                       ".debug_line", ".debug_str", ".rela.plt", ".plt"}));
  }
  mutate(root, program("mini"),
         sections_of(program("mini"), {".gnu_debugdata", ".eh_frame_hdr", ".eh_frame", ".dynsym",
                                       ".note.gnu.build-id"}));
}

TEST_F(Names, ACorruptDynamicSegmentCostsOnlyNames) {
  const std::string whole = copy_program("libhot.so", root, "lib.so");
  const std::string original = must(read_file(without_sections(whole)));
  const std::vector<Extent> parts = sections_of(whole, {".dynamic", ".gnu.hash", ".dynsym"});
  Extent code = section_extent(whole, ".text");
  code = {.size = code.size + 0x40, .offset = code.offset - 0x40};  // With the PLT.
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    expect_answers(root.write("mutant", mutated(original, parts[seed % parts.size()], random)),
                   code);
  }
}

TEST_F(Names, ACorruptGoTableCostsOnlyNames) {
  if (!has_program("go")) GTEST_SKIP() << "needs go";
  const std::string path = build_go(root, "go", "-ldflags=-s");
  Extent start = section_extent(path, ".gopclntab");
  start.size = 72;
  mutate(root, path, {start, section_extent(path, ".gopclntab")});
}

TEST_F(Names, ACutFileCostsItsNamesAndOneWarning) {
  const std::string whole = must(read_file(program("bfd_pie")));
  const uint64_t offset = hot_code().offset;
  for (size_t size = 0; size < whole.size(); size += 499) {
    const CodeFile file =
        code_file(root.write("cut" + std::to_string(size), whole.substr(0, size)));
    EXPECT_THAT(describe(names.locate(file, offset)), StartsWith("cut"));
    EXPECT_THAT(names.function(file, offset + 1), StartsWith("cut"));
    EXPECT_THAT(names.take_warnings(), ElementsAre(HasSubstr(file.path))) << size;
  }
  EXPECT_EQ(names.function(code_file(program("bfd_pie")), offset), "hot_a");
}

TEST_F(Names, AFileThatIsOverwrittenNeverLendsItsNewNames) {
  for (const bool read_before : {true, false}) {
    const CodeFile file = code_file(copy_program("bfd_pie", root, "app"));
    if (read_before) {
      EXPECT_THAT(hot_places(file), Contains(hot_loop()));
    }
    copy_program("other", root, "app");
    EXPECT_THAT(hot_places(file), testing::Each(StartsWith("app+0x")));
    ASSERT_EQ(truncate(file.path.c_str(), 100), 0);
    EXPECT_THAT(hot_places(file), testing::Each(StartsWith("app+0x")));
  }
  EXPECT_THAT(names.take_warnings(), Contains(HasSubstr("overwritten")));
}

TEST_F(Names, AFileThatIsOnlyTouchedKeepsItsNames) {
  const CodeFile file = code_file(copy_program("bfd_pie", root, "app"));
  EXPECT_THAT(hot_places(file), Contains(hot_loop()));
  output_of("touch -d yesterday " + file.path);
  EXPECT_THAT(hot_places(file), Contains(hot_loop()));
}

TEST_F(Names, AFloodOfDwarfUnitsIsNotIndexed) {
  const std::string unit("\x08\0\0\0\x04\0\0\0\0\0\x08\0", 12);
  std::string units;
  for (int i = 0; i < 200'000; ++i) units += unit;
  output_of(fmt::format("objcopy --update-section .debug_info={} {} {}", root.write("units", units),
                        program("bfd_pie"), root / "flood"));
  const CodeFile file = code_file(root / "flood");
  EXPECT_EQ(describe(names.locate(file, hot_code().offset)), "hot_a");
  EXPECT_LT(names.memory(), 12 * kMiB);
}

TEST_F(Names, EnormousSectionsAreRefusedWithoutReadingThem) {
  const Extent hot = hot_code();
  for (const std::string section : {".symtab", ".debug_info"}) {
    std::string bytes = must(read_file(program("bfd_pie")));
    const auto* header = reinterpret_cast<const Elf64_Ehdr*>(bytes.data());
    const uint64_t offset = section_extent(program("bfd_pie"), section).offset;
    for (Elf64_Shdr& entry :
         std::span(reinterpret_cast<Elf64_Shdr*>(&bytes[header->e_shoff]), header->e_shnum)) {
      if (entry.sh_offset == offset) entry.sh_size = uint64_t{48} << 30;
    }
    const std::string path = root.write("huge", bytes);
    ASSERT_EQ(truncate(path.c_str(), off_t{100} << 30), 0);
    Symbolizer full(Detail::kFull);
    EXPECT_THAT(describe(full.locate(code_file(path), hot.offset)),
                testing::MatchesRegex(section == ".symtab" ? "huge.0x.* hot.c:.*" : "hot_a"));
    EXPECT_THAT(full.take_warnings(),
                ElementsAre(HasSubstr(section == ".symtab" ? "more than 2000000 symbols"
                                                           : "exceeds 1024 MiB")));
    EXPECT_LT(full.memory(), kMiB);
  }
}

}  // namespace
}  // namespace bpfsamp::test
