#include "annotate/disassembly.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include <Zydis/Zydis.h>
#include <fmt/core.h>

#include "base/text.h"
#include "binary/file_range.h"
#include "binary/x86_instruction.h"

namespace bpfsamp::annotate {
namespace {

using Instruction = profile::CodeListing::Instruction;
using symbols::Question;

// The number that ends "main+0x1c" or "file+0x1040".
std::optional<uint64_t> number_at_end(std::string_view name) {
  const size_t plus = name.rfind("+0x");
  return plus == name.npos ? std::nullopt : parse_number(name.substr(plus + 1));
}

class Disassembler {
 public:
  Disassembler(Binaries& binaries, const binary::CodeFilePtr& file)
      : binaries_(binaries),
        file_(file),
        content_(file->fd.get(), 0, file->stamp.size),
        machine_(content_.get<uint16_t>(offsetof(Elf64_Ehdr, e_machine)).value_or(0)) {
    ZydisFormatterInit(&formatter_, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter_, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
  }

  [[nodiscard]] bool decodes() const { return machine_ == EM_X86_64 || machine_ == EM_386; }

  // The names of the functions that hold the offsets, by where they start.
  std::map<uint64_t, std::string> functions_at(const std::vector<uint64_t>& offsets) {
    const symbols::Names names = binaries_.names(file_, Question::kFunction, offsets);
    const symbols::Names places = binaries_.names(file_, Question::kSymoff, offsets);
    std::map<uint64_t, std::string> functions;
    for (size_t i = 0; i < offsets.size(); ++i) {
      const std::string& name = names.first_name(i);
      const bool is_named = places.first_name(i).starts_with(name + "+0x");
      const uint64_t start = is_named ? offsets[i] - number_at_end(places.first_name(i)).value_or(0)
                                      : number_at_end(name).value_or(offsets[i]);
      functions.emplace(start, name);
    }
    return functions;
  }

  // It ends where the next instruction has another name.
  std::vector<Instruction> function(uint64_t start, const std::string& name, size_t most) {
    constexpr size_t kBatchBytes = 4096;
    constexpr size_t kLongestInstruction = 15;
    std::vector<Instruction> all;
    std::map<size_t, uint64_t> targets;  // By instruction.
    for (uint64_t offset = start; all.size() < most;) {
      const std::string bytes = content_.bytes(
          offset, std::min<uint64_t>(kBatchBytes + kLongestInstruction,
                                     content_.size() - std::min(offset, content_.size())));
      std::vector<uint64_t> offsets;
      for (size_t at = 0; at < std::min(bytes.size(), kBatchBytes);) {
        Instruction& next =
            all.emplace_back(Instruction{offset, fmt::format("+{:#x}", offset - start)});
        offsets.push_back(offset);
        std::optional<uint64_t> target;
        const size_t size = decode(std::string_view(bytes).substr(at), next, target);
        if (target) targets[all.size() - 1] = *target;
        at += size;
        offset += size;
      }
      const symbols::Names names = binaries_.names(file_, Question::kFunction, offsets);
      size_t within = 0;
      while (within < offsets.size() && names.first_name(within) == name) ++within;
      all.resize(all.size() - offsets.size() + within);
      if (within < offsets.size() || offsets.empty()) break;
    }
    targets.erase(targets.lower_bound(all.size()), targets.end());
    name_targets(targets, name, all);
    return all;
  }

 private:
  // Gives its size.
  size_t decode(std::string_view bytes, Instruction& instruction,
                std::optional<uint64_t>& target) const {
    if (!decodes()) {
      uint32_t word = 0;
      std::memcpy(&word, bytes.data(), std::min(bytes.size(), sizeof word));
      instruction.text = fmt::format(".inst {:#010x}", word);
      return sizeof word;
    }
    const binary::X86Instruction x86(bytes, machine_ == EM_386);
    instruction.text = "(bad)";
    if (!x86.is_valid()) return 1;
    char text[256];
    if (x86->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && x86->operand_count_visible == 1 &&
        x86.operands()[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
      target = x86.target(instruction.offset);
      instruction.text = ZydisMnemonicGetString(x86->mnemonic);
    } else if (ZYAN_SUCCESS(ZydisFormatterFormatInstruction(
                   &formatter_, x86.operator->(), x86.operands().data(), x86->operand_count_visible,
                   text, sizeof text, ZYDIS_RUNTIME_ADDRESS_NONE, nullptr))) {
      instruction.text = text;
    }
    return x86->length;
  }

  void name_targets(const std::map<size_t, uint64_t>& targets, const std::string& own,
                    std::vector<Instruction>& all) {
    std::vector<uint64_t> offsets;
    for (const auto& [index, target] : targets) offsets.push_back(target);
    const symbols::Names names = binaries_.names(file_, Question::kSymoff, offsets);
    for (size_t i = 0; const auto& [index, target] : targets) {
      std::string_view name = names.first_name(i++);
      if (target >= all.front().offset && target <= all.back().offset) {
        all[index].text += fmt::format(" {}+{:#x}", target == all.front().offset ? own : "",
                                       target - all.front().offset);
        continue;
      }
      if (name.ends_with("+0x0")) name.remove_suffix(4);
      all[index].text.append(" ").append(name);
    }
  }

  Binaries& binaries_;
  const binary::CodeFilePtr& file_;
  const binary::FileRange content_;
  const uint16_t machine_;
  ZydisFormatter formatter_{};
};

}  // namespace

void add_instructions(Binaries& binaries, const binary::CodeFilePtr& file,
                      const std::string& function, const std::set<uint64_t>& offsets, size_t most,
                      profile::CodeListing& listing) {
  Disassembler disassembler(binaries, file);
  if (!disassembler.decodes())
    listing.problems.emplace_back("Only the instructions of x86 are decoded");
  std::vector<std::string> sources;  // By instruction.
  std::map<std::string, size_t> uses;
  size_t decoded = 0;
  for (const auto& [start, host] : disassembler.functions_at({offsets.begin(), offsets.end()})) {
    std::vector<Instruction> all =
        disassembler.function(start, host, most - std::min(most, decoded));
    decoded += all.size();
    std::vector<uint64_t> starts;
    for (const Instruction& instruction : all) starts.push_back(instruction.offset);
    const symbols::Names names = binaries.names(file, Question::kFrames, starts);
    for (size_t i = 0; i < all.size(); ++i) {
      const auto frames = names.of(i);
      const auto frame = std::find_if(frames.rbegin(), frames.rend(), [&](const auto& each) {
        return names.strings[each.name] == function;
      });
      // The recording may have had other names than the file has now, as after strip.
      if (frame == frames.rend() && !offsets.contains(all[i].offset) &&
          number_at_end(host) != start)
        continue;
      if (host != function) all[i].place.insert(0, host);
      all[i].line = frame == frames.rend() ? 0 : frame->line;
      sources.push_back(frame == frames.rend() ? "" : names.strings[frame->source]);
      if (!sources.back().empty()) ++uses[sources.back()];
      listing.instructions.push_back(std::move(all[i]));
    }
  }
  if (decoded >= most)
    listing.problems.push_back(
        fmt::format("It is listed only up to the limit of {} instructions", most));
  if (!uses.empty())
    listing.source =
        std::ranges::max_element(uses, {}, [](const auto& use) { return use.second; })->first;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] != listing.source) listing.instructions[i].line = 0;
  }
}

}  // namespace bpfsamp::annotate
