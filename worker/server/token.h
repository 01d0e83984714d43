#pragma once

#include <string>
#include <string_view>

namespace millrace::server {

// Whether the value of an Authorization header has this bearer token. Its time does not tell how much of it was right.
bool has_token(std::string_view authorization, const std::string& token);

}  // namespace millrace::server
