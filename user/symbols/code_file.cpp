#include "symbols/code_file.h"

#include "symbols/elf_file.h"

namespace bpfsamp::symbols {

std::string build_id_of(int fd) {
  const Result<ElfFile> elf = ElfFile::open(fd);
  return elf ? elf->build_id() : "";
}

}  // namespace bpfsamp::symbols
