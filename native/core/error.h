// Raising with a formatted message. The executor adds the node's name.
#pragma once

#include <exception>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/dtype.h"

namespace onnx_light {

class Shape;

// An invalid model or input: ValueError in Python.
class Error : public std::exception {
 public:
  explicit Error(std::string message);
  ~Error() override;
  const char* what() const noexcept override;
  void prepend(std::string_view context);

 private:
  std::string message_;
};

// Valid, but not implemented: UnsupportedError in Python.
class Unsupported : public Error {
 public:
  using Error::Error;
  ~Unsupported() override;
};

// One part of a message: text, a number, an element type or a shape.
class Piece {
 public:
  Piece(const char* text) : kind_(Kind::CString), pointer_(text) {}
  Piece(std::string_view text) : kind_(Kind::Text), pointer_(text.data()), integer_(text.size()) {}
  Piece(const std::string& text) : Piece(std::string_view(text)) {}
  Piece(DType type) : Piece(dtype_name(type)) {}
  Piece(const Shape& shape) : kind_(Kind::Dimensions), pointer_(&shape) {}
  Piece(double number) : kind_(Kind::Real), real_(number) {}
  template <class T>
    requires std::is_integral_v<T>
  Piece(T number) : kind_(Kind::Integer), integer_(static_cast<int64_t>(number)) {}

  void append_to(std::string& message) const;

 private:
  enum class Kind { CString, Text, Dimensions, Real, Integer } kind_;
  const void* pointer_ = nullptr;
  union {
    int64_t integer_ = 0;
    double real_;
  };
};

std::string join(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void throw_error(std::initializer_list<Piece> pieces);
[[noreturn, gnu::cold]] void throw_unsupported(std::initializer_list<Piece> pieces);

template <class... Pieces>
[[noreturn, gnu::always_inline]] inline void fail(const Pieces&... pieces) {
  throw_error({Piece(pieces)...});
}

template <class... Pieces>
[[noreturn, gnu::always_inline]] inline void unsupported(const Pieces&... pieces) {
  throw_unsupported({Piece(pieces)...});
}

// OL_CHECK(k > 0, "k must be positive, not ", k);
#define OL_CHECK(condition, ...)                                                     \
  do {                                                                               \
    if (__builtin_expect(!(condition), 0)) ::onnx_light::throw_error({__VA_ARGS__}); \
  } while (false)

}  // namespace onnx_light
