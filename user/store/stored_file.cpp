#include "store/stored_file.h"

#include <zlib.h>

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"
#include "formats/pprof.h"
#include "formats/saved_result.h"

namespace bpfsamp::store {
namespace {

constexpr uint64_t kMillisecondNs = 1'000'000;
constexpr size_t kLargestStoredFile = 256 * kMiB;

std::string time_in_name(uint64_t unix_ns) {
  return absl::FormatTime("%Y-%m-%dT%H-%M-%E3SZ",
                          absl::FromUnixNanos(static_cast<int64_t>(unix_ns)), absl::UTCTimeZone());
}

uint64_t parse_time_in_name(std::string_view text) {
  absl::Time time;
  const bool is_time = absl::ParseTime("%Y-%m-%dT%H-%M-%E*SZ", std::string(text), &time, nullptr);
  return is_time ? std::max<int64_t>(absl::ToUnixNanos(time), 0) : 0;
}

}  // namespace

// Whatever does not parse gives another name than this one.
std::optional<StoredFile> StoredFile::from_name(std::string_view name) {
  const std::vector<std::string_view> parts = split(name.substr(0, name.rfind(".pb.gz")), '_');
  if (parts.size() != 6) return std::nullopt;
  const auto number = [&](size_t part, int base) {
    return parse_digits(parts[part], base).value_or(0);
  };
  const StoredFile file{.from_ns = parse_time_in_name(parts[0]),
                        .to_ns = parse_time_in_name(parts[1]),
                        .writer = static_cast<uint32_t>(number(2, 16)),
                        .form = static_cast<uint32_t>(number(3, 16)),
                        .first = number(4, 10),
                        .last = number(5, 10)};
  const bool is_valid = file.from_ns <= file.to_ns && file.first <= file.last &&
                        file.last < INT64_MAX && file.name() == name;
  return is_valid ? std::optional(file) : std::nullopt;
}

StoredFile StoredFile::encode(const profile::Profile& profile, std::string query) {
  std::string content = formats::to_pprof(profile);
  content.shrink_to_fit();
  const uint64_t end_ns = profile.start_unix_ns + profile.duration_ns;
  return {.from_ns = profile.start_unix_ns / kMillisecondNs * kMillisecondNs,
          .to_ns = (end_ns + kMillisecondNs - 1) / kMillisecondNs * kMillisecondNs,
          .form = form_of(profile),
          .query = std::move(query),
          .bytes = content.size(),
          .content = std::make_shared<const std::string>(std::move(content))};
}

std::string StoredFile::name() const {
  return fmt::format("{}_{}_{:08x}_{:08x}_{}_{}.pb.gz", time_in_name(from_ns), time_in_name(to_ns),
                     writer, form, first, last);
}

std::string StoredFile::folder() const {
  return (query.empty() ? "" : fmt::format("{}{}/", kQueryFolderPrefix, query)) +
         (is_summary ? fmt::format("{}/", kSummaryFolder) : "");
}

Status StoredFile::read() {
  if (!content)
    content = std::make_shared<const std::string>(TRY(read_file(path, kLargestStoredFile)));
  return {};
}

Result<profile::Profile> StoredFile::load() const {
  StoredFile whole = *this;
  TRY(whole.read());
  Result<profile::Profile> profile = formats::parse_saved_result(*whole.content);
  if (!profile) return failure(fmt::format("{} is damaged: {}", path, profile.error().cause));
  const uint64_t start_ns = profile->start_unix_ns;
  if (profile->slice_ns == 0 || start_ns < from_ns || start_ns > to_ns ||
      profile->duration_ns > to_ns - start_ns)
    return failure(path + " is damaged: it does not hold the time that its name gives");
  return profile;
}

bool is_damage(const Error& error) {
  // File systems with checksums answer with the last two.
  return error.error_number == 0 || error.error_number == EIO || error.error_number == EBADMSG ||
         error.error_number == EUCLEAN;
}

uint32_t form_of(const profile::Profile& profile) {
  std::string text = profile.scope;
  for (const profile::EventProfile& event : profile.events) {
    text += fmt::format("\n{}\t{}\t{}\t{}\t{}\t{}\t{}", event.name, event.unit, event.frequency,
                        event.period, event.hist, event.weight, fmt::join(event.keys, "\t"));
  }
  return crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
}

std::string query_in_paths(std::string_view name) {
  std::string text;
  for (const unsigned char byte : name) {
    const bool is_plain = absl::ascii_isalnum(byte) || byte == '-' || byte == '_' || byte >= 0x80;
    text += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return text;
}

}  // namespace bpfsamp::store
