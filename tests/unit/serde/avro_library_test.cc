// Our Avro bytes against those of Apache's C library, on seeded schemas and values.
#include <avro.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "worker/serde/avro/codec.h"
#include "worker/serde/base/varint.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Value;

// A type, and what puts a random value of it into one of the library's and gives that value as ours.
struct RandomType {
  std::string json;
  std::function<Value(avro_value_t*)> fill;
};

class RandomTypes {
 public:
  RandomType any(int depth) {
    const std::size_t kind = depth == 0 ? 10 : below(depth < 3 ? 14 : 9);
    if (kind < 9) return scalar(kind);
    if (kind == 9) return array(any(depth + 1));
    if (kind == 10) return record(depth);
    if (kind == 11) return map(any(depth + 1));
    return optional(below(4) == 0 ? record(depth) : scalar(below(9)));
  }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::int64_t number() { return static_cast<std::int64_t>(random_()) >> below(64); }
  std::string text() { return std::string(below(below(8) == 0 ? 600 : 20), 'a') + (below(4) == 0 ? "é" : ""); }

  Value fill_scalar(std::size_t kind, avro_value_t* datum) {
    const std::int64_t any = number();
    const auto small = static_cast<std::int32_t>(any);
    std::string bytes = kind == 7 ? fmt::format("{:3}", below(1000)) : text();
    switch (kind) {
      case 0:
        return avro_value_set_boolean(datum, small & 1), Value::boolean((small & 1) != 0);
      case 1:
        return avro_value_set_int(datum, small), Value::integer(small);
      case 2:
        return avro_value_set_long(datum, any), Value::integer(any);
      case 3:
        return avro_value_set_float(datum, static_cast<float>(small % 999) / 4), Value::real((small % 999) / 4.0);
      case 4:
        return avro_value_set_double(datum, small / 7.0), Value::real(small / 7.0);
      case 5:
        return avro_value_set_string(datum, bytes.c_str()), Value::string(bytes);
      case 6:
        return avro_value_set_bytes(datum, bytes.data(), bytes.size()), Value::bytes(bytes);
      case 7:
        return avro_value_set_fixed(datum, bytes.data(), bytes.size()), Value::bytes(bytes);
      default:
        return avro_value_set_enum(datum, small & 1), Value::string((small & 1) != 0 ? "B" : "A");
    }
  }

  RandomType scalar(std::size_t kind) {
    const std::array<std::string, 9> texts = {
        R"("boolean")",
        R"("int")",
        R"("long")",
        R"("float")",
        R"("double")",
        R"("string")",
        R"("bytes")",
        fmt::format(R"({{"type": "fixed", "name": "F{}", "size": 3}})", ++names_),
        fmt::format(R"({{"type": "enum", "name": "E{}", "symbols": ["A", "B"]}})", ++names_)};
    return {texts.at(kind), [this, kind](avro_value_t* datum) { return fill_scalar(kind, datum); }};
  }

  RandomType array(const RandomType& item) {
    return {fmt::format(R"({{"type": "array", "items": {}}})", item.json), [this, item](avro_value_t* datum) {
              std::vector<Value> items(below(20) == 0 ? 70 : below(4));
              for (Value& each : items) {
                avro_value_t part{};
                avro_value_append(datum, &part, nullptr);
                each = item.fill(&part);
              }
              return Value::list(items);
            }};
  }

  RandomType map(const RandomType& item) {
    return {fmt::format(R"({{"type": "map", "values": {}}})", item.json), [this, item](avro_value_t* datum) {
              std::vector<expr::MapEntry> entries;
              for (std::size_t left = below(4); left > 0; --left) {
                const std::string key = text() + std::to_string(left);
                avro_value_t part{};
                avro_value_add(datum, key.c_str(), &part, nullptr, nullptr);
                entries.push_back({Value::string(key), item.fill(&part)});
              }
              return Value::map(entries);
            }};
  }

  RandomType optional(const RandomType& other) {
    const int null_at = static_cast<int>(below(2));
    return {null_at == 0 ? R"(["null", )" + other.json + "]" : "[" + other.json + R"(, "null"])",
            [this, other, null_at](avro_value_t* datum) {
              const int branch = static_cast<int>(below(2));
              avro_value_t part{};
              avro_value_set_branch(datum, branch, &part);
              return branch == null_at ? Value() : other.fill(&part);
            }};
  }

  RandomType record(int depth) {
    std::vector<std::pair<std::string, RandomType>> fields(1 + below(depth == 0 ? 24 : 3));
    std::vector<std::string> texts;
    for (auto& [name, type] : fields) {
      name = std::string(1 + below(20), 'f') + std::to_string(texts.size());
      type = any(depth + 1);
      texts.push_back(fmt::format(R"({{"name": "{}", "type": {}}})", name, type.json));
    }
    return {fmt::format(R"({{"type": "record", "name": "R{}", "fields": [{}]}})", ++names_, fmt::join(texts, ",")),
            [fields](avro_value_t* datum) {
              std::vector<expr::MapEntry> entries;
              for (const auto& [name, type] : fields) {
                avro_value_t part{};
                avro_value_get_by_index(datum, entries.size(), &part, nullptr);
                entries.push_back({Value::string(name), type.fill(&part)});
              }
              return Value::map(entries);
            }};
  }

  std::mt19937_64 random_{1};
  int names_ = 0;
};

// A random value, and the library's bytes for it.
std::pair<Value, std::string> by_the_library(const RandomType& type) {
  avro_schema_t schema = nullptr;
  EXPECT_EQ(avro_schema_from_json_length(type.json.data(), type.json.size(), &schema), 0) << avro_strerror();
  avro_value_iface_t* const made = avro_generic_class_from_schema(schema);
  avro_value_t datum{};
  avro_generic_value_new(made, &datum);
  const Value value = type.fill(&datum);
  std::size_t size = 0;
  avro_value_sizeof(&datum, &size);
  std::string bytes(size, '\0');
  avro_writer_t writer = avro_writer_memory(bytes.data(), std::ssize(bytes));
  EXPECT_EQ(avro_value_write(writer, &datum), 0) << avro_strerror();
  avro_writer_free(writer);
  avro_value_decref(&datum);
  avro_value_iface_decref(made);
  avro_schema_decref(schema);
  return {value, bytes};
}

TEST(AvroLibrary, HasTheSameBytesForTheSameValues) {
  RandomTypes types;
  for (int round = 0; round < 400; ++round) {
    const RandomType type = types.any(0);
    const Schema schema(type.json);
    const auto [value, bytes] = by_the_library(type);
    const std::string json = expr::to_json(value);
    for (const Reading reading : {Reading::kPlain, Reading::kWithConnectTypes, Reading::kToResolve}) {
      const Value found = read_in_place(schema, bytes, reading);
      ASSERT_EQ(expr::to_json(found), json) << type.json;
      ASSERT_TRUE(value == found) << type.json;
    }
    // From JSON text, more of the fields need a conversion.
    for (const Value& given : {value, Value::json(json)}) {
      std::string written;
      write(schema, given, Origin::kFlow, written);
      ASSERT_EQ(written, bytes) << type.json << json;
    }
  }
}

TEST(Varint, HasSevenBitsInEachByteAtEveryLength) {
  for (unsigned bit = 0; bit < 64; ++bit) {
    const std::uint64_t power = std::uint64_t{1} << bit;
    for (const std::uint64_t number : {power, power - 1, power | (power - 1), 0xA5C3'9F17'6B2D'E841 >> bit}) {
      std::string wanted;
      for (std::uint64_t rest = number; wanted.empty() || rest != 0; rest >>= 7U) {
        wanted += static_cast<char>((rest & 0x7FU) | (rest >= 0x80 ? 0x80U : 0));
      }
      std::string room(10, '\0');
      ASSERT_EQ(std::string(room.data(), put_varint(room.data(), number)), wanted);
      ASSERT_EQ(std::string(room.data(), put_small_varint(room.data(), number)), wanted);
      const std::string padded = wanted + std::string(8, '\xff');
      std::string_view rest = padded;
      std::uint64_t found = 0;
      ASSERT_EQ(take_short_varint(rest, found), wanted.size() <= 8);
      ASSERT_TRUE(wanted.size() > 8 ? rest == padded : found == number && rest.size() == 8) << number;
    }
  }
}

}  // namespace
}  // namespace millrace::serde::avro
