#pragma once

#include <map>
#include <memory>
#include <string>

#include "helper/client.h"
#include "host/containers/directory.h"
#include "host/tracker.h"
#include "symbols/kernel_names.h"

namespace bpfsamp::host {

// The processes, files and containers of this machine. A daemon has one for all of its queries.
class Host {
 public:
  // It listens for kernel symbols itself.
  Host(std::unique_ptr<helper::Spawner> spawner, Tracker::Listeners listeners);

  // These are for one thread at a time, which may have to wait for a file.
  [[nodiscard]] Tracker& tracker() { return tracker_; }
  [[nodiscard]] helper::Client& tables() { return tables_; }
  // `root` is where the container runtimes' files are. It ends with its last holder.
  [[nodiscard]] Result<std::shared_ptr<containers::Directory>> cgroups(
      const std::string& root, const std::string& host = {});
  // A file for the places in the scripts of a runtime, such as "python".
  [[nodiscard]] binary::CodeFilePtr add_script_file(
      std::string_view runtime, std::shared_ptr<const binary::LocationTable> locations);
  // Nobody will ask about earlier times.
  void forget_before(uint64_t time_ns);

  // These are thread-safe.
  [[nodiscard]] binary::CodeFilePtr file(uint32_t id) const { return files_.find(id); }
  [[nodiscard]] helper::Client& names() { return names_; }
  [[nodiscard]] symbols::KernelNames& kernel_names() { return kernel_names_; }
  [[nodiscard]] TimedCalls& calls() { return calls_; }
  void warn(std::string text) { warnings_.add(std::move(text)); }
  [[nodiscard]] std::vector<std::string> take_warnings() { return warnings_.take(); }
  // Of the helper processes.
  [[nodiscard]] helper::Client::Usage usage() const;

 private:
  std::unique_ptr<helper::Spawner> spawner_;
  Warnings warnings_;
  TimedCalls calls_;
  helper::Client tables_{helper::Role::kTables, *spawner_, calls_, warnings_};
  helper::Client names_{helper::Role::kNames, *spawner_, calls_, warnings_};
  symbols::KernelNames kernel_names_{warnings_};
  FileTable files_;
  Tracker tracker_;
  std::map<std::pair<std::string, std::string>, std::weak_ptr<containers::Directory>> directories_;
};

}  // namespace bpfsamp::host
