#include "pyroscope.h"

#include <sys/socket.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.h"
#include "base/time.h"
#include "formats/gzip.h"
#include "formats/protobuf.h"

namespace bpfsamp::test {
namespace {

using formats::for_each_in;
using formats::number_in;

constexpr uint64_t kMinuteInNs = 60'000'000'000;

std::string bytes_in(std::string_view message, int field) {
  std::string found;
  for_each_in(message, field, [&found](std::string_view bytes) { found = bytes; });
  return found;
}

bool is_label_name(std::string_view name) {
  return !name.empty() && std::isdigit(name[0]) == 0 &&
         std::ranges::all_of(name, [](char c) { return c == '_' || std::isalnum(c) != 0; });
}

std::string fault_in(Labels labels) {
  if (labels.size() > 30) return "too many label names";
  for (const auto& [name, value] : labels) {
    if (!is_label_name(name) || value.size() > 2048 || valid_utf8(value) != value)
      return "invalid label " + name;
  }
  if (!is_label_name(labels["__name__"])) return "invalid metric name";
  return labels["service_name"].empty() ? "service name is not provided" : "";
}

}  // namespace

Pyroscope::~Pyroscope() {
  shutdown(listener_.get(), SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

void Pyroscope::open() {
  listen(listener_.get(), 16);
  thread_ = std::thread([this] {
    for (Fd client;
         (client = Fd(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))).valid();)
      handle(std::exchange(client, Fd()));
  });
}

std::string Pyroscope::url() const {
  return fmt::format("http://127.0.0.1:{}", port_of(listener_));
}

// The numbers are those of profile.proto.
std::string Pyroscope::ingest(const Labels& labels, const std::string& pprof) {
  const std::string plain = formats::gunzip(pprof, SIZE_MAX).value();
  if (plain.size() > 2'000'000) return "larger than a burst";
  std::vector<std::string> strings;
  for_each_in(plain, 6, [&](std::string_view text) { strings.emplace_back(text); });
  if (std::ranges::any_of(strings, [](const auto& text) { return valid_utf8(text) != text; }))
    return "invalid utf8 string";
  const uint64_t time_ns = number_in(plain, 9);
  if (time_ns + 60 * kMinuteInNs < unix_ns() || time_ns > unix_ns() + 10 * kMinuteInNs)
    return "outside of the ingestion window";
  Profile profile{labels, pprof, {}, number_in(plain, 12)};
  for (const int field : {1, 11}) {
    for_each_in(plain, field,
                [&](auto type) { profile.types.push_back(strings.at(number_in(type, 1))); });
  }
  for (const std::string& type : profile.types) {
    // One with a colon is taken, but no query can name it.
    if (type.find_first_of("-:") != std::string::npos) return "sample type " + type;
  }
  // Each set of sample labels becomes a series.
  std::map<Labels, uint64_t> parts;
  size_t stacks = 0;
  for_each_in(plain, 2, [&](std::string_view sample) {
    Labels all = labels;
    for_each_in(sample, 3, [&](std::string_view label) {
      if (number_in(label, 2) != 0)
        all.emplace(strings.at(number_in(label, 1)), strings.at(number_in(label, 2)));
    });
    std::vector<uint64_t> values;
    formats::for_each_packed(bytes_in(sample, 2), [&](uint64_t value) { values.push_back(value); });
    parts[all] += values.at(0);
    ++stacks;
  });
  if (stacks > 16'000) return "exceeds the samples count limit";
  for (const auto& [all, samples] : parts) {
    if (std::string fault = fault_in(all); !fault.empty()) return fault;
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [all, samples] : parts) {
    // A second profile of a series and time passes for a replica of the first.
    if (series_times_.emplace(all, time_ns / 1'000'000).second) profile.samples += samples;
  }
  kept_.push_back(std::move(profile));
  return {};
}

Reply Pyroscope::push(const std::string& body) {
  const std::lock_guard lock(mutex_);
  std::vector<std::pair<Labels, std::string>> all;
  Reply reply{200};
  for_each_in(body, 1, [&](std::string_view series) {
    Labels& labels = all.emplace_back(Labels(), bytes_in(series, 2)).first;
    for_each_in(series, 1, [&](std::string_view label) {
      if (!labels.emplace(bytes_in(label, 1), bytes_in(label, 2)).second) reply.status = 400;
    });
    if (!names_failed_series && refused_.contains(labels["service_name"]))
      reply.status = refused_[labels["service_name"]];
  });
  if (reply.status != 200) return reply;
  for (int index = 0; auto& [labels, sample] : all) {
    const auto refused = refused_.find(labels["service_name"]);
    const std::string fault = refused != refused_.end() ? "limit reached for usage group"
                                                        : ingest(labels, bytes_in(sample, 1));
    if (!fault.empty()) {
      reply.status = refused != refused_.end() ? refused->second : 400;
      reply.body += fmt::format("push series with index {} and id {} failed: {}; ", index,
                                bytes_in(sample, 2), fault);
    }
    ++index;
  }
  return reply;
}

void Pyroscope::refuse(const std::string& service, int its_status) {
  const std::lock_guard lock(mutex_);
  refused_[service] = its_status;
  if (its_status == 200) refused_.erase(service);
}

std::vector<Reply> Pyroscope::received() const {
  const std::lock_guard lock(mutex_);
  return received_;
}

std::vector<Pyroscope::Profile> Pyroscope::kept() const {
  const std::lock_guard lock(mutex_);
  return kept_;
}

uint64_t Pyroscope::samples_of(const std::string& service) const {
  uint64_t sum = 0;
  for (const Profile& profile : kept()) {
    if (profile.labels.at("service_name") == service) sum += profile.samples;
  }
  return sum;
}

void Pyroscope::handle(Fd client) {
  const int for_all = status;
  if (for_all == kStall) {
    stalled_.push_back(std::move(client));
    return;
  }
  Reply request;
  for (char byte = 0; !request.head.ends_with("\r\n\r\n"); request.head += byte) {
    if (read(client.get(), &byte, 1) != 1) return;
  }
  request.body.resize(std::stoul(request.head.substr(request.head.find("Content-Length:") + 15)));
  if (recv(client.get(), request.body.data(), request.body.size(), MSG_WAITALL) !=
      std::ssize(request.body))
    return;
  const std::lock_guard lock(mutex_);
  const Reply answer = for_all == 200 ? push(request.body) : Reply{for_all};
  request.status = answer.status;
  received_.push_back(request);
  const std::string reply = fmt::format(
      "HTTP/1.1 {} X\r\nRetry-After: {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
      answer.status, retry_after.load(), answer.body.size(), answer.body);
  send(client.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
}

}  // namespace bpfsamp::test
