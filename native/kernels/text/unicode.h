// Reading and writing UTF-8, and changing case.
#pragma once

#include <string>
#include <string_view>

namespace onnx_light {

inline constexpr char32_t kLastCodePoint = 0x10ffff;
// What each byte of a malformed sequence is read as. It belongs to no class of characters.
inline constexpr char32_t kMalformed = kLastCodePoint + 1;

// Removes the first character from `text`, which must not be empty.
char32_t take_character(std::string_view& text);

// One character to one, as in the C library; no language's exceptions apply.
char32_t to_lower(char32_t character);
char32_t to_upper(char32_t character);

// Raises if `text` is not UTF-8.
void change_case(std::string_view text, bool upper, std::string& result);

}  // namespace onnx_light
