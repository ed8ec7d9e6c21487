#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "profile/profile.h"

// A store is a folder of ordinary results. Their names say all that it takes to choose among them.
namespace bpfsamp::store {

inline constexpr std::string_view kQueryFolderPrefix = "query-";
inline constexpr std::string_view kSummaryFolder = "summaries";
inline constexpr std::string_view kDamagedSuffix = ".damaged";

struct StoredFile {
  uint64_t from_ns = 0;  // Unix time, widened to whole milliseconds.
  uint64_t to_ns = 0;
  uint32_t writer = 0;  // Random, so that the files of several hosts can share a folder.
  uint32_t form = 0;    // Equal for files whose events, keys, rates and scope are.
  // A writer numbers the files of each query, since the clock may go back. A merged file has the
  // numbers of all that it replaces.
  uint64_t first = 0;
  uint64_t last = 0;

  std::string query;        // As query_in_paths() gives it.
  bool is_summary = false;  // It repeats other files more briefly, for reading long spans.
  std::string path;
  uint64_t bytes = 0;
  std::shared_ptr<const std::string> content;  // Null while it is only on disk.

  [[nodiscard]] static std::optional<StoredFile> from_name(std::string_view name);
  // Without a writer, numbers or a path.
  [[nodiscard]] static StoredFile encode(const profile::Profile& profile, std::string query);

  [[nodiscard]] std::string name() const;
  // Relative to the store: empty, or with a slash at its end.
  [[nodiscard]] std::string folder() const;
  [[nodiscard]] bool is_in_series_of(const StoredFile& other) const {
    return writer == other.writer && query == other.query;
  }
  [[nodiscard]] bool includes(const StoredFile& other) const {
    return is_in_series_of(other) && first <= other.first && other.last <= last &&
           from_ns <= other.from_ns && other.to_ns <= to_ns;
  }

  // Takes the content into memory, unless it is there.
  [[nodiscard]] Status read();
  // The result has a time axis, and the span that the name gives.
  [[nodiscard]] Result<profile::Profile> load() const;
};

// Whether load() failed for a fault of the file itself, which will not pass.
[[nodiscard]] bool is_damage(const Error& error);
[[nodiscard]] uint32_t form_of(const profile::Profile& profile);
// With %XX for what a file's name should not have.
[[nodiscard]] std::string query_in_paths(std::string_view name);

}  // namespace bpfsamp::store
