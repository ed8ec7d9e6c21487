#pragma once

#include <optional>
#include <string>
#include <vector>

#include "top/listing.h"
#include "top/screen.h"
#include "top/window_sums.h"

namespace bpfsamp::top {

// What `top` shows, and what its keys do.
class View {
 public:
  explicit View(const WindowSums& sums) : sums_(&sums) {}
  explicit View(profile::Profile saved) : shown_(std::move(saved)) { list(); }
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  // Call it when the sums has grown.
  void update();
  void press(Key key);
  [[nodiscard]] Screen draw(Size size);

 private:
  struct Visit {
    Place place;
    size_t cursor = 0;
    size_t first_shown = 0;
    RowName followed;  // The cursor stays on this row as the order changes; else at the top.
  };

  void load();
  void list();
  void move_cursor(ptrdiff_t rows);
  void step_in();
  void switch_list();
  void next_event();
  [[nodiscard]] Screen header(size_t width) const;

  const WindowSums* sums_ = nullptr;  // Null for a saved result.
  profile::Profile shown_;
  std::optional<Listing> listing_;
  std::vector<Visit> trail_;  // The last is on the screen.
  size_t event_ = 0;
  size_t page_rows_ = 1;
  Order order_ = Order::kWeight;
  bool since_start_ = false;
  bool paused_ = false;
};

}  // namespace bpfsamp::top
