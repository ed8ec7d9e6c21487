#include "events/usdt.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/byte_reader.h"
#include "base/files.h"
#include "events/unknown_event.h"
#include "events/uprobe.h"
#include "events/usdt_globals.h"
#include "events/usdt_operands.h"

namespace bpfsamp::events {
namespace {

constexpr uint32_t kStaticProbeNote = 3;
constexpr size_t kMostUsdtSites = 1024;

struct ProbeNote {
  uint64_t address;
  uint64_t base;  // Where .stapsdt.base was when the note was written.
  uint64_t semaphore;
  std::string name;
  std::string_view operands;
};

std::vector<ProbeNote> parse_probe_notes(std::string_view section) {
  std::vector<ProbeNote> notes;
  for (ByteReader reader(section); !reader.done();) {
    const auto header = reader.get<Elf64_Nhdr>();
    const auto take = [&reader](uint64_t size) { return reader.take((size + 3) & ~3ULL); };
    const std::string_view owner = take(header.n_namesz);
    ByteReader body(take(header.n_descsz));
    const auto text = [&body] {
      const std::string_view taken = body.take(body.rest().find('\0'));
      body.take(1);
      return taken;
    };
    ProbeNote note{body.get<uint64_t>(), body.get<uint64_t>(), body.get<uint64_t>(),
                   std::string(text())};
    note.name.append(":").append(text());
    note.operands = text();
    if (!body.failed() && header.n_type == kStaticProbeNote && owner.starts_with("stapsdt"))
      notes.push_back(std::move(note));
  }
  return notes;
}

// A note that has come to point elsewhere must not make us corrupt the program.
bool is_nop(const binary::ElfFile& elf, uint64_t offset) {
  const std::string code = elf.read(offset, 4, 4).value_or("");
  if (elf.header().e_machine == EM_X86_64)
    return code.starts_with('\x90') || code.starts_with("\x0f\x1f");
  const auto word = ByteReader(code).get<uint32_t>();
  return word == (elf.header().e_machine == EM_AARCH64 ? 0xd503201f : 0x60000000);
}

}  // namespace

std::vector<Field> UsdtTarget::fields() const {
  std::vector<Field> all;
  for (const UsdtSite& site : sites) {
    for (uint32_t i = 0; i < site.operands.size(); ++i) {
      if (i == all.size()) all.push_back({fmt::format("arg{}", i), Field::Type::kUnsigned, i});
      if (site.operands[i].is_signed != 0) all[i].type = Field::Type::kSigned;
    }
  }
  return all;
}

Result<std::map<std::string, UsdtTarget>> read_static_probes(const std::string& path) {
  const binary::ElfFile elf = TRY(open_probed_file(path));
  if (!elf.is_64_bit()) return mistake("the static probes of 32-bit programs are not supported");
  std::map<std::string, UsdtTarget> probes;
  const binary::Section* section = elf.section(".note.stapsdt");
  if (section == nullptr) return probes;
  const std::string bytes =
      TRY(elf.read(section->header.sh_offset, section->header.sh_size, 16 * kMiB));
  const binary::Section* base = elf.section(".stapsdt.base");
  std::optional<GlobalAddresses> globals;  // Few probes need them.
  const auto address_of = [&](std::string_view symbol) {
    if (!globals) globals = read_global_addresses(path, elf);
    const auto found = globals->find(symbol);
    return found == globals->end() ? std::nullopt : found->second;
  };
  std::set<uint64_t> taken;
  for (const ProbeNote& note : parse_probe_notes(bytes)) {
    // Prelinking moves a file's addresses, and not those in its notes.
    const uint64_t moved = base != nullptr && note.base != 0 ? base->header.sh_addr - note.base : 0;
    const auto offset = elf.layout().offset_of(note.address + moved, PF_X);
    const auto semaphore = note.semaphore == 0
                               ? std::optional<uint64_t>(0)
                               : elf.layout().offset_of(note.semaphore + moved, PF_W);
    if (!offset || !semaphore || *semaphore > UINT32_MAX || !is_nop(elf, *offset) ||
        !taken.insert(*offset).second)
      continue;
    UsdtTarget& target = probes.try_emplace(note.name, path).first->second;
    target.sites.push_back({*offset, *semaphore,
                            parse_usdt_operands(note.operands, elf.header().e_machine,
                                                {note.address + moved, address_of})});
  }
  return probes;
}

Result<UsdtTarget> find_usdt_target(std::string_view text) {
  if (std::ranges::count(text, ':') != 2) {
    return mistake("a static probe needs a file, a provider and a name",
                   "write usdt:PATH:PROVIDER:NAME; `bpfsamp list usdt:PATH` shows them");
  }
  const std::string path(text.substr(0, text.find(':')));
  const std::string name(text.substr(path.size() + 1));
  std::map<std::string, UsdtTarget> probes = TRY(read_static_probes(path));
  if (const auto found = probes.find(name); found != probes.end()) {
    if (found->second.sites.size() <= kMostUsdtSites) return std::move(found->second);
    return mistake(fmt::format("it has more than the limit of {} places", kMostUsdtSites));
  }
  std::vector<std::string> names;
  for (const auto& probe : probes) names.push_back(probe.first);
  const std::string fix = did_you_mean(name, names);
  return mistake(fmt::format("{} has no static probe '{}'", path, name),
                 fix.empty() ? fmt::format("see `bpfsamp list usdt:{}`", path) : fix);
}

}  // namespace bpfsamp::events
