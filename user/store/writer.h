#pragma once

#include <string>

#include "base/fd.h"
#include "store/retention.h"

namespace bpfsamp::store {

// Whether the error is that of a full or failing disk, and no mistake in the settings.
[[nodiscard]] bool may_pass(const Error& error);

// The one program that changes a store. Wherever it is killed, each sample that it has written is
// in exactly one file of the listing. Any call may wait for the disk.
class Writer {
 public:
  explicit Writer(std::string folder) : folder_(std::move(folder)) {}

  // Makes the folder, locks it and lists it, unless that is done and the folder is still there.
  [[nodiscard]] Status open();
  // Notices what others did to the files.
  [[nodiscard]] Status list_again();
  [[nodiscard]] const Listing& listing() const { return listing_; }

  // Takes what StoredFile::encode() gave. After a failure, nothing of it is in the store.
  [[nodiscard]] Status append(StoredFile file);
  // Deletes what is obsolete or beyond the limits.
  [[nodiscard]] Status prune(Limits limits, Now now);
  // Gives whether one was due. Its inputs are obsolete afterwards, or one is set aside as damaged.
  [[nodiscard]] Result<bool> merge_next(Now now);
  // Keeps a file that cannot be read under another name, until it is too old.
  [[nodiscard]] Status set_aside(const std::string& path, const Error& why);
  [[nodiscard]] uint64_t files_set_aside() const { return files_set_aside_; }

 private:
  [[nodiscard]] Status write(StoredFile file);
  // Brings the listing up to date without reading the folder.
  void relist(std::vector<StoredFile> added, const std::vector<StoredFile>& removed);

  std::string folder_;
  Fd lock_;
  Listing listing_;
  uint64_t files_set_aside_ = 0;
};

}  // namespace bpfsamp::store
