#include "annotate/annotate.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "annotate/binaries.h"
#include "annotate/disassembly.h"
#include "annotate/source_text.h"
#include "profile/comparison_views.h"
#include "profile/labels.h"
#include "profile/own_code.h"

namespace bpfsamp::annotate {
namespace {

using profile::CodeListing;
using profile::Frame;
using profile::FrameId;

// The functions of some frames, each with its largest share in any event.
class Candidates {
 public:
  explicit Candidates(const profile::Profile& profile) : profile_(profile) {}

  void add(FrameId id, double share) {
    auto& known = best_[profile_.frames[id].function_key()];
    known = std::max(known, std::pair(share, id));
  }

  [[nodiscard]] std::vector<FrameId> heaviest(size_t most) const {
    std::vector<std::pair<double, FrameId>> all;
    for (const auto& [function, best] : best_) all.push_back(best);
    std::ranges::sort(all, std::greater());
    std::vector<FrameId> frames;
    for (size_t i = 0; i < std::min(most, all.size()); ++i) frames.push_back(all[i].second);
    return frames;
  }

 private:
  const profile::Profile& profile_;
  std::map<profile::FunctionKey, std::pair<double, FrameId>> best_;
};

double share_of(uint64_t part, uint64_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<uint64_t>(whole, 1));
}

class Lister {
 public:
  Lister(const profile::Profile& profile, symbols::Detail detail, size_t most_instructions)
      : profile_(profile), binaries_(profile, detail), most_instructions_(most_instructions) {
    for (const profile::EventProfile& event : profile.events) {
      for (const profile::Row& row : event.rows) {
        for (size_t i = sampled_function(profile, row); i + 1 < row.stack.size(); ++i)
          sampled_.emplace(row.stack[i], profile.frames[row.stack.back()].offset);
      }
    }
  }

  std::vector<CodeListing> list(const std::vector<FrameId>& functions) {
    std::vector<CodeListing> listings;
    for (const FrameId id : functions) listings.push_back(list(profile_.frames[id]));
    return listings;
  }

 private:
  CodeListing list(const Frame& function) {
    CodeListing listing{function};
    if (function.runtime != 0) {
      listing.source = profile_.strings[function.source];
      if (const Status is_here = check_interpreter(listing); !is_here) {
        listing.problems.push_back("No source: it may have run elsewhere, since " +
                                   is_here.error().cause);
      } else {
        add_source(listing, nullptr);
      }
      return listing;
    }
    const Result<binary::CodeFilePtr>& file = binaries_.file_of(function);
    if (file) {
      add_instructions(binaries_, *file, profile_.strings[function.function], offsets_in(listing),
                       most_instructions_, listing);
      add_source(listing, file->get());
    } else {
      listing.problems.push_back("No source or instructions: " + file.error().cause);
    }
    // Lines still have their numbers. The path was not the file's own word, so it is not read.
    if (listing.source.empty()) listing.source = profile_.strings[function.source];
    return listing;
  }

  // A script has no build ID. Its path counts only where the program that ran it is the same.
  Status check_interpreter(const CodeListing& listing) {
    for (const profile::EventProfile& event : profile_.events) {
      for (const profile::Row& row : event.rows) {
        const Frame* interpreter = nullptr;
        for (const FrameId id : row.stack) {
          const Frame& frame = profile_.frames[id];
          if (profile_.strings[frame.module].starts_with('/')) interpreter = &frame;
          if (interpreter == nullptr || !listing.is_of(frame)) continue;
          const Result<binary::CodeFilePtr>& file = binaries_.file_of(*interpreter);
          return file ? Status() : Unexpected(file.error());
        }
      }
    }
    return {};
  }

  [[nodiscard]] std::set<uint64_t> offsets_in(const CodeListing& listing) const {
    std::set<uint64_t> offsets;
    for (const Frame& frame : profile_.frames) {
      if (listing.is_of(frame)) offsets.insert(frame.offset);
    }
    for (const auto& [frame, offset] : sampled_) {
      if (listing.is_of(profile_.frames[frame])) offsets.insert(offset);
    }
    return offsets;
  }

  void add_source(CodeListing& listing, const binary::CodeFile* compiled) const {
    constexpr uint32_t kMostLines = 5000;
    std::set<uint32_t> lines;
    for (const CodeListing::Instruction& instruction : listing.instructions)
      lines.insert(instruction.line);
    for (const Frame& frame : profile_.frames) {
      if (listing.is_of(frame) && profile_.strings[frame.source] == listing.source)
        lines.insert({frame.line, frame.start_line});
    }
    lines.erase(0);
    if (listing.source.empty() || lines.empty()) {
      listing.problems.emplace_back(compiled != nullptr
                                        ? "No source: its file has no lines for it; build with -g, "
                                          "or install the debug package"
                                        : "No source: the result has no lines for it");
      return;
    }
    const uint32_t first = *lines.begin();
    auto text =
        read_source({listing.source, first, first + std::min(*lines.rbegin() - first, kMostLines),
                     profile_.start_unix_ns, compiled});
    if (text) {
      listing.lines = std::move(*text);
    } else {
      listing.problems.push_back("No source: " + text.error().cause);
    }
  }

  const profile::Profile& profile_;
  Binaries binaries_;
  const size_t most_instructions_;
  // Where samples fell in what a frame has inlined.
  std::set<std::pair<FrameId, uint64_t>> sampled_;
};

}  // namespace

std::vector<CodeListing> list_matching(const profile::Profile& profile, const std::string& glob,
                                       size_t most) {
  constexpr size_t kMostInstructions = 200'000;
  const std::vector<bool> matches = frames_matching(profile, {glob});
  Candidates candidates(profile);
  for (const profile::EventProfile& event : profile.events) {
    std::vector<uint64_t> totals(matches.size());
    for (const profile::Row& row : event.rows) {
      for (const FrameId id : row.stack) totals[id] += row.total;
    }
    const uint64_t whole = event.rows_total();
    for (FrameId id = 0; id < totals.size(); ++id) {
      if (matches[id] && totals[id] > 0) candidates.add(id, share_of(totals[id], whole));
    }
  }
  return Lister(profile, symbols::Detail::kFull, kMostInstructions).list(candidates.heaviest(most));
}

// Each side is held against the files on its own: a script may have been edited between them.
std::vector<CodeListing> list_matching(const profile::Comparison& comparison,
                                       const std::string& glob, size_t most) {
  std::vector<CodeListing> listings = list_matching(side_of(comparison, 1), glob, most);
  for (CodeListing& listing : listings) listing.is_of_side[0] = false;
  for (CodeListing& base : list_matching(side_of(comparison, 0), glob, most)) {
    const auto same = std::ranges::find_if(listings, [&base](const CodeListing& newer) {
      return newer.is_of(base.function) && newer.problems == base.problems;
    });
    if (same != listings.end()) {
      same->is_of_side[0] = true;
    } else {
      listings.emplace_back(std::move(base)).is_of_side[1] = false;
    }
  }
  return listings;
}

std::vector<CodeListing> list_hottest(const profile::Profile& profile) {
  constexpr size_t kMostFunctions = 40;
  constexpr size_t kMostInstructions = 5000;
  constexpr double kLeastShare = 0.002;
  const profile::Labels labels(profile);
  Candidates candidates(profile);
  for (const profile::EventProfile& event : profile.events) {
    const uint64_t whole = event.rows_total();
    for (const bool skips_sampled : {false, true}) {
      const profile::HotFunctions hot = find_hot_functions(profile, event, labels, skips_sampled);
      for (const auto* list : {&hot.own, &hot.foreign}) {
        for (const profile::HotFunction& function : *list) {
          const double share = share_of(function.total, whole);
          if (share >= kLeastShare && !profile.frames[function.frame].kernel)
            candidates.add(function.frame, share);
        }
      }
    }
  }
  return Lister(profile, symbols::Detail::kCheap, kMostInstructions)
      .list(candidates.heaviest(kMostFunctions));
}

std::vector<std::string> name_symoffs(const profile::Profile& profile,
                                      std::vector<std::string>& notes) {
  std::map<std::pair<profile::StringId, profile::StringId>, std::vector<FrameId>> by_file;
  for (FrameId id = 0; id < profile.frames.size(); ++id) {
    const Frame& frame = profile.frames[id];
    if (frame.is_sampled) by_file[{frame.module, frame.build_id}].push_back(id);
  }
  Binaries binaries(profile, symbols::Detail::kCheap);
  std::vector<std::string> texts(profile.frames.size());
  for (const auto& [module, ids] : by_file) {
    std::vector<uint64_t> offsets;
    for (const FrameId id : ids) {
      offsets.push_back(profile.frames[id].offset);
      texts[id] = fmt::format("{}+{:#x}", module_name(profile, module.first), offsets.back());
    }
    const Result<binary::CodeFilePtr>& file = binaries.file_of(profile.frames[ids[0]]);
    if (!file) {
      notes.push_back("offsets count from the start of the file, since " + file.error().cause);
      continue;
    }
    const symbols::Names names = binaries.names(*file, symbols::Question::kSymoff, offsets);
    for (size_t i = 0; i < ids.size(); ++i) texts[ids[i]] = names.first_name(i);
  }
  return texts;
}

}  // namespace bpfsamp::annotate
