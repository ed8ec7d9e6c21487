#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "base/timed_calls.h"
#include "base/warnings.h"
#include "binary/code_file.h"
#include "host/file_search.h"

namespace bpfsamp::host {

// Holds one CodeFile for each file that is mapped or otherwise held, whatever becomes of its path.
// Only find() may be called from other threads.
class FileTable {
 public:
  using File = binary::CodeFilePtr;
  using Inode = std::pair<uint64_t, uint64_t>;
  // Whoever parses the files.
  struct Reader {
    std::function<std::optional<binary::ElfSummary>(const Fd& fd, const std::string& path)>
        summarize;
    std::function<void(uint32_t id)> forget;
  };

  // The references must outlive it.
  FileTable(TimedCalls& calls, Warnings& warnings, Reader reader);
  FileTable(const FileTable&) = delete;
  FileTable& operator=(const FileTable&) = delete;
  ~FileTable();

  // Null if the mapping holds generated code. A file out of reach has no descriptor.
  [[nodiscard]] File open(const Mapping& mapping, const Mapper& mapper);
  // Null unless the mapping announces a jitdump that is to take the place of `known`, if any.
  [[nodiscard]] File open_jit_dump(const Mapping& mapping, const Mapper& mapper, const File& known);
  // `inherited` is the parent's, of a process that was forked at `forked_ns`.
  [[nodiscard]] File add_anonymous(const Mapper& mapper, uint64_t base, const File& jit_dump,
                                   const File& inherited, uint64_t forked_ns);
  // Gives it an ID.
  [[nodiscard]] File add(binary::CodeFile file, const Inode& inode = {});
  [[nodiscard]] File find(uint32_t id) const;
  // Its ID is known outside, where it may be for a while before anything holds the file.
  void mark_used(uint32_t id);
  // Closes files that nobody holds, but for a few that the next exec may need. Every ID that was
  // known before `settled_ns` has been looked up by now.
  void drop_idle(uint64_t settled_ns);

 private:
  struct Entry {
    File file;
    Inode inode;
    uint64_t held_ns = 0;  // When it was last seen to be held.
    bool used = false;
    binary::FileStamp checked;  // It still had its content then.
  };

  [[nodiscard]] std::optional<FoundFile> search(const Mapping& mapping, const Mapper& mapper,
                                                Writes writes);
  [[nodiscard]] CodeOwner owner_of(const Mapper& mapper);
  [[nodiscard]] File held(const Inode& inode);
  void erase(uint32_t id);
  [[nodiscard]] File vdso(const Mapping& mapping);
  [[nodiscard]] File narrow_vdso(const Mapping& mapping, const Mapper& mapper);
  [[nodiscard]] File unreachable(const Mapping& mapping);
  [[nodiscard]] std::shared_ptr<const Fd> share(Root root);

  TimedCalls& calls_;
  Warnings& warnings_;
  Reader reader_;
  mutable std::mutex mutex_;  // For changes to the set of entries, against find().
  std::map<uint32_t, Entry> entries_;
  std::map<Inode, uint32_t> by_inode_;
  std::map<std::string, std::weak_ptr<const binary::CodeFile>> unreachable_;
  std::map<Inode, std::weak_ptr<const Fd>> roots_;
  File vdso_;
  File narrow_vdso_;
  uint32_t last_id_ = 0;
  size_t open_files_ = 0;
  size_t max_open_files_ = 0;
};

}  // namespace bpfsamp::host
