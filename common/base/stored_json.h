#pragma once

#include <fmt/format.h>

#include <concepts>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

// The JSON of the formats that Millrace stores and reads back: control records, topology descriptions and snapshots'
// manifests. Faults are thrown as StoredJson::exception.
namespace millrace {

template <typename T, typename Enable = void>
struct ExactIntegers : nlohmann::adl_serializer<T, Enable> {};

// The library casts any number to the type that is asked for, which wraps a large integer and is undefined for 1e99.
template <std::integral T>
  requires(!std::same_as<T, bool>)
struct ExactIntegers<T> : nlohmann::adl_serializer<T> {
  template <typename Json>
  static void from_json(const Json& in, T& out) {
    const auto take = [&](const auto* number) {
      if (number == nullptr || !std::in_range<T>(*number)) {
        throw Json::type_error::create(302, "a whole number is missing or out of range", &in);
      }
      out = static_cast<T>(*number);
    };
    if (in.is_number_unsigned()) {
      take(in.template get_ptr<const std::uint64_t*>());
    } else {
      take(in.template get_ptr<const std::int64_t*>());
    }
  }
};

using StoredJson = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t, std::uint64_t, double,
                                        std::allocator, ExactIntegers>;

// The depth is checked in a pass of its own, since the library's parser takes quadratic time when given a callback.
inline StoredJson parse_stored_json(std::string_view text, int max_depth) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++at;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > max_depth) {
      throw StoredJson::out_of_range::create(408, "it is nested too deeply", nullptr);
    }
  }
  return StoredJson::parse(text);
}

// On one line. Bytes that are not UTF-8 become U+FFFD.
inline std::string compact(const StoredJson& value) {
  return value.dump(-1, ' ', false, StoredJson::error_handler_t::replace);
}

// An object, with the number of its format as one more member.
inline std::string encode_versioned(StoredJson object, int format) {
  object["format"] = format;
  return compact(object);
}

// For a format above `newest`, throws `Newer` with `refusal`, which is given that format's number and then `newest`.
template <typename Newer = std::invalid_argument>
StoredJson decode_versioned(std::string_view text, int max_depth, int newest, fmt::format_string<int&, int&> refusal) {
  StoredJson object = parse_stored_json(text, max_depth);
  if (int format = object.at("format").get<int>(); format > newest) throw Newer(fmt::format(refusal, format, newest));
  return object;
}

}  // namespace millrace
