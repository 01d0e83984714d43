#pragma once

#include <string>

namespace millrace {

inline void append_utf8(std::string& out, char32_t point) {
  if (point < 0x80) {
    out += static_cast<char>(point);
    return;
  }
  const unsigned following = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
  out += static_cast<char>((0xFF80U >> following) | (point >> (6 * following)));
  for (unsigned i = following; i-- > 0;) out += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
}

}  // namespace millrace
