#pragma once

#include <span>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "collect/decoder.h"
#include "collect/resolver.h"
#include "collect/sample_scripts.h"
#include "collect/verdict_cache.h"

namespace bpfsamp::collect {

// Answers whatever the kernel could not for a query's records, and then teaches the kernel, so that
// the next such sample stays there. For the resolver's thread.
class Completer {
 public:
  // All must outlive it. `cgroups` is null if the job names none.
  Completer(const plan::Job& job, const RecordFormat& format, query_state& state,
            Resolver& resolver, containers::Directory* cgroups);

  [[nodiscard]] Decoded complete(const RecordView& record,
                                 const std::vector<runtimes::Piece>& pieces);
  void judge_cgroups(std::span<const uint64_t> ids);
  // What went wrong, each told once.
  [[nodiscard]] std::vector<std::string> take_problems() { return problems_.take(); }

 private:
  // How the walk of a scratch's last hashed stack went on.
  struct Repeatable {
    uint64_t stack_hash = 0;
    unwind::Walk walk;
  };

  [[nodiscard]] std::optional<binary::CodeMapping> mapping_at(const record& head, uint64_t address,
                                                              bool is_known_code);
  [[nodiscard]] uint64_t locate(const record& head, uint64_t address);
  [[nodiscard]] bool decide(const RecordView& record, SampleScripts* scripts, Decoded& decoded);
  [[nodiscard]] unwind::Walk ask_helper(const record& head, const helper::Request& request,
                                        uint64_t known_code);
  [[nodiscard]] unwind::Walk walk_on(const RecordView& record, std::vector<runtimes::Piece> pieces,
                                     SampleScripts* scripts, size_t frames_before);
  [[nodiscard]] std::optional<size_t> first_misled_frame(const record& head,
                                                         std::span<const uint64_t> frames,
                                                         walk_end end, uint64_t walked_ns);
  [[nodiscard]] unwind::Walk walk_until_sure(const RecordView& record,
                                             const std::vector<runtimes::Piece>& pieces);
  void finish_stack(const RecordView& record, const std::vector<runtimes::Piece>& pieces,
                    SampleScripts* scripts, Decoded& decoded);

  const plan::Job& job_;
  const RecordFormat& format_;
  const std::vector<uint16_t> operands_;
  const bool has_stacks_;
  const bool has_script_frames_;
  Resolver& resolver_;
  containers::Directory* cgroups_;
  VerdictCache verdicts_;
  Warnings problems_;
  binary::CodeMapping last_mapping_;  // Of the present record.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Repeatable>
      repeatables_;  // By event, scratch.
};

}  // namespace bpfsamp::collect
