#include "filter/decimal.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <boost/multiprecision/cpp_int.hpp>
#include <cmath>

#include "audit/value_text.h"
#include "platform/text.h"

namespace dbe {
namespace {

using BigInteger =
    boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>, boost::multiprecision::et_off>;

// PostgreSQL's limits.
constexpr int kMaxWholeDigits = 131072;
constexpr int kMaxScale = 16383;
constexpr int kMaxQuotientScale = 1000;
constexpr int kQuotientDigits = 16;

constexpr auto kPowersOfTen = [] {
  std::array<int64_t, kMaxShortScale + 1> powers = {};
  for (int i = 0; i <= kMaxShortScale; ++i) powers[i] = PowerOfTen(i);
  return powers;
}();

BigInteger BigPowerOfTen(int exponent) { return boost::multiprecision::pow(BigInteger(10), exponent); }

struct BigDecimal {
  BigInteger digits;
  int scale = 0;
  double special = 0;  // NaN or an infinity; otherwise 0.

  static BigDecimal From(const Cell& cell) {
    if (cell.tag != Tag::kLongDecimal) return {cell.word, ScaleOf(cell.tag)};
    if (cell.bytes.ends_with("Infinity")) return {0, 0, cell.bytes.starts_with('-') ? -INFINITY : INFINITY};
    const size_t point = cell.bytes.find('.');
    std::string digits;
    std::ranges::copy_if(cell.bytes, std::back_inserter(digits), absl::ascii_isdigit);
    if (digits.empty()) return {0, 0, NAN};
    // A leading zero would make the library read octal.
    const BigInteger size(digits.substr(std::min(digits.find_first_not_of('0'), digits.size() - 1)));
    return {cell.bytes.starts_with('-') ? -size : size,
            point == std::string_view::npos ? 0 : static_cast<int>(cell.bytes.size() - point - 1)};
  }

  bool finite() const { return special == 0; }
  // Stands in for the value in operations with NaN or an infinity, where only its sign matters.
  double Sketch() const { return finite() ? digits.sign() : special; }
  BigInteger At(int wider_scale) const { return digits * BigPowerOfTen(wider_scale - scale); }

  std::string ToString() const {
    if (!finite()) return ToText(Cell::Float(Tag::kFloat64, special));
    std::string text = abs(digits).str();
    if (std::ssize(text) <= scale) text.insert(0, scale + 1 - text.size(), '0');
    if (scale > 0) text.insert(text.size() - scale, 1, '.');
    return digits < 0 ? "-" + text : text;
  }

  // The place and value of the first digit in base 10,000, from which PostgreSQL picks a quotient's scale.
  std::pair<int, BigInteger> LeadingGroup() const {
    if (digits == 0) return {0, 0};
    const int exponent = static_cast<int>(abs(digits).str().size()) - 1 - scale;
    const int weight = exponent >= 0 ? exponent / 4 : -((3 - exponent) / 4);
    const int shift = scale + 4 * weight;
    return {weight, shift >= 0 ? abs(digits) / BigPowerOfTen(shift) : abs(digits) * BigPowerOfTen(-shift)};
  }
};

// Halves go away from zero.
BigInteger DivideRounded(const BigInteger& dividend, const BigInteger& divisor) {
  const BigInteger size = (2 * abs(dividend) + abs(divisor)) / (2 * abs(divisor));
  return dividend.sign() * divisor.sign() < 0 ? -size : size;
}

BigDecimal Divide(const BigDecimal& a, const BigDecimal& b) {
  const auto [a_weight, a_group] = a.LeadingGroup();
  const auto [b_weight, b_group] = b.LeadingGroup();
  const int weight = a_weight - b_weight - (a_group <= b_group ? 1 : 0);
  const int scale = std::min(std::max({kQuotientDigits - 4 * weight, a.scale, b.scale}), kMaxQuotientScale);
  return {DivideRounded(a.digits * BigPowerOfTen(scale + b.scale), b.digits * BigPowerOfTen(a.scale)), scale};
}

BigDecimal ComputeSpecial(char symbol, const BigDecimal& a, const BigDecimal& b) {
  const double x = a.Sketch();
  const double y = b.Sketch();
  if (symbol == '%') return a.finite() && std::isinf(y) ? a : BigDecimal{0, 0, NAN};
  return {0, 0, symbol == '+' ? x + y : symbol == '-' ? x - y : symbol == '*' ? x * y : x / y};
}

std::optional<BigDecimal> Compute(char symbol, const BigDecimal& a, const BigDecimal& b) {
  if ((symbol == '/' || symbol == '%') && b.Sketch() == 0 && !std::isnan(a.special)) return std::nullopt;
  if (!a.finite() || !b.finite()) return ComputeSpecial(symbol, a, b);
  const int scale = std::max(a.scale, b.scale);
  switch (symbol) {
    case '+':
      return BigDecimal{a.At(scale) + b.At(scale), scale};
    case '-':
      return BigDecimal{a.At(scale) - b.At(scale), scale};
    case '%':
      return BigDecimal{a.At(scale) % b.At(scale), scale};
    case '/':
      return Divide(a, b);
    default: {
      const int kept = std::min(a.scale + b.scale, kMaxScale);
      return BigDecimal{DivideRounded(a.digits * b.digits, BigPowerOfTen(a.scale + b.scale - kept)), kept};
    }
  }
}

__int128 Widened(const Cell& cell, int scale) {
  return static_cast<__int128>(cell.word) * kPowersOfTen[scale - ScaleOf(cell.tag)];
}

// The usual case, in machine words. False if it needs more.
bool AddShortResult(char symbol, const Cell& a, const Cell& b, Column& out) {
  if (a.tag == Tag::kLongDecimal || b.tag == Tag::kLongDecimal || symbol == '/' || (symbol == '%' && b.word == 0))
    return false;
  const int scale = symbol == '*' ? ScaleOf(a.tag) + ScaleOf(b.tag) : std::max(ScaleOf(a.tag), ScaleOf(b.tag));
  if (scale > kMaxShortScale) return false;
  const __int128 result = symbol == '*'   ? static_cast<__int128>(a.word) * b.word
                          : symbol == '+' ? Widened(a, scale) + Widened(b, scale)
                          : symbol == '-' ? Widened(a, scale) - Widened(b, scale)
                                          : Widened(a, scale) % Widened(b, scale);
  if (result != static_cast<int64_t>(result)) return false;
  out.AddWord(DecimalTag(scale), static_cast<int64_t>(result));
  return true;
}

}  // namespace

std::strong_ordering CompareDecimals(const Cell& a, const Cell& b) {
  if (a.tag != Tag::kLongDecimal && b.tag != Tag::kLongDecimal) {
    const int scale = std::max(ScaleOf(a.tag), ScaleOf(b.tag));
    return Widened(a, scale) <=> Widened(b, scale);
  }
  const BigDecimal x = BigDecimal::From(a);
  const BigDecimal y = BigDecimal::From(b);
  const auto rank = [](double special) { return std::isnan(special) ? 2 : special > 0 ? 1 : special < 0 ? -1 : 0; };
  if (!x.finite() || !y.finite()) return rank(x.special) <=> rank(y.special);
  const int scale = std::max(x.scale, y.scale);
  return x.At(scale).compare(y.At(scale)) <=> 0;
}

void AddDecimalResult(char symbol, const Cell& a, const Cell& b, Column& out) {
  if (AddShortResult(symbol, a, b, out)) return;
  const std::optional<BigDecimal> result = Compute(symbol, BigDecimal::From(a), BigDecimal::From(b));
  const std::string text = result ? result->ToString() : "";
  out.Add(result && std::ssize(text) - result->scale <= kMaxWholeDigits ? DecimalCell(text) : Cell());
}

std::string RoundedDecimal(const Cell& cell, int scale) {
  const BigDecimal number = BigDecimal::From(cell);
  return BigDecimal{DivideRounded(number.digits * BigPowerOfTen(scale), BigPowerOfTen(number.scale)), scale,
                    number.special}
      .ToString();
}

std::optional<std::string> PlainDecimal(std::string_view text) {
  const std::string lower = Lower(Trimmed(text));
  if (lower == "nan") return "NaN";
  static const RE2 kInfinite("[-+]?inf(?:inity)?");
  if (RE2::FullMatch(lower, kInfinite)) return lower.starts_with('-') ? "-Infinity" : "Infinity";
  static const RE2 kFinite(R"((?:\+|(-))?(\d*)(?:\.(\d*))?(?:e\+?(-?\d{1,4}))?)");
  std::string sign, whole, fraction, exponent;
  if (!RE2::FullMatch(lower, kFinite, &sign, &whole, &fraction, &exponent) || (whole + fraction).empty())
    return std::nullopt;
  BigDecimal number = BigDecimal::From(Cell::Bytes(Tag::kLongDecimal, sign + whole + fraction));
  number.scale = static_cast<int>(fraction.size()) - ParseNumber<int>(exponent).value_or(0);
  return (number.scale >= 0 ? number : BigDecimal{number.At(0), 0}).ToString();
}

}  // namespace dbe
