// Numbers to and from text, whatever the locale.
#include <charconv>

#include "core/convert_loops.h"
#include "core/error.h"

namespace onnx_light {
namespace {

template <class T>
bool parse_whole(std::string_view text, T& value) {
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  return status == std::errc() && end == text.data() + text.size();
}

std::string_view trimmed(std::string_view text) {
  constexpr const char* kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

double parse_real(std::string_view text) {
  double value = 0;
  const auto [end, status] = std::from_chars(text.data(), text.data() + text.size(), value);
  OL_CHECK(status != std::errc::invalid_argument && end == text.data() + text.size(), "'", text,
           "' is not a number");
  if (status == std::errc()) return value;
  const size_t exponent = text.find_first_of("eE");
  const bool is_tiny = exponent != text.npos ? text[exponent + 1] == '-'
                                             : text.find('.') < text.find_first_of("123456789");
  value = is_tiny ? 0 : __builtin_inf();
  return text.starts_with('-') ? -value : value;
}

template <class T>
std::string format_integer(T value) {
  return std::to_string(value);
}

// The shortest digits that read back as the same value.
template <class T>
std::string format_real(T value) {
  if (value != value) return "NaN";
  if (__builtin_isinf(value)) return value < 0 ? "-INF" : "INF";
  const T magnitude = value < 0 ? -value : value;
  const bool is_plain = value == 0 || (magnitude >= T(1e-4) && magnitude < T(1e16));
  char digits[48];
  const auto style = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  return std::string(digits, std::to_chars(digits, digits + sizeof digits, value, style).ptr);
}

template <class T>
void format_all(DType from, const void* source, std::string* target, int64_t count,
                std::string (*format)(T)) {
  for (int64_t i = 0; i < count; ++i) {
    T value;
    convert(from, static_cast<const char*>(source) + i * item_size(from), dtype_of<T>, &value, 1);
    target[i] = format(value);
  }
}

}  // namespace

void parse_strings(const void* source, DType to, void* target, int64_t count,
                   ConvertOptions options) {
  const bool wants_integer = (kIntegers | kTinyIntegers).contains(to);
  for (int64_t i = 0; i < count; ++i) {
    const std::string_view text = trimmed(static_cast<const std::string*>(source)[i]);
    char* out = static_cast<char*>(target) + i * item_size(to);
    // A double would round away the low digits of a long integer.
    if (int64_t integer; wants_integer && parse_whole(text, integer)) {
      convert(DType::Int64, &integer, to, out, 1);
    } else if (uint64_t large; wants_integer && parse_whole(text, large)) {
      convert(DType::UInt64, &large, to, out, 1);
    } else {
      const double real = parse_real(text);
      convert(DType::Double, &real, to, out, 1, best_isa(), options);
    }
  }
}

void format_strings(DType from, const void* source, void* target, int64_t count) {
  auto* strings = static_cast<std::string*>(target);
  if (from == DType::Double) {
    format_all(from, source, strings, count, format_real<double>);
  } else if ((kFloats | kTinyFloats).contains(from)) {
    format_all(from, source, strings, count, format_real<float>);
  } else if (from == DType::UInt64) {
    format_all(from, source, strings, count, format_integer<uint64_t>);
  } else {
    format_all(from, source, strings, count, format_integer<int64_t>);
  }
}

}  // namespace onnx_light
