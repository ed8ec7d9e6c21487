#include "symbols/debuginfod_client.h"

#include "base/time.h"
#include "binary/debuginfod.h"

namespace bpfsamp::symbols {

DebuginfodClient::DebuginfodClient(Warnings& warnings)
    : warnings_(warnings), enabled_(binary::has_debuginfod_servers()) {}

std::optional<binary::DebugFile> DebuginfodClient::fetch(const binary::CodeFile& file,
                                                         const std::string& build_id) {
  constexpr uint64_t kServerRestNs = 600'000'000'000;
  if (!enabled_ || build_id.empty()) return std::nullopt;
  if (monotonic_ns() < rest_until_ns_) return std::nullopt;
  Result<Fd> fd = file.open(binary::Companion::kDownload, build_id);
  if (!fd) {
    rest_until_ns_ = monotonic_ns() + kServerRestNs;
    warnings_.add("no debug files from debuginfod: " + fd.error().cause + "; " +
                  (fd.error().fix.empty() ? "check or unset DEBUGINFOD_URLS" : fd.error().fix));
    return std::nullopt;
  }
  Result<binary::ElfFile> elf = binary::ElfFile::adopt(std::move(*fd));
  if (!elf || elf->build_id() != build_id) return std::nullopt;
  return binary::DebugFile{std::move(*elf), ""};
}

}  // namespace bpfsamp::symbols
