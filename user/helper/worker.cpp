#include "helper/worker.h"

#include <malloc.h>

#include <algorithm>
#include <map>

#include <absl/container/flat_hash_map.h>

#include "binary/x86_instruction.h"
#include "bpfsamp/code_address.h"
#include "helper/encoding.h"
#include "symbols/symbolizer.h"

namespace bpfsamp::helper {
namespace {

class Worker {
 public:
  Worker(const Channel& parent, std::atomic<uint32_t>& reading)
      : parent_(parent), reading_(reading) {}

  // Handles requests until an answer comes instead. Empty once the parent has gone.
  std::optional<Answer> next_answer(Fd& passed) {
    while (true) {
      auto message = decode<ParentMessage>(parent_.receive(&passed).value_or(""));
      if (!message) return std::nullopt;
      if (auto* answer = std::get_if<Answer>(&*message)) return std::move(*answer);
      passed_ = std::move(passed);
      const uint32_t was_reading = reading_.exchange(0);
      Answer reply{std::visit([this](const auto& request) { return encode(handle(request)); },
                              std::get<Request>(*message))};
      passed_ = {};  // Before the reply, since closing can hang too.
      reading_ = was_reading;
      if (!parent_.send(encode(HelperMessage(std::move(reply))))) return std::nullopt;
    }
  }

 private:
  static constexpr size_t kMaxEpochs = 256;
  static constexpr size_t kMaxMappings = 64;  // Of an epoch.

  template <typename Need>
  typename Need::Reply ask(const Need& need, Fd& passed) {
    if (!parent_.send(encode(HelperMessage(need)))) _exit(0);
    auto reply = decode<typename Need::Reply>(next_answer(passed).value_or(Answer{}).bytes);
    if (!reply) _exit(0);
    return std::move(*reply);
  }

  Result<Fd> open_companion(uint32_t file, binary::Companion companion, const std::string& name) {
    Fd fd;
    Error error = ask(NeedCompanion{file, companion, name}, fd);
    if (!error.cause.empty()) return Unexpected(std::move(error));
    return fd;
  }

  const binary::CodeFilePtr& file(uint32_t id) {
    reading_ = id;
    binary::CodeFilePtr& known = files_[id];
    if (known) return known;
    Fd fd;
    FileDescription told = ask(NeedFile{id}, fd);
    return known = std::make_shared<const binary::CodeFile>(
               binary::CodeFile{.id = id,
                                .kind = told.kind,
                                .path = std::move(told.path),
                                .fd = std::move(fd),
                                .base = told.base,
                                .inner_pid = told.inner_pid,
                                .stamp = told.stamp,
                                .summary = std::move(told.summary),
                                .ask_parent = std::bind_front(&Worker::open_companion, this, id)});
  }

  unwind::FindMapping mappings_of(uint64_t epoch) {
    if (mappings_.size() > kMaxEpochs) mappings_.clear();
    return [this, &known = mappings_[epoch]](uint64_t address) -> const binary::CodeMapping* {
      const auto found =
          std::ranges::find_if(known, [&](auto& each) { return each.holds(address); });
      if (found != known.end()) {
        reading_ = found->file->id;
        return &*found;
      }
      Fd none;
      const NeedMapping::Reply told = ask(NeedMapping{address}, none);
      if (told.code == 0) return nullptr;
      if (known.size() == kMaxMappings) known.clear();
      known.push_back({told.start, told.end, told.code, file(code_file(told.code))});
      return &known.back();
    };
  }

  binary::ElfSummary handle(const Summarize& /*request*/) {
    return binary::ElfSummary::of(passed_.get(), runtimes::recognize);
  }

  unwind::Walk handle(const FinishWalk& request) {
    std::vector<unwind::StackPiece> pieces;
    for (const runtimes::Piece& piece : request.stack) {
      pieces.push_back({piece.address, std::as_bytes(std::span(piece.bytes))});
    }
    return unwinder_.finish(
        mappings_of(request.epoch),
        {request.pc, request.sp, request.fp, request.registers, pieces.at(0).address,
         pieces[0].bytes, std::span(pieces).subspan(1), request.is_unproven, request.jit_stop},
        request.max_frames);
  }

  unwind::Walk handle(const ConfirmWalk& request) {
    return unwinder_.confirm(mappings_of(request.epoch), request.guessed, request.end);
  }

  unwind::ChunkRules handle(const CompileRules& request) {
    return unwinder_.rules(file(request.file), request.offset, request.chunks, request.with_costly);
  }

  unwind::ChunkRules handle(const DeriveRules& request) { return unwinder_.rules(request); }

  uint8_t handle(const FindMasks& request) {
    return binary::masks_used(unwinder_.function_code(file(request.file), request.offset))
        .value_or(UINT8_MAX);
  }

  runtimes::RuntimeFile handle(const DescribeRuntime& request) {
    return runtimes::describe(file(request.file)->fd.get());
  }

  NamesAndWarnings handle(const FindNames& request) {
    symbols::Symbolizer& symbolizer =
        symbolizers_.try_emplace(request.detail, request.detail).first->second;
    symbols::Names names =
        symbolizer.names(file(request.file), request.question, request.offsets, request.times);
    return {std::move(names), symbolizer.take_warnings()};
  }

  std::monostate handle(const Forget& request) {
    mappings_.clear();
    for (const uint32_t id : request.files) {
      reading_ = id;
      unwinder_.forget(id);
      for (auto& [detail, symbolizer] : symbolizers_) symbolizer.forget(id);
      files_.erase(id);
    }
    malloc_trim(0);
    return {};
  }

  const Channel& parent_;
  std::atomic<uint32_t>& reading_;
  Fd passed_;
  std::map<uint32_t, binary::CodeFilePtr> files_;
  absl::flat_hash_map<uint64_t, std::vector<binary::CodeMapping>> mappings_;  // By epoch.
  unwind::Unwinder unwinder_;
  std::map<symbols::Detail, symbols::Symbolizer> symbolizers_;
};

}  // namespace

void answer_requests(const Channel& parent, std::atomic<uint32_t>& reading) {
  // Nothing may unwind into the code that this process was forked from.
  try {
    Fd passed;
    Worker(parent, reading).next_answer(passed);
  } catch (...) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace bpfsamp::helper
