#include "worker/server/token.h"

#include <cstddef>
#include <cstdint>

namespace millrace::server {

bool has_token(std::string_view authorization, const std::string& token) {
  const std::string expected = "Bearer " + token;
  if (authorization.size() != expected.size()) return false;
  unsigned difference = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    difference |=
        static_cast<unsigned>(static_cast<std::uint8_t>(authorization[i]) ^ static_cast<std::uint8_t>(expected[i]));
  }
  return difference == 0;
}

}  // namespace millrace::server
