#pragma once

#include <linux/bpf.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/arch.h"
#include "base/result.h"
#include "bpfsamp/query_frame.h"

namespace bpfsamp::query {

enum class Notation { kDecimal, kHex, kSigned, kDuration, kFloat32, kFloat64, kWord, kText };

// A field that only some events have, such as a tracepoint's args.NAME.
struct EventField {
  std::string name;  // In lower case.
  Notation notation = Notation::kDecimal;
  size_t text_bytes = 0;  // For Notation::kText; with the final 0.
};

struct Request {
  std::string filter;
  std::vector<std::string> by;  // Each may hold a comma list.
  std::string hist;
  // Whether a query for the fields of HITM loads gets the keys of the table of cache lines.
  bool explains_sharing = false;
  std::string weight;
  std::vector<EventField> event_fields;
  std::string host;  // The value of that field.
};

// Fields whose values are names that only userspace knows.
enum class Name {
  kComm,
  kCgroup,
  kContainer,
  kImage,
  kPod,
  kNamespace,
  kUnit,
  kWorkload,
  kHost,
  kSym,
  kDso,
  kText,
  kMasks,  // The digits of the mask registers that the sampled function uses.
};

struct NameTest {
  struct Pattern {
    std::string text;
    bool glob = false;

    bool operator==(const Pattern&) const = default;
  };

  Name name;
  std::vector<Pattern> patterns;  // Any of them may match.
  size_t text = 0;                // For Name::kText, its index.

  [[nodiscard]] bool matches(std::string_view value) const;

  bool operator==(const NameTest&) const = default;
};

// One 64-bit word of a register that is not in user_pt_regs.
struct VectorWord {
  enum class File { kVector, kMask, kExtended, kShadowStack };

  File file;
  int number;  // 21 for zmm21, 1 for k1, 16 for r16.
  int word;    // 0 to 7 within a vector register.

  bool operator==(const VectorWord&) const = default;
};

// What the machine must offer for a field to exist.
enum class RegisterSet { kNone, kXmm, kYmm, kZmm, kMask, kExtended, kShadowStack };

struct FieldUse {
  std::string name;  // As typed.
  uint64_t inputs;   // INPUT_BITs.
  RegisterSet registers = RegisterSet::kNone;
};

// A string that the kernel reads for each sample.
struct Text {
  enum class Kind { kString, kPath, kEventField, kWaker };

  Kind kind;
  size_t bytes = TEXT_WORDS * sizeof(__u64);  // With the final 0.
  uint64_t source_inputs = 0;                 // The INPUT_BITs that its address depends on.

  [[nodiscard]] size_t words() const { return (bytes + sizeof(__u64) - 1) / sizeof(__u64); }
};

// Up to the first 0. One that fills a whole text has been cut, and ends in "...".
[[nodiscard]] std::string text_of(std::span<const __u64> words);

struct Column {
  enum class Kind {
    kValue,    // Plan::format gives the text; this includes comm, and host, which has no words.
    kCgroup,   // One word for all of them, a cgroup ID. `name` says which of its names.
    kSym,      // One word, a code address.
    kDso,      // One word, a code address whose offset into the file is cleared.
    kSrcline,  // One word, a code address.
    kSymoff,   // One word, a code address.
    kDataSym,  // One word, a data address.
    // One word, the code address of an access or 0.
    kDataType,
    kDataField,
    kDataOffset,
    kDataSize,
    kDataAccess,
    kStack,  // No words.
  };

  std::string title;  // The expression as typed, trimmed, with names in lower case.
  Kind kind = Kind::kValue;
  Name name = Name::kCgroup;
  int word = 0;  // Its first index in query_frame::key.
  Notation notation = Notation::kDecimal;
  std::span<const std::string_view> vocabulary;  // For Notation::kWord.
  size_t words = 1;

  [[nodiscard]] static bool describes_access(Kind kind) {
    return kind >= Kind::kDataType && kind <= Kind::kDataAccess;
  }
  [[nodiscard]] bool holds_code_address() const {
    return kind == Kind::kSym || kind == Kind::kDso || kind == Kind::kSrcline ||
           kind == Kind::kSymoff || describes_access(kind);
  }
};

// Straight BPF code for splicing into the sampling program. It gets a query_frame in r1, may
// change r0 to r5, calls nothing, uses no stack, never jumps and runs off its end.
// A filter leaves 0 in r0 to reject the sample, and is empty if it has nothing to test.
struct Code {
  std::vector<bpf_insn> instructions;
  uint64_t inputs = 0;  // INPUT_BITs that it reads.
};

enum class NumberType { kUnsigned, kSigned, kFloat };

struct HistogramPlan {
  // Added to the bucket in the last word of a key, so that 0 can stand for no bucket.
  static constexpr int64_t kBucketBias = 1 << 20;

  std::string title;
  NumberType type = NumberType::kUnsigned;
  bool single_precision = false;
  bool is_time = false;
};

struct Plan {
  // A sample passes if all three do. They run in this order, so that the cheap ones reject first.
  Code plain_filter;  // Reads no verdict and no vector.
  Code name_filter;   // Reads no vector.
  Code vector_filter;
  Code key;  // Fills query_frame::key and hist_value.
  Code
      text_sources;  // These two fill the members of their name, and are empty if there is no need.
  Code weight;
  std::string weight_title;
  bool weight_is_time = false;

  int key_words = 1;
  std::vector<Column> columns;
  std::optional<HistogramPlan> hist;

  uint64_t registers = 0;  // Bit N: query_frame::registers[N] is read.
  std::vector<VectorWord> vector_words;
  std::vector<NameTest> comm_tests;
  std::vector<NameTest> cgroup_tests;
  std::vector<NameTest> code_tests;
  std::vector<NameTest> text_tests;
  std::vector<Text> texts;
  std::vector<std::string> event_fields;
  std::vector<FieldUse> fields;
  std::string host;

  [[nodiscard]] bool has(Column::Kind kind) const;
  [[nodiscard]] bool tests_names() const;
  // The first that describes the access, or null. They all have the same word.
  [[nodiscard]] const Column* access_column() const;
  [[nodiscard]] bool is_missing(size_t column, std::span<const __u64> key) const;
  // The text of a kValue column that is not missing.
  [[nodiscard]] std::string format(size_t column, std::span<const __u64> key) const;
  // The histogram bucket of a key, ascending with the value; empty if it had no value.
  [[nodiscard]] std::optional<int32_t> bucket(std::span<const __u64> key) const;
  // Undoes the bias of query_frame::hist_value. For integers the bias is a constant.
  [[nodiscard]] long double hist_number(uint64_t biased) const;
  // Runs the filters and the key in userspace, for samples that the kernel could not decide.
  [[nodiscard]] bool evaluate(query_frame& frame) const;
};

[[nodiscard]] Result<Plan> compile(const Request& request, Arch arch = kHostArch);

}  // namespace bpfsamp::query
