#pragma once

#include <span>
#include <string>
#include <string_view>

#include "worker/serde/base/format.h"
#include "worker/serde/plain/formats.h"

// Formats as the rest of the worker sees them: the interface, the plain formats, and the table of all.
namespace millrace::serde {

// Every format that a manifest may name, in the order in which messages offer them.
std::span<const FormatTraits* const> all_formats();

// Null if there is none.
const FormatTraits* find_format(std::string_view name);

// `millrace run` and queries show a key or value as its natural JSON: the decoded value, or base64 where the format's
// traits say so. JSON null stands for Kafka's null, which callers handle. Both throw expr::ValueError.
std::string bytes_from_natural_json(const Format& format, std::string_view json);
void append_natural_json(std::string& out, const Format& format, std::string_view bytes);

}  // namespace millrace::serde
