// Each function's comment lists all that its instructions must be said to access.
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "elsewhere.h"

namespace shop {
struct Point {
  long x;
  long y;
};
class Order {
 public:
  long id;
  Point at;
  std::atomic<long> hits;
  std::unique_ptr<Point> owned;
  std::vector<Point> route;
};
}  // namespace shop
using shop::Order;
using shop::Point;

struct Header {
  long kind;
};
struct Message {
  long kind;
  long length;
};
struct Other {
  long first;
  long second;
};
struct Derived : Header, Other {
  long own;
};
struct Flags {
  unsigned ready : 1;
  unsigned level : 5;
  unsigned spare : 2;
};
struct Variant {
  long tag;
  union {
    long whole;
    double real;
    char letter;
  } as;
  union {
    Point* point;
    Other* other;
  };
};
struct Tree {
  long key;
  Tree* left;
  Tree* right;
};
struct Packet {
  int count;
  Point points[1];
};
struct Linked {
  long payload;
  Header link;
};
struct Large {
  long a, b, c;
};
struct Lookup {
  char before[2000];
  Point digits[10];
};
typedef struct {
  int width;
} Box;

Point origin;
thread_local Point cursor;
Point grid[4][4];

extern "C" {
// class shop::Order at.y
long nested(Order* order) { return order->at.y; }
// class shop::Order at
void whole_member(Order* order) { order->at = {}; }
// struct shop::Point x+y
void two_members(Point* point) { *point = {}; }
// class shop::Order hits
void atomic_member(Order* order) { ++order->hits; }
// class shop::Order owned; struct shop::Point y
long smart_pointer(Order& order) { return order.owned->y; }
// class shop::Order route._M_impl._M_start; struct shop::Point y
long vector_element(Order& order, size_t i) { return order.route[i].y; }
// struct Derived second
long second_base(Derived* derived) { return derived->second; }
// struct Flags level
unsigned read_bits(Flags* flags) { return flags->level; }
// struct Flags ready
void set_bit(Flags* flags) { flags->ready = 1; }
// struct Flags level
void write_bits(Flags* flags, unsigned level) { flags->level = level; }
// struct Variant as.letter
void union_by_size(Variant* variant) { variant->as.letter = 1; }
// struct Variant as
long union_open(Variant* variant) { return variant->as.whole; }
// struct Variant point|other; none
long through_union(Variant* variant) { return variant->other->second; }
// struct Tree left|right; struct Tree key
long either_child(Tree* tree, long key) { return (&tree->left)[key > 7]->key; }
// struct Packet points[].y
long beyond_the_end(Packet* packet) { return packet->points[5].y; }
// none
long shifted_index(Lookup* lookup, const long letter) { return lookup->digits[letter - 'a'].y; }
// none
long cast_to_larger(Header* header) { return reinterpret_cast<Message*>(header)->length; }
// none
long container_of(Header* link) {
  return reinterpret_cast<Linked*>(reinterpret_cast<char*>(link) - offsetof(Linked, link))->payload;
}
// none
long untyped(void* bytes) { return static_cast<Other*>(bytes)->second; }
// Box width
int by_typedef(Box* box) { return box->width; }
// double
double scalar(const double* numbers, size_t i) { return numbers[i]; }
// struct shop::Point y
long global() { return origin.y; }
// struct shop::Point y
long thread_local_variable() { return cursor.y; }
// struct shop::Point y
long two_dimensions(size_t row, size_t column) { return grid[row][column].y; }
// struct Remote used
long global_of_another_unit() { return remote.used; }
// struct Remote used
long result_of_another_unit() { return find_remote()->used + 1; }
// struct Hidden second
long only_declared(Hidden* hidden) { return reinterpret_cast<long*>(hidden)[1]; }
// struct Large a+b; struct Large c
Large returned_in_memory() { return {}; }
}

int main() {}
