#include "export/push_spool.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fmt/core.h>
#include <protozero/pbf_builder.hpp>

#include "base/confined_open.h"
#include "base/files.h"
#include "base/log.h"
#include "export/prometheus.h"
#include "formats/gzip.h"
#include "formats/protobuf.h"

namespace bpfsamp::exporting {
namespace {

constexpr std::string_view kSpoolExtension = ".push";
constexpr size_t kLargestSpoolFile = 64 * kMiB;

enum class SavedRequest : protozero::pbf_tag_type { kMade = 1, kSeries = 2 };
enum class SavedSeries : protozero::pbf_tag_type { kBody = 1, kId = 2, kSamples = 3 };

// Gzipped for its checksum, which tells a file that a power cut tore.
std::string encode_saved(const PushRequest& request) {
  std::string bytes;
  protozero::pbf_builder<SavedRequest> message(bytes);
  message.add_uint64(SavedRequest::kMade, request.made_unix_ns);
  for (const PushSeries& series : request.series) {
    protozero::pbf_builder<SavedSeries> saved(message, SavedRequest::kSeries);
    saved.add_bytes(SavedSeries::kBody, series.body);
    saved.add_string(SavedSeries::kId, series.id);
    saved.add_uint64(SavedSeries::kSamples, series.samples);
  }
  return formats::collect([&](formats::Sink& sink) {
    formats::write_gzip(sink, [&](formats::Sink& plain) { plain << bytes; });
  });
}

Result<PushRequest> decode_saved(std::string_view file) {
  const std::string bytes = TRY(formats::gunzip(file, kLargestSpoolFile));
  PushRequest request;
  try {
    request.made_unix_ns = formats::number_in(bytes, SavedRequest::kMade);
    formats::for_each_in(bytes, SavedRequest::kSeries, [&request](std::string_view saved) {
      PushSeries& series = request.series.emplace_back();
      formats::for_each_in(saved, SavedSeries::kBody, [&](auto body) { series.body = body; });
      formats::for_each_in(saved, SavedSeries::kId, [&](auto id) { series.id = id; });
      series.samples = formats::number_in(saved, SavedSeries::kSamples);
    });
  } catch (const protozero::exception&) {
    request.series.clear();
  }
  if (request.series.empty()) return failure("it holds no request");
  return request;
}

Result<std::string> read_saved(const std::string& path) {
  const Fd file = TRY(open_regular(path));
  return read_all(file.get(), path, kLargestSpoolFile);
}

}  // namespace

// A request only ever loses series, so this names its content.
std::string PushSpool::path_of(const PushRequest& request) const {
  return fmt::format("{}/{:020}-{}-{}{}", folder_, request.made_unix_ns,
                     label_name(request.series.front().id), request.series.size(), kSpoolExtension);
}

std::vector<PushRequest> PushSpool::load() {
  std::vector<PushRequest> requests;
  for (const std::string& name : list_directory(folder_)) {
    if (!name.ends_with(kSpoolExtension)) continue;
    const std::string path = folder_ + '/' + name;
    const Result<std::string> bytes = read_saved(path);
    if (!bytes) {
      log::warning("cannot send a saved push: " + bytes.error().cause);
      continue;
    }
    paths_.insert(path);
    if (Result<PushRequest> request = decode_saved(*bytes)) {
      requests.push_back(std::move(*request));
    } else {
      log::warning(fmt::format("dropping the damaged push {}: {}", path, request.error().cause));
    }
  }
  return requests;
}

Status PushSpool::save(const PushRequest& request) const {
  if (mkdir(folder_.c_str(), 0700) != 0 && errno != EEXIST)
    return system_failure("cannot create " + folder_);
  const std::string path = path_of(request);
  const Fd file(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600));
  if (!file.valid()) return system_failure("cannot create " + path);
  Status status = write_all(file.get(), encode_saved(request), path);
  if (status && fsync(file.get()) != 0) status = system_failure("cannot write " + path);
  if (!status) unlink(path.c_str());
  return status;
}

uint64_t PushSpool::keep_only(const Requests& requests) {
  std::set<std::string> wanted;
  Status status;
  uint64_t unsaved = 0;
  for (const auto& request : requests) {
    const std::string path = path_of(*request);
    if (status && !paths_.contains(path)) {
      status = save(*request);
      if (status) paths_.insert(path);
    }
    if (!paths_.contains(path)) unsaved += request->samples();
    wanted.insert(path);
  }
  // Last, so that a crash in between can only repeat a series, which the store then ignores.
  std::erase_if(paths_, [&wanted](const std::string& path) {
    if (!wanted.contains(path)) unlink(path.c_str());
    return !wanted.contains(path);
  });
  if (!std::exchange(is_failing_, !status) && !status)
    log::warning("unsent pushes would not survive a restart: " + status.error().cause);
  return unsaved;
}

void PushSpool::remove(const PushRequest& request) {
  if (const std::string path = path_of(request); paths_.erase(path) > 0) unlink(path.c_str());
}

}  // namespace bpfsamp::exporting
