#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

namespace bpfsamp::serve {

// Notices changes to the files that settings came from. It looks at what each path leads to, which
// unlike inotify also sees a link on the way being replaced, as Kubernetes and certbot do.
class WatchedFiles {
 public:
  // Call it before reading the file, so that no change is missed. An empty path is ignored.
  void add(const std::string& path);

  enum class State {
    kUnchanged,
    kChanging,  // Since the previous look: a file may be half written, or its partner still old.
    kChanged,
  };
  // Nothing counts as changed while one file has gone or become empty, or if one is a pipe, which
  // cannot be read again. The defaults would be no safe stand-in.
  [[nodiscard]] State look();

 private:
  using Stamp = std::array<int64_t, 5>;
  static Stamp stamp_of(const std::string& path);

  std::map<std::string, Stamp> as_read_;
  std::map<std::string, Stamp> as_seen_;
  bool has_pipe_ = false;
};

}  // namespace bpfsamp::serve
