#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// Users' text, on its way in and in messages.
namespace millrace::spec {

// How many bytes at the start of `text` are valid UTF-8.
std::size_t valid_utf8_length(std::string_view text);

// Whether a text that starts with these bytes has a UTF-16 byte order mark.
bool is_utf16(std::string_view start);

// UTF-8 with no byte order mark, from a text with any or none. Invalid input stays invalid.
std::string decode_byte_order_mark(std::string_view text);

// With control characters and bytes that are not UTF-8 written as \xNN.
std::string printable(std::string_view text);

// In double quotes, and cut short if it is long.
std::string excerpt(std::string_view text);

// "a, b, c".
std::string comma_separated(std::span<const std::string_view> words);

// The candidate that `word` is most likely a misspelling of.
std::optional<std::string_view> closest(std::string_view word, std::span<const std::string_view> candidates);

// The remedy for a word that is none of the choices: 'did you mean "a"? The <noun> are: a, b'.
std::string offer(std::string_view word, std::span<const std::string_view> choices, std::string_view noun);

}  // namespace millrace::spec
