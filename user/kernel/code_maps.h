#pragma once

#include <map>
#include <memory>

#include "binary/code_mapping.h"
#include "bpfsamp/records.h"
#include "kernel/maps.h"
#include "kernel/rule_tables.h"

namespace bpfsamp::kernel {

// What the kernel knows of code: which file has which ID, and the files' unwind rules. All queries
// share it. For one thread at a time.
class CodeMaps {
 public:
  [[nodiscard]] static Result<std::unique_ptr<CodeMaps>> create();

  [[nodiscard]] int fd() const { return caches_.fd(); }
  [[nodiscard]] uint64_t seed() const { return seed_; }
  [[nodiscard]] RuleTables& rules() { return rules_; }
  // Thread-safe.
  [[nodiscard]] size_t bytes() const { return caches_.bytes() + rules_.bytes(); }

  // Teaches a file's ID, if stat() shows the file as the memory manager sees it.
  void teach_file(const binary::CodeFilePtr& file);
  // Teaches that what a sample met is this file, unless the two disagree.
  void teach_file(const binary::CodeFilePtr& file, const unknown_file& met);
  // Teaches what some anonymous memory of a process image holds.
  void teach_anonymous(pid_t pid, uint64_t image, const binary::CodeMapping& held);
  // Teaches a build of a runtime, under an index that no other has.
  void teach_runtime(uint32_t index, const runtime& layout);
  void forget_runtime(uint32_t file);
  // `word` is a runtime_word().
  void teach_process(pid_t pid, runtime_role role, uint64_t word);
  // Lets go of the files that nothing else has held for a while.
  void drop_idle_files();
  // Some address of the process holds other code than before.
  void replace_code(pid_t pid);
  // Makes every CPU forget the process's mappings and call sites.
  void invalidate(pid_t pid);

 private:
  struct Known {
    binary::CodeFilePtr file;  // Null for generated code.
    uint64_t until_ns = 0;
  };

  explicit CodeMaps(MappedArray caches);
  [[nodiscard]] code_caches& caches() const { return *caches_.at<code_caches>(); }
  [[nodiscard]] cache_set& set_of(uint64_t identity) const;
  void bind(uint64_t identity, const binary::CodeFilePtr& file);
  void invalidate_all();

  MappedArray caches_;
  RuleTables rules_;
  const uint64_t seed_;
  std::map<uint64_t, Known> files_;  // By identity.
};

}  // namespace bpfsamp::kernel
