#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "base/result.h"
#include "binary/code_file.h"
#include "runtimes/runtime.h"
#include "symbols/names.h"
#include "unwind/unwinder.h"

// What the parent and a helper say to each other. The parent sends a Request. The helper may ask
// for what only the parent can get, and ends with the request's Reply. While it waits for an
// answer, it may get another request.
namespace bpfsamp::helper {

// Comes with the file's descriptor.
struct Summarize {
  using Reply = binary::ElfSummary;
};

struct FinishWalk {
  using Reply = unwind::Walk;
  uint64_t epoch = 0;  // Mappings that came with another request of this epoch still hold.
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  uint64_t max_frames = 0;
  std::vector<__u64> registers;
  std::vector<runtimes::Piece> stack;  // The nearest first.
  bool is_unproven = false;
  unwind::JitStop jit_stop;
};

struct ConfirmWalk {
  using Reply = unwind::Walk;
  uint64_t epoch = 0;
  std::vector<uint64_t> guessed;
  walk_end end = WALK_COMPLETE;
};

struct CompileRules {
  using Reply = unwind::ChunkRules;
  uint32_t file = 0;
  uint32_t chunks = 0;
  uint64_t offset = 0;
  bool with_costly = false;
};

struct DeriveRules : unwind::CodeCopy {
  using Reply = unwind::ChunkRules;
};

struct FindMasks {
  using Reply = uint8_t;
  uint32_t file = 0;
  uint64_t offset = 0;
};

struct DescribeRuntime {
  using Reply = runtimes::RuntimeFile;
  uint32_t file = 0;
};

struct NamesAndWarnings {
  symbols::Names names;
  std::vector<std::string> warnings;
};

struct FindNames {
  using Reply = NamesAndWarnings;
  uint32_t file = 0;
  symbols::Detail detail{};
  symbols::Question question{};
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> times;
};

struct Forget {
  using Reply = std::monostate;
  std::vector<uint32_t> files;
};

using Request = std::variant<Summarize, FinishWalk, ConfirmWalk, CompileRules, DeriveRules,
                             FindMasks, DescribeRuntime, FindNames, Forget>;

// Comes with the file's descriptor, if it has one.
struct FileDescription {
  binary::CodeFile::Kind kind{};
  std::string path;
  uint64_t base = 0;
  pid_t inner_pid = 0;
  binary::FileStamp stamp;
  binary::ElfSummary summary;
};

struct NeedFile {
  using Reply = FileDescription;
  uint32_t file = 0;
};

struct NeedMapping {
  struct Reply {
    uint64_t start = 0;  // All 0 if nothing is mapped there.
    uint64_t end = 0;
    uint64_t code = 0;
  };
  uint64_t address = 0;
};

struct NeedCompanion {
  using Reply = Error;  // Without a cause if it worked.
  uint32_t file = 0;
  binary::Companion companion{};
  std::string name;
};

struct Answer {
  std::string bytes;  // A Reply, encoded.
};

using ParentMessage = std::variant<Answer, Request>;
using HelperMessage = std::variant<Answer, NeedFile, NeedMapping, NeedCompanion>;

// The members that travel. A type without an entry here must be plain bytes without padding.
#define BPFSAMP_FIELDS(Type, ...) \
  inline auto fields(Type& it) { return std::tie(__VA_ARGS__); }
BPFSAMP_FIELDS(runtimes::Piece, it.address, it.bytes)
BPFSAMP_FIELDS(runtimes::RuntimeFile, it.anchor, it.code, it.names, it.values, it.table)
BPFSAMP_FIELDS(FinishWalk, it.epoch, it.pc, it.sp, it.fp, it.max_frames, it.registers, it.stack,
               it.is_unproven, it.jit_stop)
BPFSAMP_FIELDS(ConfirmWalk, it.epoch, it.guessed, it.end)
BPFSAMP_FIELDS(CompileRules, it.file, it.chunks, it.offset, it.with_costly)
BPFSAMP_FIELDS(DeriveRules, it.frame, it.start, it.bytes, it.is_32_bit, it.is_kept)
BPFSAMP_FIELDS(FindMasks, it.file, it.offset)
BPFSAMP_FIELDS(NamesAndWarnings, it.names.strings, it.names.frames, it.names.ends,
               it.names.accesses, it.warnings)
BPFSAMP_FIELDS(FindNames, it.file, it.detail, it.question, it.offsets, it.times)
BPFSAMP_FIELDS(Forget, it.files)
BPFSAMP_FIELDS(FileDescription, it.kind, it.path, it.base, it.inner_pid, it.stamp, it.summary)
BPFSAMP_FIELDS(NeedCompanion, it.file, it.companion, it.name)
BPFSAMP_FIELDS(Answer, it.bytes)
BPFSAMP_FIELDS(Error, it.cause, it.fix, it.error_number)
BPFSAMP_FIELDS(binary::ElfSummary, it.is_elf, it.build_id, it.debug_link, it.image_size, it.code,
               it.data, it.checksum, it.has_lines, it.runtime)
BPFSAMP_FIELDS(unwind::Walk, it.frames, it.costly, it.end, it.corrected, it.jit_frame)
BPFSAMP_FIELDS(unwind::ChunkRules, it.rules, it.rows)
#undef BPFSAMP_FIELDS

}  // namespace bpfsamp::helper
