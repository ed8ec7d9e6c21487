#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "host/file_table.h"
#include "host/mapping.h"

namespace bpfsamp::host {

// A mapping as it was made. Its file is opened once, when first needed.
struct Source {
  Mapping mapping;
  bool opened = false;
  FileTable::File file;  // Null for generated code.
};

// What later mappings have left of one.
struct Piece {
  uint64_t start = 0;
  uint64_t end = 0;
  std::shared_ptr<Source> source;

  [[nodiscard]] uint64_t offset_of(uint64_t address) const {
    return address - source->mapping.start + source->mapping.offset;
  }
};

// Disjoint ranges of memory, where a new one replaces what it overlaps.
class Layout {
 public:
  enum class Effect { kNone, kAdds, kReplaces };

  [[nodiscard]] Effect effect_of(const Mapping& mapping) const;
  // Returns the parts that it replaced.
  std::vector<Piece> insert(Piece piece);
  [[nodiscard]] const Piece* find(uint64_t address) const;
  // By their ends.
  [[nodiscard]] const std::map<uint64_t, Piece>& pieces() const { return pieces_; }

 private:
  std::map<uint64_t, Piece> pieces_;
};

// All of a process's memory over time. Allocators change it too often to keep a copy per change.
class DataHistory {
 public:
  void insert(const Piece& piece);
  // Fills the gaps between what the records told.
  void underlay(const std::vector<Mapping>& mappings);
  [[nodiscard]] const Piece* find(uint64_t address, uint64_t time_ns) const;
  void forget_before(uint64_t time_ns);

 private:
  struct Replaced {
    Piece piece;
    uint64_t until_ns;
  };

  Layout present_;
  std::deque<Replaced> past_;
};

[[nodiscard]] Piece whole_piece(Mapping mapping);

}  // namespace bpfsamp::host
