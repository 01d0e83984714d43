#pragma once

#include <string>

namespace millrace::server {

// Whether it is one host:port.
bool is_address(const std::string& text);

}  // namespace millrace::server
