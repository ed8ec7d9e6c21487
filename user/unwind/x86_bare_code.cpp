#include "unwind/x86_bare_code.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "unwind/registers.h"

namespace bpfsamp::unwind {
namespace {

using namespace std::string_view_literals;

// A larger gap is cut into windows, whose margins hold the functions that cross their ends.
constexpr uint64_t kWindowBytes = 256 << 10;
constexpr uint64_t kMarginBytes = 64 << 10;
constexpr uint64_t kStubBytes = 16;
constexpr size_t kMaxWindowMemory = 8 * kMiB;

// The kernel's rt_sigframe is at sp.
CfiRow x86_signal_return() {
  constexpr std::array<int64_t, 17> kSlots = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                              1,  2,  3,  4,  5, 6, 7,  16};
  return signal_frame([&](unsigned number) { return 40 + (8 * kSlots.at(number)); });
}

// Each segment, and its part that has instructions: BOLT extends one over megabytes of data.
std::vector<X86BareCode::Gap> bounds_of_code(const binary::ElfFile& elf) {
  std::vector<X86BareCode::Gap> bounds;
  for (const GElf_Phdr& segment : elf.segments()) {
    if (segment.p_type != PT_LOAD) continue;
    X86BareCode::Gap code{UINT64_MAX, 0};
    for (const binary::Section& section : elf.sections()) {
      const GElf_Shdr& header = section.header;
      if ((header.sh_flags & SHF_EXECINSTR) == 0 ||
          header.sh_addr - segment.p_vaddr >= segment.p_filesz)
        continue;
      code = {std::min(code.start, header.sh_addr),
              std::max(code.end, header.sh_addr + header.sh_size)};
    }
    bounds.push_back({segment.p_vaddr, segment.p_vaddr + segment.p_filesz});
    bounds.push_back(code);
  }
  return bounds;
}

}  // namespace

X86BareCode::X86BareCode(const binary::ElfFile& elf, bool has_entry)
    : read_(binary::FrameTable::reader_of(elf)),
      bounds_(bounds_of_code(elf)),
      is_32_bit_(!elf.is_64_bit()) {
  if (has_entry) entries_.push_back({elf.header().e_entry, X86Frame::root()});
  // Each stub of lazy binding pushes its number, and jumps to the first.
  if (const binary::Section* plt = elf.section(".plt")) {
    const X86Step first = X86Step::decode(read_(plt->header.sh_addr, kStubBytes), is_32_bit_);
    const X86Frame entry = X86Frame::at_entry(is_32_bit_);
    if (first.kind == X86Step::Kind::kPush)
      entries_.push_back({plt->header.sh_addr, entry.after(first).value_or(entry)});
  }
}

std::vector<X86BareCode::Stub> X86BareCode::find_stubs(std::string_view bytes, uint64_t address) {
  std::vector<Stub> stubs;
  const auto find = [&](std::string_view code, uint64_t before, uint64_t after, const CfiRow& row) {
    constexpr size_t kMaxStubs = 64;
    for (size_t at = 0;
         (at = bytes.find(code, at)) != std::string_view::npos && stubs.size() < kMaxStubs; ++at)
      stubs.push_back({address + at - before, {row, address + at + after}});
  };
  // mov $15,%rax; syscall
  find("\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, 1, 10, x86_signal_return());
  // Parent and child run the same instructions: glibc's "syscall; test %rax,%rax; jl; je; ret",
  // and musl's "mov %rcx,(%rsi); syscall; test %eax,%eax; jne; xor %ebp,%ebp".
  CfiRow clone = frameless();
  clone.kind = CfiRow::Kind::kClone;
  find("\x0f\x05\x48\x85\xc0\x7c"sv, 0, 10, clone);
  find("\x48\x89\x0e\x0f\x05\x85\xc0\x75"sv, 0, 11, clone);
  // makecontext() makes up a return address, at __start_context's "mov %rbx,%rsp; mov (%rsp),%rdi".
  find("\xf3\x0f\x1e\xfa\x48\x89\xdc\x48\x8b\x3c\x24"sv, 1, 0, {CfiRow::Kind::kMadeUpRoot});
  find("\x48\x89\xdc\x48\x8b\x3c\x24"sv, 1, 0, {CfiRow::Kind::kMadeUpRoot});
  return stubs;
}

const X86BareCode::Window& X86BareCode::window_at(Gap gap, uint64_t address) {
  if (const auto after = windows_.upper_bound(address);
      after != windows_.begin() && address < std::prev(after)->second.end) {
    return std::prev(after)->second;
  }
  for (const Gap& bound : bounds_) {
    if (address < bound.start || address >= bound.end) continue;
    gap = {std::max(gap.start, bound.start), std::min(gap.end, bound.end)};
  }
  gap = {std::min(gap.start, address), std::max(gap.end, address + 1)};
  const bool is_whole = gap.end - gap.start <= kWindowBytes + (2 * kMarginBytes);
  const uint64_t start = is_whole ? gap.start : address - ((address - gap.start) % kWindowBytes);
  const uint64_t end = is_whole ? gap.end : start + std::min(kWindowBytes, gap.end - start);
  const uint64_t from = start - std::min(kMarginBytes, start - gap.start);
  const uint64_t size = end - from + std::min(kMarginBytes, gap.end - end);
  // A stub may begin in the table before, or in the one after.
  const std::string bytes = read_(from, size + kStubBytes);
  std::vector<Stub> stubs;
  if (!is_32_bit_)
    stubs = find_stubs(read_(from - kStubBytes, kStubBytes) + bytes.substr(0, kStubBytes),
                       from - kStubBytes);
  if (!is_32_bit_) std::ranges::move(find_stubs(bytes, from), std::back_inserter(stubs));
  if (memory_ > kMaxWindowMemory) {
    windows_.clear();
    memory_ = 0;
  }
  Window window{end,
                DerivedCfi({from, std::string_view(bytes).substr(0, size), is_32_bit_, entries_}),
                std::move(stubs)};
  memory_ += sizeof window + window.cfi.memory();
  return windows_.insert_or_assign(start, std::move(window)).first->second;
}

CfiSpan X86BareCode::at(Gap gap, uint64_t address) {
  const Window& window = window_at(gap, address);
  uint64_t end = window.end;
  for (const Stub& stub : window.stubs) {
    if (stub.start <= address && address < stub.span.end)
      return {stub.span.row, std::min(stub.span.end, window.end)};
    if (stub.start > address) end = std::min(end, stub.start);
  }
  CfiSpan span = window.cfi.at(address);
  span.end = std::min(span.end, end);
  return span;
}

std::optional<DerivedCfi::Function> X86BareCode::function_at(Gap gap, uint64_t address) {
  return window_at(gap, address).cfi.function_at(address);
}

bool X86BareCode::is_plainly_wrong(const binary::FrameEntry& entry) const {
  constexpr uint64_t kPrologueBytes = 32;
  constexpr size_t kUsualCieBytes = 5;  // It says where the CFA and the return address are.
  // Compilers make many small leaves, which would all have to be read. A walk that fails finds
  // those out.
  constexpr uint64_t kSmallestChecked = 128;
  if (entry.end - entry.start < kSmallestChecked ||
      entry.instructions.find_first_not_of('\0') != std::string_view::npos ||
      entry.cie->is_signal_frame ||
      entry.cie->instructions.find_first_not_of('\0', kUsualCieBytes) != std::string::npos) {
    return false;
  }
  const std::string bytes = read_(entry.start, std::min(kPrologueBytes, entry.end - entry.start));
  for (std::string_view rest = bytes; !rest.empty();) {
    const X86Step step = X86Step::decode(rest, is_32_bit_);
    if (step.kind == X86Step::Kind::kPush ||
        (step.kind == X86Step::Kind::kCopy && step.target == kX86Sp && step.number < 0))
      return true;
    if (!step.falls_through()) break;
    rest.remove_prefix(step.length);
  }
  return false;
}

}  // namespace bpfsamp::unwind
