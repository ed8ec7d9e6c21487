#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "binary/code_file.h"
#include "host/mapping.h"

namespace bpfsamp::host {

// Whose /proc entries may lead to a mapping's file.
struct Mapper {
  pid_t pid = 0;
  pid_t parent = 0;  // Likely has the same root, and lives longer.
};

// Holds one CodeFile for each file that is mapped, whatever becomes of its path.
class FileTable {
 public:
  using File = std::shared_ptr<const binary::CodeFile>;

  FileTable();

  // Null if the mapping holds generated code. A file out of reach has no descriptor.
  [[nodiscard]] File open(const Mapping& mapping, const Mapper& mapper);
  [[nodiscard]] File add_anonymous(const Mapper& mapper, uint64_t base);
  [[nodiscard]] File find(uint32_t id) const;
  // Its ID is known outside, so only retire() may drop it.
  void mark_used(uint32_t id);
  // Closes files that nothing maps and nobody has heard of.
  void drop_unused();
  std::vector<uint32_t> retire(uint64_t time_ns, size_t keep);

 private:
  using Inode = std::pair<dev_t, uint64_t>;
  struct Entry {
    File file;
    Inode inode;
    uint64_t mapped_ns = 0;  // When it was last seen to be mapped.
    bool used = false;
  };
  using Entries = std::map<uint32_t, Entry>;

  [[nodiscard]] File held(const Inode& inode);
  [[nodiscard]] File add(binary::CodeFile file, const Inode& inode = {});
  Entries::iterator erase(Entries::iterator entry);
  [[nodiscard]] File vdso(const Mapping& mapping);
  [[nodiscard]] File unreachable(const Mapping& mapping);
  [[nodiscard]] std::shared_ptr<const Fd> root_of(pid_t thread);

  Entries entries_;
  std::map<Inode, uint32_t> by_inode_;
  std::map<std::string, std::weak_ptr<const binary::CodeFile>> unreachable_;
  std::map<Inode, std::weak_ptr<const Fd>> roots_;  // By mount ID and inode.
  File vdso_;
  uint32_t last_id_ = 0;
  size_t open_files_ = 0;
  size_t max_open_files_ = 0;
};

}  // namespace bpfsamp::host
