#include "export/push_client.h"

#include <algorithm>
#include <array>

#include <absl/strings/escaping.h>
#include <curl/curl.h>
#include <fmt/core.h>

#include "base/shared_library.h"
#include "base/socket_address.h"
#include "base/text.h"
#include "base/time.h"
#include "base/token.h"

#define CURL_CALL(name) LIBRARY_FUNCTION(library, curl_##name)

namespace bpfsamp::exporting {
namespace {

constexpr std::string_view kPushPath = "/push.v1.PusherService/Push";
constexpr size_t kReplyBytesShown = 300;
constexpr size_t kReplyBytesRead = 4 * kMiB;

struct PushTarget {
  std::string url;
  bool is_encrypted = false;
  bool is_local = false;
  bool has_password = false;
};

// No message repeats the URL, which may hold a password.
Result<PushTarget> parse_target(const SharedLibrary& library, const std::string& typed) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(CURL_CALL(url)(), CURL_CALL(url_cleanup));
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    CURL_CALL(url_get)(url.get(), which, &text, 0);
    std::string copy = text != nullptr ? text : "";
    CURL_CALL(free)(text);
    return copy;
  };
  CURL_CALL(url_set)(url.get(), CURLUPART_URL, typed.c_str(), 0);
  const std::string scheme = part(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") {
    return mistake("--push is not an HTTP or HTTPS URL", "give one like http://localhost:4040");
  }
  std::string path = part(CURLUPART_PATH);
  while (path.ends_with('/')) path.pop_back();
  if (!path.ends_with(kPushPath)) path += kPushPath;
  CURL_CALL(url_set)(url.get(), CURLUPART_PATH, path.c_str(), 0);
  return PushTarget{part(CURLUPART_URL), scheme == "https",
                    is_loopback(host_part(part(CURLUPART_HOST))),
                    !part(CURLUPART_PASSWORD).empty()};
}

size_t keep_reply_start(char* bytes, size_t /*one*/, size_t size, void* reply) {
  auto& text = *static_cast<std::string*>(reply);
  text.append(bytes, std::min(size, kReplyBytesRead - text.size()));
  return size;
}

int is_time_to_give_up(void* time_ns, curl_off_t /*unused*/, curl_off_t /*unused*/,
                       curl_off_t /*unused*/, curl_off_t /*unused*/) {
  return monotonic_ns() >= *static_cast<const std::atomic<uint64_t>*>(time_ns) ? 1 : 0;
}

// 401 and 403 pass when a new token arrives. The other client errors are about the data.
Delivery::Outcome outcome_of(long status) {
  if (status == 429) return Delivery::Outcome::kThrottled;
  const bool may_pass = status >= 500 || status == 401 || status == 403 || status == 408;
  return may_pass ? Delivery::Outcome::kTryAgain : Delivery::Outcome::kRejected;
}

// Pyroscope takes each series on its own, and has "... and id ID failed: ..." for those it did not.
std::set<std::string> failed_series_in(std::string_view reply) {
  constexpr std::string_view kBefore = " and id ";
  std::set<std::string> ids;
  if (reply.size() == kReplyBytesRead) return ids;  // Some may be missing.
  for (size_t place = 0; (place = reply.find(kBefore)) != std::string_view::npos;) {
    reply.remove_prefix(place + kBefore.size());
    const std::string_view id = reply.substr(0, reply.find(' '));
    if (reply.substr(id.size()).starts_with(" failed")) ids.emplace(id);
  }
  return ids;
}

}  // namespace

struct PushClient::State {
  SharedLibrary library;
  PushSettings settings;
  std::unique_ptr<CURL, void (*)(CURL*)> handle;

  template <typename Value>
  void set(CURLoption option, Value value) {
    CURL_CALL(easy_setopt)(handle.get(), option, value);
  }

  // The token is read each time, since orchestrators replace it without a signal.
  [[nodiscard]] Result<std::vector<std::string>> headers() const {
    std::vector<std::string> lines = {"Content-Type: application/proto",
                                      "Connect-Protocol-Version: 1", "Expect:"};
    if (!settings.tenant.empty()) lines.push_back("X-Scope-OrgID: " + printable(settings.tenant));
    if (settings.token_file.empty()) return lines;
    const std::string token = TRY(read_token(settings.token_file));
    lines.push_back(settings.user.empty() ? "Authorization: Bearer " + token
                                          : "Authorization: Basic " +
                                                absl::Base64Escape(settings.user + ':' + token));
    return lines;
  }
};

PushClient::PushClient(std::unique_ptr<State> state) : state_(std::move(state)) {}

PushClient::~PushClient() = default;

Result<std::unique_ptr<PushClient>> PushClient::create(const PushSettings& push, bool insecure) {
  const SharedLibrary library = TRY(SharedLibrary::open("libcurl.so.4", "libcurl4"));
  const PushTarget target = TRY(parse_target(library, push.url));
  const bool has_secret = target.has_password || !push.token_file.empty();
  if (has_secret && !target.is_encrypted && !target.is_local && !insecure) {
    return mistake("--push would send its secret over the network in plain text",
                   "use https://, or else --insecure");
  }
  std::unique_ptr<State> state(
      new State{library, push, {CURL_CALL(easy_init)(), CURL_CALL(easy_cleanup)}});
  if (!state->handle) return failure("libcurl does not start");
  TRY(state->headers());
  state->set(CURLOPT_URL, target.url.c_str());
  state->set(CURLOPT_USERAGENT, "bpfsamp");
  state->set(CURLOPT_NOSIGNAL, 1L);
  state->set(CURLOPT_TIMEOUT_MS,
             static_cast<long>(std::chrono::ceil<std::chrono::milliseconds>(push.timeout).count()));
  state->set(CURLOPT_WRITEFUNCTION, &keep_reply_start);
  state->set(CURLOPT_XFERINFOFUNCTION, &is_time_to_give_up);
  state->set(CURLOPT_NOPROGRESS, 0L);
  if (target.is_local) state->set(CURLOPT_PROXY, "");
  if (!push.ca_file.empty()) {
    TRY(read_file(push.ca_file));
    state->set(CURLOPT_CAINFO, push.ca_file.c_str());
  }
  return std::unique_ptr<PushClient>(new PushClient(std::move(state)));
}

Delivery PushClient::post(const std::string& body, const std::atomic<uint64_t>& give_up_ns) {
  const SharedLibrary& library = state_->library;
  const auto lines = state_->headers();
  if (!lines) return {Delivery::Outcome::kTryAgain, lines.error().cause};
  curl_slist* headers = nullptr;
  for (const std::string& line : *lines) headers = CURL_CALL(slist_append)(headers, line.c_str());
  std::string reply;
  std::array<char, CURL_ERROR_SIZE> problem{};
  state_->set(CURLOPT_HTTPHEADER, headers);
  state_->set(CURLOPT_POSTFIELDSIZE, static_cast<long>(body.size()));
  state_->set(CURLOPT_POSTFIELDS, body.data());
  state_->set(CURLOPT_WRITEDATA, &reply);
  state_->set(CURLOPT_XFERINFODATA, &give_up_ns);
  state_->set(CURLOPT_ERRORBUFFER, problem.data());
  const CURLcode code = CURL_CALL(easy_perform)(state_->handle.get());
  state_->set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
  CURL_CALL(slist_free_all)(headers);
  if (code != CURLE_OK) {
    return {Delivery::Outcome::kTryAgain,
            problem[0] != 0 ? problem.data() : CURL_CALL(easy_strerror)(code)};
  }
  long status = 0;
  curl_off_t retry_after = 0;
  CURL_CALL(easy_getinfo)(state_->handle.get(), CURLINFO_RESPONSE_CODE, &status);
  CURL_CALL(easy_getinfo)(state_->handle.get(), CURLINFO_RETRY_AFTER, &retry_after);
  if (status / 100 == 2) return {};
  return {outcome_of(status),
          fmt::format("HTTP {} {}", status, printable(trim(reply).substr(0, kReplyBytesShown))),
          std::chrono::seconds(retry_after), failed_series_in(reply)};
}

}  // namespace bpfsamp::exporting

#undef CURL_CALL
