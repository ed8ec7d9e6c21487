#include "export/push_request.h"

#include <algorithm>
#include <random>
#include <span>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <fmt/core.h>
#include <protozero/pbf_writer.hpp>

#include "base/files.h"
#include "base/text.h"
#include "base/time.h"
#include "export/portable_pprof.h"
#include "profile/builder.h"
#include "profile/canonical.h"
#include "profile/reshape.h"

namespace bpfsamp::exporting {
namespace {

// Pyroscope admits 16,000 samples and 4 MiB in a profile, and bursts of 2 MB, all uncompressed.
constexpr size_t kMaxPartRows = 8000;
constexpr size_t kMaxPlainBytes = kMiB;
constexpr size_t kMaxLabelBytes = 512;

// Field numbers of push.v1 and types.v1.
constexpr int kRequestSeries = 1;
constexpr int kSeriesLabel = 1;
constexpr int kSeriesSample = 2;
constexpr int kLabelName = 1;
constexpr int kLabelValue = 2;
constexpr int kSampleProfile = 1;
constexpr int kSampleId = 2;

using PushLabels = std::map<std::string, std::string>;
using RowSpan = std::span<const profile::Row* const>;

// gzip's last four bytes.
size_t plain_size(std::string_view gzip) {
  size_t size = 0;
  for (size_t i = 1; i <= 4; ++i) size = size << 8 | static_cast<uint8_t>(gzip[gzip.size() - i]);
  return size;
}

std::string series_name(const profile::EventProfile& event) {
  const std::string type = portable_type_name(event);
  return type == "cpu" ? "process_cpu" : type;
}

std::string service_name(PushLabels& labels) {
  const std::string& name = labels["workload"].empty() ? labels["container"] : labels["workload"];
  if (name.empty()) return labels["unit"].empty() ? "host" : labels["unit"];
  return labels["namespace"].empty() ? name : labels["namespace"] + '/' + name;
}

// "Thread-4711" and "kworker/3:1" get "*" for their numbers, but "python3" keeps its own.
std::string without_thread_numbers(std::string_view comm) {
  constexpr std::string_view kBeforeNumbers = "-_/:#[ *";
  std::string name;
  for (const char letter : comm) {
    const bool is_number = absl::ascii_isdigit(letter) && !name.empty() &&
                           kBeforeNumbers.find(name.back()) != std::string_view::npos;
    if (!is_number || name.back() != '*') name += is_number ? '*' : letter;
  }
  return name;
}

class PushEncoder {
 public:
  PushEncoder(const profile::Profile& profile, const PushLabels& common)
      : profile_(profile), common_(common), random_(std::random_device()() ^ unix_ns()) {}

  void add_event(const profile::EventProfile& event) {
    using Owner = std::array<std::string_view, profile::kContainerKeys.size()>;
    std::map<Owner, std::vector<const profile::Row*>> by_owner;
    for (const profile::Row& row : event.rows) {
      const profile::KeyValues values{profile_, event, row};
      Owner owner;
      std::ranges::transform(profile::kContainerKeys, owner.begin(),
                             [&](auto key) { return values[key]; });
      by_owner[owner].push_back(&row);
    }
    for (const auto& [owner, rows] : by_owner) {
      PushLabels labels = common_;
      for (size_t i = 0; i < owner.size(); ++i) {
        if (owner[i] != profile::kNone) labels.emplace(profile::kContainerKeys[i], owner[i]);
      }
      const profile::KeyValues first{profile_, event, *rows.front()};
      if (first[profile::kHostKey] != profile::kNone)
        labels.emplace(profile::kHostKey, first[profile::kHostKey]);
      labels.emplace("service_name", service_name(labels));
      labels.emplace("event", event.name);
      labels["__name__"] = series_name(event);
      add_rows(event, rows, labels);
    }
  }

  std::vector<PushRequest> requests;

 private:
  void add_rows(const profile::EventProfile& event, RowSpan rows, const PushLabels& labels) {
    if (rows.size() <= kMaxPartRows) {
      profile::Profile part = extract(event, rows);
      // Pyroscope keeps one profile for each series and millisecond.
      uint64_t& earlier_parts = parts_[labels];
      part.start_unix_ns += earlier_parts * 1'000'000;
      const std::string pprof = to_portable_pprof(part);
      if (plain_size(pprof) <= kMaxPlainBytes || rows.size() == 1) {
        ++earlier_parts;
        add_series(labels, pprof, part.events.front().samples.counted);
        return;
      }
    }
    add_rows(event, rows.first(rows.size() / 2), labels);
    add_rows(event, rows.subspan(rows.size() / 2), labels);
  }

  // Of the keys only comm and state stay: Pyroscope makes a series of each set of sample labels.
  [[nodiscard]] profile::Profile extract(const profile::EventProfile& event, RowSpan rows) const {
    profile::EventProfile description{event.name,
                                      event.unit,
                                      event.frequency,
                                      event.period,
                                      {"comm", std::string(profile::kStackKey)}};
    description.weight = event.weight;
    const bool has_state = std::ranges::count(event.keys, profile::kStateKey) > 0;
    if (has_state) description.keys.emplace_back(profile::kStateKey);
    for (const profile::Row* row : rows) {
      description.samples.seen = description.samples.counted += row->samples;
      description.samples.periods_seen += row->total;
    }
    profile::Builder builder;
    builder.add_event(description);
    absl::flat_hash_map<profile::FrameId, profile::FrameId> frames;
    for (const profile::Row* row : rows) {
      const profile::KeyValues values{profile_, event, *row};
      profile::Row copy{{}, row->stack, row->samples, row->total};
      copy.key = {builder.intern(without_thread_numbers(values["comm"])), 0};
      if (has_state) copy.key.push_back(builder.intern(values[profile::kStateKey]));
      for (profile::FrameId& id : copy.stack) {
        const auto [entry, is_new] = frames.try_emplace(id);
        if (is_new) entry->second = copy_frame(profile_.frames[id], builder);
        id = entry->second;
      }
      builder.add_row(0, std::move(copy));
    }
    profile::Profile part = std::move(builder).finish();
    part.start_unix_ns = profile_.start_unix_ns;
    part.duration_ns = profile_.duration_ns;
    return part;
  }

  profile::FrameId copy_frame(profile::Frame frame, profile::Builder& builder) const {
    for (const auto field : profile::kFrameStrings)
      frame.*field = builder.intern(profile_.strings[frame.*field]);
    return builder.intern(frame);
  }

  void add_series(const PushLabels& labels, const std::string& pprof, uint64_t samples) {
    if (requests.empty() || plain_bytes_ + plain_size(pprof) > kMaxPlainBytes) {
      requests.push_back({.made_unix_ns = unix_ns()});
      plain_bytes_ = 0;
    }
    plain_bytes_ += plain_size(pprof);
    PushSeries& added = requests.back().series.emplace_back("", random_uuid(), samples);
    protozero::pbf_writer request(added.body);
    protozero::pbf_writer series(request, kRequestSeries);
    for (const auto& [name, value] : labels) {
      if (value.empty()) continue;
      protozero::pbf_writer label(series, kSeriesLabel);
      label.add_string(kLabelName, name);
      label.add_string(kLabelValue, valid_utf8(value.substr(0, kMaxLabelBytes)));
    }
    protozero::pbf_writer sample(series, kSeriesSample);
    sample.add_bytes(kSampleProfile, pprof);
    sample.add_string(kSampleId, added.id);
  }

  std::string random_uuid() {
    const auto bits = [this](int count) { return random_() >> (64 - count); };
    return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:012x}", bits(32), bits(16), bits(12),
                       0x8000 | bits(14), bits(48));
  }

  const profile::Profile& profile_;
  const PushLabels& common_;
  std::mt19937_64 random_;
  std::map<PushLabels, uint64_t> parts_;
  size_t plain_bytes_ = 0;  // Of the last request.
};

}  // namespace

std::string PushRequest::body() const {
  std::string joined;
  for (const PushSeries& one : series) joined += one.body;
  return joined;
}

size_t PushRequest::bytes() const {
  size_t sum = 0;
  for (const PushSeries& one : series) sum += one.body.size();
  return sum;
}

uint64_t PushRequest::samples() const {
  uint64_t sum = 0;
  for (const PushSeries& one : series) sum += one.samples;
  return sum;
}

std::vector<PushRequest> encode_push(const profile::Profile& profile, const PushLabels& labels) {
  PushEncoder encoder(profile, labels);
  for (const profile::EventProfile& event : profile.events) encoder.add_event(event);
  for (PushRequest& request : encoder.requests) {
    for (PushSeries& series : request.series) series.body.shrink_to_fit();
  }
  return std::move(encoder.requests);
}

}  // namespace bpfsamp::exporting
