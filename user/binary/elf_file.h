#pragma once

#include <gelf.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "binary/file_range.h"

namespace bpfsamp::binary {

struct Section {
  std::string name;
  GElf_Shdr header;
  Elf_Scn* handle;
};

struct Compression {
  uint32_t method;  // An ELFCOMPRESS_ number.
  uint64_t header_size;
  uint64_t inflated_size;
};

// Converts between file offsets and the addresses that the linker gave.
class LoadLayout {
 public:
  LoadLayout() = default;
  explicit LoadLayout(std::span<const GElf_Phdr> segments);

  [[nodiscard]] std::optional<uint64_t> address_of(uint64_t offset) const;
  // Only in segments with all of these PF_ `flags`.
  [[nodiscard]] std::optional<uint64_t> offset_of(uint64_t address, uint32_t flags = 0) const;
  // Where the first mapping of the file starts.
  [[nodiscard]] uint64_t lowest_address() const;

 private:
  std::vector<GElf_Phdr> loads_;
};

// An untrusted ELF file. It is read with pread and never mapped, so cutting or rewriting it makes
// reads fail instead of raising SIGBUS. For one thread at a time.
class ElfFile {
 public:
  // Borrows the descriptor, which must outlive the result. Reads only the headers.
  [[nodiscard]] static Result<ElfFile> open(int fd);
  [[nodiscard]] static Result<ElfFile> adopt(Fd fd);

  // For libelf and libdw. Whatever they read of a section stays in memory as long as this object:
  // check memory_size() first.
  [[nodiscard]] Elf* get() const { return elf_.get(); }
  [[nodiscard]] int fd() const { return fd_; }
  // Keeps an adopted descriptor open beyond this object; else null.
  [[nodiscard]] const std::shared_ptr<const Fd>& owned_fd() const { return owned_; }
  [[nodiscard]] bool is_64_bit() const { return header_.e_ident[EI_CLASS] == ELFCLASS64; }
  [[nodiscard]] uint64_t symbol_size() const {
    return is_64_bit() ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
  }
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] const GElf_Ehdr& header() const { return header_; }
  [[nodiscard]] const LoadLayout& layout() const { return layout_; }
  [[nodiscard]] const std::vector<GElf_Phdr>& segments() const { return segments_; }
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }

  // The first one, or null. A section that has no content in this file (SHT_NOBITS) is not found.
  [[nodiscard]] const GElf_Phdr* segment(uint32_t type) const;
  [[nodiscard]] const Section* section(std::string_view name) const;
  [[nodiscard]] const Section* section_of_type(uint32_t type) const;
  // Empty if the section is stored as it is.
  [[nodiscard]] std::optional<Compression> compression(const Section& section) const;
  // What the section takes once it is read and, if compressed, inflated.
  [[nodiscard]] uint64_t memory_size(const Section& section) const;

  // False unless all of it could be read. Nothing stays in memory.
  [[nodiscard]] bool read_into(uint64_t offset, void* buffer, size_t size) const;
  // Fails beyond `limit` bytes or the end of the file.
  [[nodiscard]] Result<std::string> read(uint64_t offset, uint64_t size, uint64_t limit) const;
  // These outlive this object, but not its descriptor.
  [[nodiscard]] FileRange content() const { return {fd_, 0, size_}; }
  [[nodiscard]] FileRange content(const Section& section) const {
    return content().from(section.header.sh_offset, section.header.sh_size);
  }
  // From a load address to the end of the file. Empty if no segment holds it.
  [[nodiscard]] FileRange content_at(uint64_t address) const {
    return content().from(layout_.offset_of(address).value_or(UINT64_MAX));
  }
  // The section that sh_link names, such as the strings of a symbol table; or null.
  [[nodiscard]] const Section* linked(const Section& section) const;

  // The content of the first such note in a segment; empty if there is none.
  [[nodiscard]] std::string note(std::string_view owner, uint32_t type) const;
  // In hexadecimal; empty if there is none.
  [[nodiscard]] std::string build_id() const;

 private:
  struct End {
    void operator()(Elf* elf) const { elf_end(elf); }
  };

  ElfFile() = default;
  [[nodiscard]] Status check_table_sizes() const;
  void read_sections();

  std::shared_ptr<const Fd> owned_;
  int fd_ = -1;
  uint64_t size_ = 0;
  std::unique_ptr<Elf, End> elf_;
  GElf_Ehdr header_{};
  std::vector<GElf_Phdr> segments_;
  std::vector<Section> sections_;
  LoadLayout layout_;
};

}  // namespace bpfsamp::binary
