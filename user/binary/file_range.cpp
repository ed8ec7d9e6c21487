#include "binary/file_range.h"

#include <unistd.h>

namespace bpfsamp::binary {

FileRange FileRange::from(uint64_t position, uint64_t max_size) const {
  if (position > size_) return {};
  return {fd_, offset_ + position, std::min(size_ - position, max_size)};
}

bool FileRange::read(uint64_t position, void* buffer, size_t size) const {
  return position <= size_ && size <= size_ - position &&
         pread(fd_, buffer, size, static_cast<off_t>(offset_ + position)) ==
             static_cast<ssize_t>(size);
}

std::string FileRange::bytes(uint64_t position, size_t max_size) const {
  const FileRange part = from(position, max_size);
  std::string bytes(part.size_, '\0');
  const ssize_t size = pread(fd_, bytes.data(), bytes.size(), static_cast<off_t>(part.offset_));
  bytes.resize(std::max<ssize_t>(size, 0));
  return bytes;
}

std::string FileRange::text(uint64_t position) const {
  constexpr size_t kUsualBytes = 256;
  std::string text = bytes(position, kUsualBytes);
  if (text.find('\0') == std::string::npos) text = bytes(position, kMaxTextBytes);
  return text.substr(0, text.find('\0'));
}

}  // namespace bpfsamp::binary
