// Deep inlining, lambdas and members, to compare with addr2line.

#include <algorithm>
#include <map>

namespace shop {

template <typename Price>
struct Basket {
  __attribute__((noinline)) Price total(int count) {
    Price prices[64];
    for (int i = 0; i < 64; ++i) prices[i] = items[i * count] += i;
    std::sort(prices, prices + 64, [count](Price a, Price b) { return a % count < b % count; });
    return prices[count & 63];
  }
  std::map<int, Price> items;
};

}  // namespace shop

int main(int count, char** /*arguments*/) {
  return static_cast<int>(shop::Basket<long>().total(count));
}
