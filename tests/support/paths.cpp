#include "support/paths.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace bpfsamp::test {

std::string source_path(const std::string& relative) { return SOURCE_DIR "/" + relative; }

std::string build_path(const std::string& relative) { return BUILD_DIR "/" + relative; }

std::string shared_path(const std::string& relative) {
  const char* folder = std::getenv("BPFSAMP_SHARED");
  const std::string path = (folder != nullptr ? folder : source_path("../shared")) + '/' + relative;
  return std::filesystem::exists(path) ? path : "";
}

TempDir::TempDir() : path_(std::filesystem::temp_directory_path() / "bpfsamp-test-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category());
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::write(const std::string& name, const std::string& content) const {
  const std::filesystem::path path = *this / name;
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

}  // namespace bpfsamp::test
