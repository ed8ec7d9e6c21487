#include "unwind/function_index.h"

#include "unwind/bare_code.h"

namespace bpfsamp::unwind {

FunctionIndex::FunctionIndex(const binary::ElfFile& elf)
    : table_(binary::FrameTable::of_eh_frame(elf)) {
  const uint16_t machine = elf.header().e_machine;
  if (machine == EM_X86_64 || machine == EM_386) code_.emplace(elf, is_program(elf));
}

std::optional<binary::FrameEntry> FunctionIndex::table_entry(uint64_t address) {
  return table_ ? table_->find(address).entry : std::nullopt;
}

std::optional<uint64_t> FunctionIndex::start(uint64_t address) {
  const auto found = table_ ? table_->find(address) : binary::FrameTable::Found{};
  if (found.entry) return found.entry->start;
  const auto function =
      code_ ? code_->function_at({found.gap_start, found.gap_end}, address) : std::nullopt;
  return function ? std::optional(function->start) : std::nullopt;
}

size_t FunctionIndex::memory() const {
  return (table_ ? table_->memory() : 0) + (code_ ? code_->memory() : 0);
}

}  // namespace bpfsamp::unwind
