#include "binary/debuginfod.h"

#include <elfutils/debuginfod.h>

#include <cstdlib>
#include <memory>

#include "base/shared_library.h"
#include "base/text.h"
#include "base/time.h"

namespace bpfsamp::binary {
namespace {

constexpr uint64_t kNsPerSecond = 1'000'000'000;
constexpr uint64_t kMaxSilenceNs = 10 * kNsPerSecond;
constexpr uint64_t kMaxDownloadNs = 300 * kNsPerSecond;
constexpr long kMaxDownloadBytes = 2L << 30;

struct Download {
  uint64_t start_ns = monotonic_ns();
  uint64_t progress_ns = start_ns;
  long bytes = 0;
  bool given_up = false;
};
thread_local Download current_download;

// libdebuginfod's own patience is 90 seconds a try.
int watch_download(debuginfod_client* /*client*/, long bytes, long /*total*/) {
  Download& download = current_download;
  const uint64_t now = monotonic_ns();
  if (std::exchange(download.bytes, bytes) != bytes) download.progress_ns = now;
  download.given_up |= now - download.progress_ns > kMaxSilenceNs ||
                       now - download.start_ns > kMaxDownloadNs || bytes > kMaxDownloadBytes;
  return download.given_up ? 1 : 0;
}

}  // namespace

bool has_debuginfod_servers() {
  const char* urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
  return urls != nullptr && !trim(urls).empty();
}

Result<Fd> download_debug_file(const std::string& build_id) {
  if (!has_debuginfod_servers() ||
      build_id.find_first_not_of("0123456789abcdef") != std::string::npos)
    return Fd();
  const SharedLibrary library = TRY(SharedLibrary::open(DEBUGINFOD_SONAME, "libdebuginfod1"));
  const std::unique_ptr<debuginfod_client, void (*)(debuginfod_client*)> client(
      LIBRARY_FUNCTION(library, debuginfod_begin)(), LIBRARY_FUNCTION(library, debuginfod_end));
  if (!client) return failure("libdebuginfod does not start");
  LIBRARY_FUNCTION(library, debuginfod_set_progressfn)(client.get(), watch_download);
  current_download = {};
  const int fd = LIBRARY_FUNCTION(library, debuginfod_find_debuginfo)(
      client.get(), reinterpret_cast<const unsigned char*>(build_id.c_str()), 0, nullptr);
  if (fd >= 0) return Fd(fd);
  if (current_download.given_up) return failure("a download was too slow or too large");
  if (fd == -ENOENT) return Fd();
  return system_failure("cannot ask the servers", -fd);
}

}  // namespace bpfsamp::binary
