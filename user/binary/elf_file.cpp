#include "binary/elf_file.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/files.h"

namespace bpfsamp::binary {
namespace {

// Linked programs have dozens of each, and libelf allocates for all of them at once.
constexpr size_t kMaxSections = 8192;
constexpr size_t kMaxSegments = 1024;
constexpr size_t kMaxSectionNameBytes = 64;
constexpr size_t kMaxNoteBytes = size_t{16} << 10;
constexpr size_t kMaxBuildIdBytes = 64;

template <typename Header>
bool has_modest_tables(const Header& header) {
  // A count of 0 beside an offset announces a 32-bit count elsewhere.
  return header.e_shnum <= kMaxSections && (header.e_shnum != 0 || header.e_shoff == 0) &&
         header.e_phnum <= kMaxSegments;
}

std::string find_note(Elf* elf, uint64_t offset, uint64_t size, uint64_t alignment,
                      std::string_view owner, uint32_t type) {
  Elf_Data* notes =
      elf_getdata_rawchunk(elf, static_cast<int64_t>(offset), std::min(size, kMaxNoteBytes),
                           alignment == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  if (notes == nullptr) return {};
  const char* bytes = static_cast<const char*>(notes->d_buf);
  GElf_Nhdr note;
  size_t name = 0;
  size_t content = 0;
  for (size_t next = 0; (next = gelf_getnote(notes, next, &note, &name, &content)) != 0;) {
    if (note.n_type == type &&
        owner == std::string_view(bytes + name, strnlen(bytes + name, note.n_namesz))) {
      return {bytes + content, note.n_descsz};
    }
  }
  return {};
}

}  // namespace

LoadLayout::LoadLayout(std::span<const GElf_Phdr> segments) {
  for (const GElf_Phdr& segment : segments) {
    if (segment.p_type == PT_LOAD) loads_.push_back(segment);
  }
}

std::optional<uint64_t> LoadLayout::address_of(uint64_t offset) const {
  for (const GElf_Phdr& load : loads_) {
    if (offset - load.p_offset < load.p_filesz) return offset - load.p_offset + load.p_vaddr;
  }
  return std::nullopt;
}

std::optional<uint64_t> LoadLayout::offset_of(uint64_t address, uint32_t flags) const {
  for (const GElf_Phdr& load : loads_) {
    if ((load.p_flags & flags) != flags) continue;
    if (address - load.p_vaddr < load.p_filesz) return address - load.p_vaddr + load.p_offset;
  }
  return std::nullopt;
}

uint64_t LoadLayout::lowest_address() const {
  if (loads_.empty()) return 0;
  const auto page = static_cast<uint64_t>(getpagesize());
  return std::ranges::min(loads_, {}, &GElf_Phdr::p_vaddr).p_vaddr / page * page;
}

Result<ElfFile> ElfFile::open(int fd) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  // FUSE refuses fstat() to all but the user who mounted it.
  const off_t size = lseek(fd, 0, SEEK_END);
  if (size < 0) return failure("the file is out of reach");
  ElfFile file;
  file.fd_ = fd;
  file.size_ = size;
  TRY(file.check_table_sizes());
  file.elf_.reset(elf_begin(fd, ELF_C_READ, nullptr));
  if (!file.elf_ || gelf_getehdr(file.get(), &file.header_) == nullptr) {
    return failure(fmt::format("its ELF header is corrupt: {}", elf_errmsg(-1)));
  }
  file.segments_.resize(file.header_.e_phnum);
  for (int i = 0; i < file.header_.e_phnum; ++i) {
    if (gelf_getphdr(file.get(), i, &file.segments_[i]) == nullptr) {
      return failure(fmt::format("its program headers are corrupt: {}", elf_errmsg(-1)));
    }
  }
  file.layout_ = LoadLayout(file.segments_);
  file.read_sections();
  return file;
}

Result<ElfFile> ElfFile::adopt(Fd fd) {
  ElfFile file = TRY(open(fd.get()));
  file.owned_ = std::make_shared<const Fd>(std::move(fd));
  return file;
}

Status ElfFile::check_table_sizes() const {
  Elf64_Ehdr wide{};
  if (!read_into(0, &wide, sizeof wide) || memcmp(wide.e_ident, ELFMAG, SELFMAG) != 0) {
    return failure("it is not an ELF file");
  }
  static_assert(std::endian::native == std::endian::little);
  if (wide.e_ident[EI_DATA] != ELFDATA2LSB) return failure("it is for another kind of processor");
  Elf32_Ehdr narrow;
  memcpy(&narrow, &wide, sizeof narrow);
  if (wide.e_ident[EI_CLASS] == ELFCLASS32 ? has_modest_tables(narrow) : has_modest_tables(wide)) {
    return {};
  }
  return failure(
      fmt::format("it has more than {} sections or {} segments", kMaxSections, kMaxSegments));
}

// A file without usable section headers still runs, so that is no error.
void ElfFile::read_sections() {
  GElf_Shdr header;
  if (gelf_getshdr(elf_getscn(get(), header_.e_shstrndx), &header) == nullptr) return;
  // libdw would inflate compressed section names, whatever their size.
  if ((header.sh_flags & SHF_COMPRESSED) != 0) return;
  const Result<std::string> names = read(header.sh_offset, header.sh_size, kMiB);
  if (!names) return;
  for (Elf_Scn* handle = elf_getscn(get(), 0); gelf_getshdr(handle, &header) != nullptr;
       handle = elf_nextscn(get(), handle)) {
    const char* name = names->c_str() + std::min<size_t>(header.sh_name, names->size());
    sections_.push_back({std::string(name, strnlen(name, kMaxSectionNameBytes)), header, handle});
  }
}

const GElf_Phdr* ElfFile::segment(uint32_t type) const {
  const auto found = std::ranges::find(segments_, type, &GElf_Phdr::p_type);
  return found == segments_.end() ? nullptr : &*found;
}

const Section* ElfFile::section(std::string_view name) const {
  for (const Section& section : sections_) {
    if (section.name == name && section.header.sh_type != SHT_NOBITS) return &section;
  }
  return nullptr;
}

const Section* ElfFile::section_of_type(uint32_t type) const {
  for (const Section& section : sections_) {
    if (section.header.sh_type == type) return &section;
  }
  return nullptr;
}

const Section* ElfFile::linked(const Section& section) const {
  return section.header.sh_link < sections_.size() ? &sections_[section.header.sh_link] : nullptr;
}

std::optional<Compression> ElfFile::compression(const Section& section) const {
  const FileRange bytes = content(section);
  if ((section.header.sh_flags & SHF_COMPRESSED) != 0) {
    const auto from = [](const auto& header) {
      return header ? Compression{header->ch_type, sizeof *header, header->ch_size} : Compression{};
    };
    return is_64_bit() ? from(bytes.get<Elf64_Chdr>(0)) : from(bytes.get<Elf32_Chdr>(0));
  }
  // GNU's older form: "ZLIB" and the size.
  const auto size = section.name.starts_with(".zdebug") ? bytes.get<uint64_t>(4) : std::nullopt;
  if (!size) return std::nullopt;
  return Compression{ELFCOMPRESS_ZLIB, 4 + sizeof *size, be64toh(*size)};
}

uint64_t ElfFile::memory_size(const Section& section) const {
  const uint64_t inflated = compression(section).value_or(Compression{}).inflated_size;
  // Capped, so that callers can add sizes up.
  return std::min(std::max(section.header.sh_size, inflated), uint64_t{1} << 48);
}

bool ElfFile::read_into(uint64_t offset, void* buffer, size_t size) const {
  return content().read(offset, buffer, size);
}

Result<std::string> ElfFile::read(uint64_t offset, uint64_t size, uint64_t limit) const {
  if (offset > size_ || size > size_ - offset) return failure("it is cut short");
  if (size > limit) return failure(fmt::format("one of its tables exceeds {} bytes", limit));
  std::string bytes(size, '\0');
  if (!read_into(offset, bytes.data(), size)) return failure("it is cut short");
  return bytes;
}

std::string ElfFile::note(std::string_view owner, uint32_t type) const {
  for (const GElf_Phdr& segment : segments_) {
    if (segment.p_type != PT_NOTE) continue;
    std::string found =
        find_note(get(), segment.p_offset, segment.p_filesz, segment.p_align, owner, type);
    if (!found.empty()) return found;
  }
  return {};
}

std::string ElfFile::build_id() const {
  // In debug files, only the section headers tell where the notes are.
  const Section* notes = section(".note.gnu.build-id");
  const std::string id = notes == nullptr
                             ? note(ELF_NOTE_GNU, NT_GNU_BUILD_ID)
                             : find_note(get(), notes->header.sh_offset, notes->header.sh_size,
                                         notes->header.sh_addralign, ELF_NOTE_GNU, NT_GNU_BUILD_ID);
  return id.size() <= kMaxBuildIdBytes ? absl::BytesToHexString(id) : "";
}

}  // namespace bpfsamp::binary
