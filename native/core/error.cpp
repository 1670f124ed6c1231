#include "core/error.h"

#include <cstdio>

#include "core/shape.h"

namespace onnx_light {

Error::Error(std::string message) : message_(std::move(message)) {}
Error::~Error() = default;
const char* Error::what() const noexcept { return message_.c_str(); }
void Error::prepend(std::string_view context) { message_ = join({context, ": ", message_}); }
Unsupported::~Unsupported() = default;

void Piece::append_to(std::string& message) const {
  switch (kind_) {
    case Kind::CString:
      message += static_cast<const char*>(pointer_);
      break;
    case Kind::Text:
      message.append(static_cast<const char*>(pointer_), integer_);
      break;
    case Kind::Integer:
      message += std::to_string(integer_);
      break;
    case Kind::Real: {
      char digits[32];
      std::snprintf(digits, sizeof digits, "%g", real_);
      message += digits;
      break;
    }
    case Kind::Dimensions: {
      const Shape& shape = *static_cast<const Shape*>(pointer_);
      message += '[';
      for (int64_t i = 0; i < shape.size(); ++i) message += join({i ? ", " : "", shape[i]});
      message += ']';
    }
  }
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string message;
  for (const Piece& piece : pieces) piece.append_to(message);
  return message;
}

void throw_error(std::initializer_list<Piece> pieces) { throw Error(join(pieces)); }
void throw_unsupported(std::initializer_list<Piece> pieces) { throw Unsupported(join(pieces)); }

}  // namespace onnx_light
