#include "datatypes/image.h"

#include <algorithm>

namespace bpfsamp::datatypes {

Image::Image(const binary::ElfFile& elf)
    : content_(elf.content()),
      layout_(elf.layout()),
      tables_(binary::DynamicTables::of(elf)),
      stubs_(elf) {
  for (const GElf_Phdr& segment : elf.segments()) {
    const bool is_loaded = segment.p_type == PT_LOAD;
    if (segment.p_type == PT_GNU_RELRO || (is_loaded && (segment.p_flags & PF_W) == 0))
      read_only_.push_back(segment);
    if (is_loaded && elf.header().e_type == ET_EXEC) {
      fixed_start_ = static_cast<int64_t>(layout_.lowest_address());
      fixed_end_ = std::max(fixed_end_, static_cast<int64_t>(segment.p_vaddr + segment.p_memsz));
    }
    if (segment.p_type == PT_TLS) {
      const uint64_t padding =
          (0 - segment.p_memsz - segment.p_vaddr) & (std::max<uint64_t>(segment.p_align, 1) - 1);
      thread_block_size_ = static_cast<uint32_t>(segment.p_memsz + padding);
    }
  }
}

std::string Image::bytes(uint64_t address, size_t size) const {
  const std::optional<uint64_t> offset = layout_.offset_of(address);
  return offset ? content_.bytes(*offset, size) : std::string();
}

void Image::read_relocations() {
  constexpr uint64_t kMaxRelocations = 4'000'000;
  std::vector<Relocation>& all = relocations_.emplace();
  tables_.relocations.from(0, kMaxRelocations * sizeof(Elf64_Rela))
      .for_each<Elf64_Rela>([&](const Elf64_Rela& entry) {
        const uint32_t type = ELF64_R_TYPE(entry.r_info);
        uint64_t value = type == R_X86_64_RELATIVE ? entry.r_addend : 0;
        if (type == R_X86_64_GLOB_DAT) {
          const auto symbol =
              tables_.symbols.get<Elf64_Sym>(ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym));
          if (symbol && symbol->st_shndx != SHN_UNDEF) value = symbol->st_value;
        }
        all.push_back({entry.r_offset, value});
      });
  std::ranges::sort(all, {}, &Relocation::address);
}

std::optional<uint64_t> Image::fixed_pointer(uint64_t address) {
  const auto holds = [address](const GElf_Phdr& segment) {
    return address - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(read_only_, holds)) return std::nullopt;
  if (!relocations_) read_relocations();
  const auto found = std::ranges::lower_bound(*relocations_, address, {}, &Relocation::address);
  if (found != relocations_->end() && found->address == address)
    return found->value != 0 ? std::optional(found->value) : std::nullopt;
  const std::optional<int64_t> word =
      content_.get<int64_t>(layout_.offset_of(address).value_or(UINT64_MAX));
  return word && is_absolute_address(*word) ? std::optional<uint64_t>(*word) : std::nullopt;
}

std::string Image::import_at(uint64_t address) {
  return stubs_.find(address).value_or(binary::PltStubs::Stub{}).symbol;
}

size_t Image::memory() const {
  return stubs_.memory() + (relocations_ ? relocations_->capacity() * sizeof(Relocation) : 0);
}

}  // namespace bpfsamp::datatypes
