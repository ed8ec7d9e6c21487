#include "binary/debug_file.h"

#include <zlib.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <vector>

#include <absl/strings/escaping.h>

#include "base/files.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kMaxChecksummedBytes = 1024 * kMiB;

// A section that holds a file name, a zero byte and a proof of that file's identity.
struct DebugLink {
  std::string name;
  std::string proof;
};

std::optional<DebugLink> read_debug_link(const ElfFile& elf, std::string_view section_name) {
  const Section* section = elf.section(section_name);
  if (section == nullptr) return std::nullopt;
  const auto bytes = elf.read(section->header.sh_offset, section->header.sh_size, PATH_MAX);
  const size_t end = bytes ? bytes->find('\0') : std::string::npos;
  if (end == std::string::npos) return std::nullopt;
  return DebugLink{bytes->substr(0, end), bytes->substr(end + 1)};
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::optional<DebugFile> open_candidate(const CodeFile& file, Companion place,
                                        const std::string& path) {
  Result<ElfFile> elf = file.open(place, path).and_then(ElfFile::adopt);
  if (!elf) return std::nullopt;
  return DebugFile{std::move(*elf), path};
}

std::optional<DebugFile> find_by_build_id(const CodeFile& file, const std::string& id) {
  if (id.size() <= 2) return std::nullopt;
  const std::string path =
      kDebugFolder + ("/.build-id/" + id.substr(0, 2)) + '/' + id.substr(2) + ".debug";
  // The ID names the content, so debug packages of the host serve containers too.
  for (const Companion place : {Companion::kInRoot, Companion::kOnHost}) {
    std::optional<DebugFile> found = open_candidate(file, place, path);
    if (found && found->elf.build_id() == id) return found;
  }
  return std::nullopt;
}

bool has_checksum(const ElfFile& elf, std::string_view proof) {
  uint32_t expected = 0;
  if (proof.size() < sizeof expected || elf.size() > kMaxChecksummedBytes) return false;
  memcpy(&expected, proof.data() + proof.size() - sizeof expected, sizeof expected);
  std::vector<Bytef> piece(size_t{64} << 10);
  uLong checksum = 0;
  for (uint64_t offset = 0; offset < elf.size(); offset += piece.size()) {
    const size_t size = std::min(piece.size(), elf.size() - offset);
    if (!elf.read_into(offset, piece.data(), size)) return false;
    checksum = crc32_z(checksum, piece.data(), size);
  }
  return checksum == expected;
}

}  // namespace

std::optional<DebugFile> find_debug_file(const CodeFile& file, const ElfFile& elf) {
  const std::string id = elf.build_id();
  if (std::optional<DebugFile> found = find_by_build_id(file, id)) return found;
  const std::optional<DebugLink> link = read_debug_link(elf, ".gnu_debuglink");
  if (!link) return std::nullopt;
  const auto matches = [&](const ElfFile& candidate) {
    return id.empty() ? has_checksum(candidate, link->proof) : candidate.build_id() == id;
  };
  for (const std::string& path : file.linked_paths()) {
    std::optional<DebugFile> found = open_candidate(file, Companion::kInRoot, path);
    if (found && matches(found->elf)) return found;
  }
  std::optional<DebugFile> held = open_candidate(file, Companion::kLinked, file.path);
  return held && matches(held->elf) ? std::move(held) : std::nullopt;
}

std::string debug_link_name(const ElfFile& elf) {
  return read_debug_link(elf, ".gnu_debuglink").value_or(DebugLink{}).name;
}

std::string supplement_id(const ElfFile& elf) {
  const std::optional<DebugLink> link = read_debug_link(elf, ".gnu_debugaltlink");
  return link ? absl::BytesToHexString(link->proof) : "";
}

std::optional<DebugFile> find_supplement(const CodeFile& file, const ElfFile& elf,
                                         const std::string& path) {
  const std::optional<DebugLink> link = read_debug_link(elf, ".gnu_debugaltlink");
  if (!link || link->proof.empty()) return std::nullopt;
  const std::string id = absl::BytesToHexString(link->proof);
  std::optional<DebugFile> found =
      open_candidate(file, Companion::kInRoot,
                     link->name.starts_with('/') ? link->name : folder_of(path) + link->name);
  if (found && found->elf.build_id() == id) return found;
  return find_by_build_id(file, id);
}

}  // namespace bpfsamp::binary
