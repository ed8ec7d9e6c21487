#include "query/grammar.h"

namespace bpfsamp::query {
namespace grammar::formula {

constexpr char kElse[] = "an operator or 'else'";

struct Letter
    : sor<identifier_other, one<'.', ':', '@', '?', '='>, seq<one<'\\'>, one<'-', ',', '='>>> {};
template <char... kLetters>
struct Word : seq<string<kLetters...>, not_at<Letter>> {};
struct If : Word<'i', 'f'> {};
struct Else : Word<'e', 'l', 's', 'e'> {};

struct Choice;
struct Number : seq<sor<seq<plus<digit>, opt<one<'.'>, star<digit>>>, seq<one<'.'>, plus<digit>>>,
                    opt<one<'e'>, opt<one<'-'>>, plus<digit>>, not_at<Letter>> {};
struct Name : seq<not_at<sor<If, Else>>, opt<one<'#'>>, plus<Letter>> {};
struct Close : Expected<one<')'>, kClose> {};
struct Call : seq<at<not_at<sor<If, Else>>, identifier, Blank, one<'('>>,
                  Operator<Kind::kCall, 1, identifier>, Blank, one<'('>, Nested<Choice>,
                  star<one<','>, Nested<Choice>, Another>, Close, Finish> {};
struct Unary : sor<seq<Operator<Kind::kUnary, 1, one<'-'>>, Nested<Unary>, Finish>,
                   seq<sor<Number, seq<one<'('>, Nested<Choice>, Close>, Call, Name>, Blank>> {};
struct Product : Binary<Unary, one<'*', '/', '%'>> {};
struct Sum : Binary<Product, one<'+', '-'>> {};
struct Order : Binary<Sum, one<'<', '>'>> {};
struct And : Binary<Order, one<'&'>> {};
struct Xor : Binary<And, one<'^'>> {};
struct Or : Binary<Xor, one<'|'>> {};
struct Choice : seq<Or, opt<Operator<Kind::kChoice, 3, If>, Next<Or>, Expected<Else, kElse>,
                            Nested<Choice>, Finish>> {};
struct Whole : seq<Next<Choice>, Expected<eof, kEnd>> {};

}  // namespace grammar::formula

template <>
struct grammar::Action<grammar::formula::Number> : Leaf<Kind::kNumber> {};
template <>
struct grammar::Action<grammar::formula::Name> : Leaf<Kind::kField> {};

Result<std::vector<Token>> parse_formula(const Source& source) {
  return TRY(grammar::parse_as<grammar::formula::Whole>(source, "an event, a metric or a number"))
      .postfix;
}

}  // namespace bpfsamp::query
