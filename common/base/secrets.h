#pragma once

#include <string>
#include <string_view>

// The secret values that this process has given to users' expressions and requests, and so may meet in any message.
// Threads may call these at once.
namespace millrace {

// From now on `redact` hides it, also as JSON and URLs escape it.
void hide_secret(std::string_view value);

// With *** in place of each secret. Messages cut long values short, so a secret's first 8 bytes, and whatever more of
// it follows them, are hidden too.
[[nodiscard]] std::string redact(std::string_view text);

}  // namespace millrace
