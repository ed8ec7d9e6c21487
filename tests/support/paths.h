#pragma once

#include <string>

namespace bpfsamp::test {

[[nodiscard]] std::string source_path(const std::string& relative);
[[nodiscard]] std::string build_path(const std::string& relative);
// Outside reference data beside the checkout, or under $BPFSAMP_SHARED. Empty if it is absent.
[[nodiscard]] std::string shared_path(const std::string& relative);

// A fresh directory that is removed with its content.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + '/' + name; }
  // Makes the parent directories too, and returns the path.
  std::string write(const std::string& name, const std::string& content) const;

 private:
  std::string path_;
};

}  // namespace bpfsamp::test
