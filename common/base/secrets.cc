#include "common/base/secrets.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <set>

#include "common/base/guarded.h"

namespace millrace {
namespace {

constexpr std::size_t kTellingBytes = 8;

Guarded<std::set<std::string>>& hidden() {
  // Never destroyed, since a library's thread may log while the process exits.
  static auto* const secrets = new Guarded<std::set<std::string>>();
  return *secrets;
}

std::string as_in_url(std::string_view value) {
  std::string escaped;
  for (const unsigned char byte : value) {
    const bool plain =
        std::isalnum(byte) != 0 || std::string_view("-._~").find(static_cast<char>(byte)) != std::string_view::npos;
    escaped += plain ? std::string(1, static_cast<char>(byte)) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

std::string as_quoted(std::string_view value) {
  const std::string quoted = fmt::format("{:?}", value);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace

void hide_secret(std::string_view value) {
  if (!value.empty()) hidden().lock()->insert({std::string(value), as_quoted(value), as_in_url(value)});
}

std::string redact(std::string_view text) {
  const auto secrets = hidden().lock();
  if (secrets->empty()) return std::string(text);
  std::string shown;
  while (!text.empty()) {
    std::size_t longest = 0;
    for (const std::string& secret : *secrets) {
      const auto same = static_cast<std::size_t>(std::ranges::mismatch(text, secret).in1 - text.begin());
      if (same >= std::min(secret.size(), kTellingBytes)) longest = std::max(longest, same);
    }
    shown += longest > 0 ? "***" : text.substr(0, 1);
    text.remove_prefix(std::max<std::size_t>(longest, 1));
  }
  return shown;
}

}  // namespace millrace
