#include "kernels/text/unicode.h"

#include <locale.h>
#include <wctype.h>

#include <bit>

#include "core/error.h"

namespace onnx_light {
namespace {

locale_t unicode_locale() {
  static const locale_t locale = [] {
    const locale_t neutral = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return neutral ? neutral : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  if (!locale) unsupported("letter case beyond ASCII, on a system without a UTF-8 locale");
  return locale;
}

int encoded_length(char32_t c) { return 1 + (c >= 0x80) + (c >= 0x800) + (c >= 0x10000); }

void append_character(char32_t character, std::string& text) {
  if (character < 0x80) return text.push_back(character);
  int rest = encoded_length(character) - 1;
  text.push_back(0xff80 >> rest | character >> 6 * rest);
  while (rest--) text.push_back(0x80 | (character >> 6 * rest & 0x3f));
}

}  // namespace

char32_t take_character(std::string_view& text) {
  const uint8_t lead = text[0];
  text.remove_prefix(1);
  if (lead < 0x80) return lead;
  const int rest = std::countl_one(lead) - 1;
  if (rest < 1 || rest > 3 || rest > std::ssize(text)) return kMalformed;
  char32_t character = lead & 0x3f >> rest;
  for (int i = 0; i < rest; ++i) {
    if ((text[i] & 0xc0) != 0x80) return kMalformed;
    character = character << 6 | (text[i] & 0x3f);
  }
  if (character > kLastCodePoint || encoded_length(character) != rest + 1) return kMalformed;
  text.remove_prefix(rest);
  return character;
}

char32_t to_lower(char32_t c) {
  if (c < 0x80) return c + (c - 'A' < 26 ? 'a' - 'A' : 0);
  return towlower_l(c, unicode_locale());
}

char32_t to_upper(char32_t c) {
  if (c < 0x80) return c - (c - 'a' < 26 ? 'a' - 'A' : 0);
  return towupper_l(c, unicode_locale());
}

void change_case(std::string_view text, bool upper, std::string& result) {
  result.clear();
  while (!text.empty()) {
    const char32_t character = take_character(text);
    OL_CHECK(character != kMalformed, "a string is not valid UTF-8");
    append_character(upper ? to_upper(character) : to_lower(character), result);
  }
}

}  // namespace onnx_light
