#include "base/files.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "base/fd.h"
#include "base/text.h"

namespace bpfsamp {

Result<std::string> read_all(int fd, std::string_view name, size_t limit) {
  std::string content;
  std::array<char, 32768> chunk;
  while (true) {
    const ssize_t size = read(fd, chunk.data(), chunk.size());
    if (size == 0) return content;
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return system_failure(fmt::format("cannot read {}", name));
    if (content.size() + size > limit) {
      return failure(fmt::format("{} is larger than the limit of {} bytes", name, limit));
    }
    content.append(chunk.data(), size);
  }
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return system_failure("cannot open " + path);
  return read_all(file.get(), path, limit);
}

Result<std::string> read_value(const std::string& path) {
  const std::string content = TRY(read_file(path, kMiB));
  return std::string(trim(content));
}

Status write_all(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t size = write(fd, bytes.data(), bytes.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return system_failure(fmt::format("cannot write {}", name));
    bytes.remove_prefix(size);
  }
  return {};
}

std::vector<std::string> list_directory(const std::string& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

}  // namespace bpfsamp
