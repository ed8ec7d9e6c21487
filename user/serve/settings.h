#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/result.h"
#include "export/push_client.h"
#include "plan/options.h"

namespace bpfsamp::serve {

struct QuerySettings {
  std::string name;  // Empty for the one query of a call without named ones.
  plan::Options options;
  std::string as_typed;      // Equal for two queries only if their options are.
  bool only_counts = false;  // A query that samples and counts is two of these.

  [[nodiscard]] bool is_version_of(const QuerySettings& other) const {
    return name == other.name && only_counts == other.only_counts;
  }
};

struct ListenSettings {
  std::string address = "127.0.0.1:9747";
  std::string certificate;  // PEM text, like the key. Both are empty without TLS.
  std::string key;

  bool operator==(const ListenSettings&) const = default;
};

struct StoreSettings {
  std::string folder;  // Empty: the last minutes are kept in memory.
  std::chrono::nanoseconds max_age = std::chrono::days(7);
  uint64_t max_bytes = 1024 * kMiB;  // Of results. Other files in the folder are left alone.
};

struct Settings {
  std::vector<QuerySettings> queries;
  ListenSettings listen;
  std::string token;      // Empty: anyone who can connect may ask.
  bool insecure = false;  // Allows plain text and no token beyond loopback.
  exporting::PushSettings push;
  StoreSettings store;
  size_t max_series = 5000;  // For each query.
  std::chrono::nanoseconds series_idle = std::chrono::minutes(10);
  std::chrono::nanoseconds max_profile_time = std::chrono::minutes(5);
  size_t max_profiles = 8;  // Requests for a profile that wait at one time.
};

// "500M", "1.5 GiB", "2GB": all are powers of 1024. Must be at least 64 KiB.
[[nodiscard]] Result<uint64_t> parse_store_size(std::string_view text);

// The error, with the name of the query that it is about.
[[nodiscard]] Error about_query(const std::string& name, Error error);

}  // namespace bpfsamp::serve
