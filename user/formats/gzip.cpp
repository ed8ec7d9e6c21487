#include "formats/gzip.h"

#include <array>
#include <memory>
#include <new>

#define ZLIB_CONST
#include <zlib.h>

#include "base/files.h"

namespace bpfsamp::formats {
namespace {

constexpr int kGzipWindow = MAX_WBITS + 16;
constexpr int kMemoryLevel = 8;

using StreamGuard = std::unique_ptr<z_stream, int (*)(z_stream*)>;

void feed(z_stream& stream, std::string_view bytes) {
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
}

// One call of deflate or inflate, whose output goes to `take`.
template <typename Take>
int pump(z_stream& stream, int (*convert)(z_stream*, int), int flush, const Take& take) {
  std::array<char, 65536> piece;
  stream.next_out = reinterpret_cast<Bytef*>(piece.data());
  stream.avail_out = piece.size();
  const int status = convert(&stream, flush);
  take(std::string_view(piece.data(), piece.size() - stream.avail_out));
  return status;
}

// Gives the unpacked size.
Result<size_t> inflate_all(std::string_view bytes, size_t limit,
                           const std::function<void(std::string_view)>& take) {
  z_stream stream{};
  if (inflateInit2(&stream, kGzipWindow) != Z_OK) throw std::bad_alloc();
  const StreamGuard guard(&stream, inflateEnd);
  feed(stream, bytes);
  int status = Z_OK;
  while (status == Z_OK) {
    status = pump(stream, inflate, Z_NO_FLUSH, take);
    if (stream.total_out > limit) {
      return failure(fmt::format("it unpacks to more than the limit of {} MiB", limit / kMiB));
    }
  }
  if (status == Z_BUF_ERROR)
    return failure("it is cut short: the gzip data ends early", "copy or record it again");
  if (status != Z_STREAM_END) {
    return failure(fmt::format("its gzip data is damaged: {}",
                               stream.msg != nullptr ? stream.msg : zError(status)));
  }
  if (stream.avail_in > 0) return failure("more data follows the end of its gzip data");
  return stream.total_out;
}

}  // namespace

void write_gzip(Sink& sink, const std::function<void(Sink&)>& write) {
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const StreamGuard guard(&stream, deflateEnd);
  const auto compress = [&](std::string_view bytes, int flush) {
    feed(stream, bytes);
    do {
      pump(stream, deflate, flush, [&](std::string_view piece) { sink << piece; });
    } while (stream.avail_out == 0);
    return Status();
  };
  Sink plain([&](std::string_view bytes) { return compress(bytes, Z_NO_FLUSH); });
  write(plain);
  (void)plain.flush();
  (void)compress({}, Z_FINISH);
}

// Beyond a modest size the first pass only measures, so that refusing costs little memory.
Result<std::string> gunzip(std::string_view bytes, size_t limit) {
  constexpr size_t kModestSize = 4 * kMiB;
  std::string plain;
  const size_t size = TRY(inflate_all(bytes, limit, [&](std::string_view piece) {
    if (plain.size() < kModestSize) plain += piece;
  }));
  if (size == plain.size()) return plain;
  plain.clear();
  plain.reserve(size);
  TRY(inflate_all(bytes, limit, [&](std::string_view piece) { plain += piece; }));
  return plain;
}

}  // namespace bpfsamp::formats
