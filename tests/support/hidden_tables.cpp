#include "support/hidden_tables.h"

#include <elf.h>
#include <sys/stat.h>

#include <cstring>
#include <fstream>
#include <sstream>

namespace bpfsamp::test {
namespace {

template <typename Header, typename Segment>
void hide_index(std::string& bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  for (size_t i = 0; i < header.e_phnum; ++i) {
    char* type = &bytes.at(header.e_phoff + (i * sizeof(Segment)));
    const uint32_t index = PT_GNU_EH_FRAME;
    if (std::memcmp(type, &index, sizeof index) == 0) std::memset(type, 0, sizeof index);
  }
}

}  // namespace

void copy_without_tables(const std::string& from, const std::string& to) {
  std::string bytes = (std::ostringstream() << std::ifstream(from).rdbuf()).str();
  if (bytes.at(EI_CLASS) == ELFCLASS64) {
    hide_index<Elf64_Ehdr, Elf64_Phdr>(bytes);
  } else {
    hide_index<Elf32_Ehdr, Elf32_Phdr>(bytes);
  }
  for (const std::string_view section : {".eh_frame", ".debug_frame", ".gnu_debuglink"}) {
    for (size_t at = 0; (at = bytes.find(section, at)) != std::string::npos;) bytes[at] = '_';
  }
  std::ofstream(to) << bytes;
  chmod(to.c_str(), 0755);
}

}  // namespace bpfsamp::test
