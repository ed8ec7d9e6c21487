#include "binary/code_file.h"

#include "base/confined_open.h"
#include "binary/debug_file.h"
#include "binary/elf_file.h"

namespace bpfsamp::binary {

CodeFile::Early CodeFile::Early::of(const CodeFile& file) {
  Early early;
  if (file.kind == Kind::kAnonymous) {
    if (file.root) early.tmp_folder = find_in_root(file.root->get(), "/tmp").value_or(Fd());
    return early;
  }
  if (const Result<ElfFile> elf = ElfFile::open(file.fd.get())) {
    early.build_id = elf->build_id();
    early.linked_debug_file = open_linked_debug_file(file, *elf);
  }
  return early;
}

}  // namespace bpfsamp::binary
