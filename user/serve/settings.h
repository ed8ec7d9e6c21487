#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/result.h"
#include "sampler/options.h"

namespace bpfsamp::serve {

struct QuerySettings {
  std::string name;  // Empty for the one query of a call without named ones.
  sampler::Options options;
  std::string as_typed;  // Equal for two queries only if their options are.
};

struct ListenSettings {
  std::string address = "127.0.0.1:9747";
  std::string certificate;  // PEM text, like the key. Both are empty without TLS.
  std::string key;

  bool operator==(const ListenSettings&) const = default;
};

struct PushSettings {
  std::string url;  // Empty: no push.
  std::string token_file;
  std::string user;  // Makes the token a password.
  std::string tenant;
  std::string ca_file;
  std::map<std::string, std::string> labels;
  std::chrono::nanoseconds interval = std::chrono::seconds(15);
  std::chrono::nanoseconds timeout = std::chrono::seconds(10);
  size_t queue_bytes = 8 * kMiB;
};

struct Settings {
  std::vector<QuerySettings> queries;
  ListenSettings listen;
  std::string token;      // Empty: anyone who can connect may ask.
  bool insecure = false;  // Allows plain text and no token beyond loopback.
  PushSettings push;
  size_t max_series = 5000;  // For each query.
  std::chrono::nanoseconds series_idle = std::chrono::minutes(10);
  std::chrono::nanoseconds max_profile_time = std::chrono::minutes(5);
  size_t max_profiles = 8;  // Requests for a profile that wait at one time.
};

// The error, with the name of the query that it is about.
[[nodiscard]] Error about_query(const std::string& name, Error error);

// Without the white space around it. Never empty, and fit for an HTTP header.
[[nodiscard]] Result<std::string> read_token(const std::string& path);

}  // namespace bpfsamp::serve
