// An input is a list of changes to a real program, each within one of its sections. Whole files as
// inputs would be too large for Go, and most of their mutations would only hit code.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/byte_reader.h"
#include "base/files.h"
#include "binary/code_file.h"
#include "binary/elf_file.h"
#include "runtimes/runtime.h"

namespace bpfsamp::test {

// One of the programs that tools/fuzz has built.
struct SampleElf {
  struct Part {
    uint64_t offset;
    uint64_t size;
  };

  explicit SampleElf(const std::string& path) : bytes(read_file(path, 64 * kMiB).value()) {
    if (!write_all(copy.get(), bytes, path)) std::abort();
    const binary::ElfFile elf = binary::ElfFile::open(copy.get()).value();
    const GElf_Ehdr& header = elf.header();
    parts = {{0, header.e_phoff + (uint64_t{header.e_phnum} * header.e_phentsize)},
             {header.e_shoff, uint64_t{header.e_shnum} * header.e_shentsize}};
    for (const binary::Section& section : elf.sections()) {
      if (section.header.sh_type != SHT_NOBITS && section.header.sh_size != 0)
        parts.push_back({section.header.sh_offset, section.header.sh_size});
    }
    const GElf_Shdr& text = elf.section(".text")->header;
    code = {text.sh_offset, text.sh_size};
  }

  std::string bytes;
  Fd copy{memfd_create("sample", MFD_CLOEXEC)};
  std::vector<Part> parts;
  Part code{};
};

class DamagedElf {
 public:
  // `folder` is the same in all calls.
  DamagedElf(const std::string& folder, const uint8_t* data, size_t size)
      : input_({reinterpret_cast<const char*>(data), size}),
        sample_(samples(folder)[input_.get<uint8_t>() % samples(folder).size()]) {
    constexpr size_t kOffsets = 12;
    while (offsets.size() < kOffsets) offsets.push_back(place_in(sample_.code));
    while (!input_.rest().empty()) {
      const SampleElf::Part& part = sample_.parts[input_.get<uint8_t>() % sample_.parts.size()];
      const uint64_t offset = place_in(part);
      const std::string_view bytes = input_.take(1 + (input_.get<uint8_t>() % 8));
      if (input_.failed()) break;
      changes_.push_back({offset, std::min(bytes.size(), sample_.bytes.size() - offset)});
      put(offset, bytes.substr(0, changes_.back().size));
    }
    file = std::make_shared<binary::CodeFile>(
        binary::CodeFile{.id = 1,
                         .path = "/proc/self/fd/" + std::to_string(sample_.copy.get()),
                         .fd = Fd(dup(sample_.copy.get())),
                         .summary = binary::ElfSummary::of(sample_.copy.get(), runtimes::recognize),
                         // Else a changed path could lead to any file.
                         .ask_parent = [](binary::Companion, const std::string&) -> Result<Fd> {
                           return failure("no such file");
                         }});
  }
  DamagedElf(const DamagedElf&) = delete;
  DamagedElf& operator=(const DamagedElf&) = delete;
  ~DamagedElf() {
    for (const SampleElf::Part& change : changes_)
      put(change.offset, std::string_view(sample_.bytes).substr(change.offset, change.size));
  }

  binary::CodeFilePtr file;
  std::vector<uint64_t> offsets;  // Of some of its code.

 private:
  static const std::vector<SampleElf>& samples(const std::string& folder) {
    static const std::vector<SampleElf> all = [&folder] {
      std::vector<std::string> names = list_directory(folder);
      std::ranges::sort(names);
      std::vector<SampleElf> read;
      read.reserve(names.size());
      for (const std::string& name : names) read.emplace_back(folder + '/' + name);
      if (read.empty()) std::abort();
      return read;
    }();
    return all;
  }

  // Often near its start, where the headers and the first functions are.
  uint64_t place_in(const SampleElf::Part& part) {
    const auto choice = input_.get<uint32_t>();
    return part.offset + ((choice >> 8 >> (choice % 24)) % part.size);
  }

  void put(uint64_t offset, std::string_view bytes) const {
    if (pwrite(sample_.copy.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) < 0)
      std::abort();
  }

  ByteReader input_;
  const SampleElf& sample_;
  std::vector<SampleElf::Part> changes_;
};

}  // namespace bpfsamp::test
