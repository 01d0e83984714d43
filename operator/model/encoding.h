#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace millrace::op {

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

// The first ten hexadecimal digits of the SHA-256: fit for a name or a label.
std::string short_hash(std::string_view bytes);

// That many bytes, fit for a secret, in hexadecimal.
std::string random_hex(std::size_t bytes);

}  // namespace millrace::op
