#include "kernel/code_maps.h"

#include <algorithm>

#include <absl/container/flat_hash_map.h>

#include "base/arch.h"
#include "base/random.h"
#include "base/time.h"
#include "bpfsamp/code_address.h"
#include "unwind/cfi_row.h"

namespace bpfsamp::kernel {
namespace {

constexpr uint64_t kIdleFileNs = 60'000'000'000;
constexpr uint64_t kOutOfReachNs = 1'000'000'000;  // The next process that maps it may live longer.
constexpr size_t kMaxIdleFiles = 128;

struct FileStatus {
  uint32_t device;  // As the kernel encodes it for itself.
  uint64_t inode;
  uint64_t content;

  explicit FileStatus(const Fd& fd) {
    constexpr int kMinorBits = 20;
    const struct statx status = binary::cached_status(fd.get());
    device = status.stx_dev_major << kMinorBits | status.stx_dev_minor;
    inode = status.stx_ino;
    content = file_content(status.stx_size, binary::nanoseconds_of(status.stx_ctime));
  }
};

bool is_vdso_file(const binary::CodeFile& file) { return file.path == "[vdso]"; }

}  // namespace

CodeMaps::CodeMaps(MappedArray caches)
    : caches_(std::move(caches)), rules_(this->caches().chunks), seed_(random_seed()) {
  for (const bool is_32_bit : {false, true}) {
    this->caches().generated_code_rules[is_32_bit ? 1 : 0] =
        unwind::simplify(unwind::frame_pointer_guess(unwind::CfiRow::Kind::kGuess,
                                                     is_32_bit && kHostArch == Arch::kX86));
  }
}

Result<std::unique_ptr<CodeMaps>> CodeMaps::create() {
  MappedArray caches = TRY(MappedArray::create("bpfsamp_code", sizeof(code_caches)));
  return std::unique_ptr<CodeMaps>(new CodeMaps(std::move(caches)));
}

cache_set& CodeMaps::set_of(uint64_t identity) const {
  return caches().files[hashed_set(identity) % FILE_SETS];
}

void CodeMaps::bind(uint64_t identity, const binary::CodeFilePtr& file) {
  const bool is_generated = file->kind == binary::CodeFile::Kind::kAnonymous;
  Known& known = files_[identity];
  if (known.file && known.file != file) invalidate_all();
  known = {is_generated ? nullptr : file,
           monotonic_ns() + (is_generated || file->fd.valid() ? kIdleFileNs : kOutOfReachNs)};
  shared_store(choose_way(set_of(identity), hashed_tag(identity), HASHED_VALUE_BITS),
               hashed_tag(identity) << HASHED_VALUE_BITS |
                   (is_generated ? uint32_t{GENERATED_CODE} : file->id));
}

void CodeMaps::teach_file(const binary::CodeFilePtr& file) {
  // A file that was rewritten in place is no longer the one with this ID.
  if (!file->fd.valid() || is_vdso_file(*file) ||
      binary::FileStamp::of(file->fd.get()) != file->stamp)
    return;
  const FileStatus status(file->fd);
  bind(file_identity(seed_, status.device, status.inode, status.content), file);
}

void CodeMaps::teach_file(const binary::CodeFilePtr& file, const unknown_file& met) {
  if (file->fd.valid() && !is_vdso_file(*file)) {
    // overlayfs and btrfs give stat() other numbers. Elsewhere the identities would be equal.
    const FileStatus status(file->fd);
    if (status.device == met.device || static_cast<uint32_t>(status.content) != met.content ||
        binary::FileStamp::of(file->fd.get()) != file->stamp) {
      return;
    }
  }
  if (is_vdso_file(*file) && met.device != 0) return;
  bind(met.identity, file);
}

void CodeMaps::teach_anonymous(pid_t pid, uint64_t image, const binary::CodeMapping& held) {
  const bool is_generated = held.file->kind == binary::CodeFile::Kind::kAnonymous;
  moved_code entry{{held.start, held.end - held.start, is_generated ? 0 : held.code - held.start}};
  entry.check = moved_code_check(image, &entry.mapping);
  const std::span set(caches().moved_code[pid % MOVED_CODE_SETS]);
  if (std::ranges::count(set, entry.check, &moved_code::check) != 0) return;
  std::shift_right(set.begin(), set.end(), 1);
  set.front() = entry;
  invalidate(pid);
}

void CodeMaps::teach_runtime(uint32_t index, const runtime& layout) {
  const uint64_t file = code_file(layout.anchor);
  caches().runtimes[index] = layout;
  shared_store(
      choose_way(caches().runtime_files[file % RUNTIME_FILE_SETS], file, HASHED_VALUE_BITS),
      file << HASHED_VALUE_BITS | index);
  invalidate_all();  // A process is seen to have a runtime when its mapping is looked up.
}

void CodeMaps::forget_runtime(uint32_t file) {
  if (__u64* way =
          find_way(caches().runtime_files[file % RUNTIME_FILE_SETS], file, HASHED_VALUE_BITS))
    shared_store(*way, 0);
}

void CodeMaps::teach_process(pid_t pid, runtime_role role, uint64_t word) {
  __u64& taught = caches().processes[pid % PROCESS_SLOTS].runtimes[role];
  if (shared_load(taught) == word) return;
  shared_store(taught, word);
  invalidate(pid);
}

void CodeMaps::replace_code(pid_t pid) {
  std::ranges::fill(caches().moved_code[pid % MOVED_CODE_SETS], moved_code{});
  invalidate(pid);
}

void CodeMaps::drop_idle_files() {
  const uint64_t now = monotonic_ns();
  absl::flat_hash_map<const binary::CodeFile*, long> holds;
  for (const auto& [identity, known] : files_) ++holds[known.file.get()];
  std::vector<std::pair<uint64_t, uint64_t>> idle;
  for (auto& [identity, known] : files_) {
    // The table of files holds it too.
    if (known.file && known.file->fd.valid() &&
        known.file.use_count() > holds[known.file.get()] + 1) {
      known.until_ns = now + kIdleFileNs;
    } else {
      idle.emplace_back(known.until_ns, identity);
    }
  }
  std::ranges::sort(idle);
  size_t dropped = 0;
  for (const auto& [until_ns, identity] : idle) {
    if (until_ns > now && idle.size() - dropped <= kMaxIdleFiles) break;
    if (__u64* way = find_way(set_of(identity), hashed_tag(identity), HASHED_VALUE_BITS))
      shared_store(*way, 0);
    files_.erase(identity);
    ++dropped;
  }
  if (dropped != 0) invalidate_all();  // Each CPU remembers the IDs of the mappings that it met.
}

void CodeMaps::invalidate(pid_t pid) {
  __atomic_fetch_add(&caches().processes[pid % PROCESS_SLOTS].epoch, 1, __ATOMIC_SEQ_CST);
}

void CodeMaps::invalidate_all() {
  for (pid_t slot = 0; slot < PROCESS_SLOTS; ++slot) invalidate(slot);
}

}  // namespace bpfsamp::kernel
