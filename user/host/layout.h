#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "binary/code_mapping.h"
#include "host/mapping.h"

namespace bpfsamp::host {

// A mapping as it was made. Its file is opened when first needed.
struct Source {
  Mapping mapping;
  uint64_t opened_ns = 0;
  binary::CodeFilePtr file;  // Null for generated code.
  // Mappings of the files whose code it may be a copy of: what it replaced, or what lies next to
  // it.
  std::vector<Mapping> origins;
  std::optional<binary::CodeMapping> copied;
  bool was_compared = false;
};

// What later mappings have left of one.
struct Piece {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t since_ns = 0;  // 0 if it was there before the records began.
  std::shared_ptr<Source> source;

  [[nodiscard]] uint64_t offset_of(uint64_t address) const {
    return address - source->mapping.start + source->mapping.offset;
  }
};

// A process's memory over time. A new range replaces what it overlaps, which is kept for a while.
// A change costs the same however many ranges there are.
class Layout {
 public:
  // Keeps its share of `total_bytes`, an estimate of the memory of many layouts, up to date.
  explicit Layout(size_t& total_bytes) : total_bytes_(total_bytes) {}
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  ~Layout() { total_bytes_ -= bytes_; }

  // From the mapping's time on. True if some address has changed its content.
  bool insert(const std::shared_ptr<Source>& source);
  // Fills the gaps between what the records told.
  void underlay(const Mapping& mapping, std::vector<Mapping> origins = {});
  void forget_before(uint64_t time_ns);
  void clear();

  // What held the address at that time, as far as is known.
  [[nodiscard]] const Piece* find(uint64_t address, uint64_t time_ns) const;
  // The same, or else the first that came to hold it later.
  [[nodiscard]] const Piece* find_later(uint64_t address, uint64_t time_ns) const;
  // The present ones, by their ends.
  [[nodiscard]] const std::map<uint64_t, Piece>& pieces() const { return present_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  struct Replaced {
    Piece piece;
    uint64_t until_ns;
  };

  void add(Piece piece);
  void count(const Piece& piece, int sign);
  void forget_oldest();

  std::map<uint64_t, Piece> present_;
  std::list<Replaced> past_;   // Oldest first.
  uint64_t forgotten_ns_ = 0;  // What was replaced before this is no longer known.
  size_t bytes_ = 0;
  size_t& total_bytes_;
};

}  // namespace bpfsamp::host
