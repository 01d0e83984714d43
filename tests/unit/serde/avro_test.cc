// The edges of the Avro codec. tests/integration/test_avro.py compares it with other implementations.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "worker/serde/avro/codec.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Value;
using expr::ValueError;
using std::string_literals::operator""s;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string written(const Schema& schema, std::string_view json) {
  std::string body;
  write(schema, Value::json(json), Origin::kFlow, body);
  return body;
}

std::string number(std::int64_t value) { return written(Schema(R"("long")"), std::to_string(value)); }

std::string record(std::string_view name, std::string_view first, std::string_view second) {
  return fmt::format(R"({{"type": "record", "name": "{}", "fields": [{{"name": "a", "type": {}}},
                                                                     {{"name": "b", "type": {}}}]}})",
                     name, first, second);
}

std::string array_of(std::string_view items) { return fmt::format(R"({{"type": "array", "items": {}}})", items); }

TEST(AvroDecimal, RoundsHalvesAwayFromZeroAndTakesFewBytes) {
  const struct {
    const char* given;
    std::string bytes;
    const char* read;
  } cases[] = {
      {"0", "\0"s, "0.00"},           {"-0.004", "\0"s, "0.00"},      {"0.005", "\x01", "0.01"},
      {"-0.005", "\xff", "-0.01"},    {"1.27", "\x7f", "1.27"},       {"1.28", "\0\x80"s, "1.28"},
      {"-1.28", "\x80", "-1.28"},     {"-1.29", "\xff\x7f", "-1.29"}, {"-2.56", "\xff\0"s, "-2.56"},
      {"9.995", "\x03\xe8", "10.00"}, {"1e+1", "\x03\xe8", "10.00"},  {"7e-2000000000", "\0"s, "0.00"},
  };
  const Schema schema(R"({"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2})");
  const auto with_length = [](const std::string& bytes) { return number(std::ssize(bytes)) + bytes; };
  for (const auto& [given, bytes, shown] : cases) {
    EXPECT_EQ(written(schema, given), with_length(bytes)) << given;
    EXPECT_EQ(written(schema, fmt::format("{:?}", given)), with_length(bytes)) << given;
    EXPECT_TRUE(read(schema, with_length(bytes)).is(expr::Kind::kDecimal));
    EXPECT_EQ(expr::to_json(read(schema, with_length(bytes))), shown) << given;
  }
  for (const char* unfit : {"100", "99.995", "1e2000000000", "", "-", ".", "1.2.3", "NaN", "1e"}) {
    EXPECT_THAT([&] { written(schema, fmt::format("{:?}", unfit)); },
                ThrowsMessage<ValueError>(HasSubstr("decimal(4,2)")));
  }
  EXPECT_THROW(read(schema, with_length(std::string(expr::kMaxDecimalDigits, 'a'))), ValueError);
}

TEST(AvroWrite, ConvertsWhatFits) {
  const std::string events =
      "[" + record("A", R"("int")", R"("int")") + "," + record("B", R"("int")", R"("int")") + "]";
  const struct {
    std::string schema;
    const char* given;
    const char* read;
  } cases[] = {
      {R"("long")", R"("42")", "42"},
      {R"("string")", "42", R"("42")"},
      {array_of(R"({"type": "record", "name": "Empty", "fields": []})"), "[{}, {}]", "[{},{}]"},
      {R"(["string", "float"])", "1.5", "1.5"},
      {R"(["int", "string"])", R"("7")", R"("7")"},
      {R"(["int", "long"])", "4294967296", "4294967296"},
      {R"({"type": "long", "logicalType": "timestamp-millis"})", "-1", R"("1969-12-31T23:59:59.999Z")"},
      {R"({"type": "long", "logicalType": "timestamp-millis"})", "9223372036854775807", "9223372036854775807"},
      {R"({"type": "long", "logicalType": "timestamp-nanos"})", R"("2024-03-01T13:00:00.000000001+01:00")",
       R"("2024-03-01T12:00:00.000000001Z")"},
      {R"({"type": "bytes", "logicalType": "decimal", "precision": 3, "scale": 4})", R"("/w==")", R"("/w==")"},
      {record("R", R"("int")", R"(["int", "null"])"), R"({"z": 0, "a": 1})", R"({"a":1,"b":null})"},
      {events, R"({"B": {"a": 1, "b": 2}})", R"({"a":1,"b":2})"},
  };
  for (const auto& [text, given, expected] : cases) {
    const Schema schema(text);
    EXPECT_EQ(expr::to_json(read(schema, written(schema, given))), expected) << text;
  }
  EXPECT_EQ(written(Schema(events), R"({"B": {"a": 1, "b": 2}})"), number(1) + number(1) + number(2));
  EXPECT_THAT([&] { written(Schema(events), R"({"a": 1, "b": 2})"); },
              ThrowsMessage<ValueError>(HasSubstr("A and B equally well")));
}

TEST(AvroWrite, KeepsTheDigitsThatADoubleLacks) {
  const std::string decimal = R"({"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2})";
  const struct {
    std::string schema;
    const char* given;
    const char* read;
  } cases[] = {
      {array_of(decimal), "[1, 12345678901234567890.12 ]", "[1.00,12345678901234567890.12]"},
      {array_of(array_of(R"(["null",)" + decimal + "]")), "[[null, 90071992547409.93]]", "[[null,90071992547409.93]]"},
      {array_of(R"("string")"), "[123456789012345678901, 1234567890123456789.10]",
       R"(["123456789012345678901","1234567890123456789.10"])"},
      {record("R", R"("long")", R"(["null", "long"])"), R"({"a": 9223372036854775807.00, "b": -9007199254740993.0})",
       R"({"a":9223372036854775807,"b":-9007199254740993})"},
      {array_of(R"("long")"), "[-0.0, 1.5e1]", "[0,15]"},
      {array_of(R"("double")"), "[0.1, 2.0]", "[0.1,2.0]"},
  };
  for (const auto& [text, given, expected] : cases) {
    const Schema schema(text);
    EXPECT_EQ(expr::to_json(read(schema, written(schema, given))), expected) << text;
  }
}

TEST(AvroWrite, AUnionPrefersTheEnumThatHasTheSymbolToOneWithADefault) {
  const Schema schema(array_of(R"([{"type": "enum", "name": "Card", "symbols": ["OTHER", "VISA"], "default": "OTHER"},
                                   {"type": "enum", "name": "Bank", "symbols": ["SEPA"]}])"));
  EXPECT_EQ(expr::to_json(read(schema, written(schema, R"(["VISA", "SEPA", "CASH"])"))), R"(["VISA","SEPA","OTHER"])");
}

TEST(AvroWrite, NamesWhatDoesNotFit) {
  const struct {
    std::string schema;
    const char* given;
    const char* words;
  } cases[] = {
      {R"("int")", "2147483648", "does not fit the Avro type int"},
      {R"("float")", "1e300", "does not fit the Avro type float"},
      {R"(["null", "long"])", "1.5", "the Avro type null or long"},
      {R"({"type": "fixed", "name": "F", "size": 2})", R"("/w==")", "the Avro type F"},
      {R"({"type": "enum", "name": "E", "symbols": ["A"]})", R"("B")", "the Avro type E"},
      {R"({"type": "long", "logicalType": "timestamp-millis"})", R"("2024-03-01T12:00:00")", "timestamp-millis"},
      {R"({"type": "map", "values": "int"})", R"({"a\u0000b": 1})", "U+0000"},
      {record("R", array_of(R"(["null",)" + record("S", R"("int")", R"("int")") + "]"), R"("null")"),
       R"({"a": [{"a": 1}]})", "the field a[].b: it is missing"},
      {R"({"type": "record", "name": "R", "fields": [{"name": "a", "type": ["R", "null"], "default": {}}]})", "{}",
       "nest over 256 deep"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { written(Schema(each.schema), each.given); }, ThrowsMessage<ValueError>(HasSubstr(each.words)));
  }
}

TEST(AvroRead, RefusesWhatIsDamagedOrTooLarge) {
  const std::string roomy = array_of(R"(["null", {"type": "fixed", "name": "F", "size": 1000000}])");
  const struct {
    std::string schema;
    std::string body;
    const char* words;
  } cases[] = {
      {R"("bytes")", "", nullptr},
      {R"(["bytes"])", number(0) + number(-2), "a length is wrong"},
      {R"("long")", std::string(10, '\xff') + '\x01', "over 64 bits"},
      {R"("int")", number(std::int64_t{1} << 31), "over 32 bits"},
      {R"("boolean")", "\x02", "neither 0 nor 1"},
      {R"(["null"])", number(-1), "no such branch"},
      {R"({"type": "enum", "name": "E", "symbols": ["A"]})", number(1), "no such branch or symbol"},
      {array_of(R"("int")"), number(-1) + number(1) + number(7) + number(0), nullptr},
      {array_of(R"("null")"), number(INT64_MIN) + number(0), "more items"},
      {array_of(array_of(R"("null")")), number(2) + number(9000) + number(0) + number(9000), "more items"},
      {roomy, number(1000) + std::string(1001, '\0'), "over 64 MiB"},
      {R"({"type": "map", "values": "null"})", number(1) + number(1) + '\0' + number(0), "U+0000"},
  };
  for (const auto& each : cases) {
    const auto reading = [&] { return read(Schema(each.schema), each.body); };
    if (each.words == nullptr) {
      EXPECT_NO_THROW(reading()) << each.schema;
    } else {
      EXPECT_THAT(reading, ThrowsMessage<ValueError>(HasSubstr(each.words))) << each.schema;
    }
  }
}

TEST(AvroRead, WhatIsNotRefusedAsDamagedCanBeWrittenAgain) {
  const Schema schema(record("R", R"({"type": "map", "values": ["null", "string", "R", "double"]})",
                             array_of(R"({"type": "bytes", "logicalType": "decimal", "precision": 200})")));
  const std::string good = written(schema, R"({"a": {"x": "é", "y": {"a": {"z": 0.5}, "b": []}}, "b": [1, -300]})");
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string body = good;
    for (auto changes = 1 + (random() % 3); changes > 0; --changes) {
      body[random() % body.size()] = static_cast<char>(random() % (round % 2 == 0 ? 8 : 256));
    }
    try {
      const std::string once = expr::to_json(read(schema, body));
      ASSERT_EQ(expr::to_json(conform(schema, read(schema, body), Origin::kFlow)), once);
    } catch (const ValueError& error) {
      ASSERT_THAT(error.what(), HasSubstr("is damaged at byte"));
      ++refused;
    }
  }
  EXPECT_THAT(refused, testing::AllOf(testing::Gt(1000), testing::Lt(19'000)));
}

TEST(AvroRead, ReportsDamageBeforeAPartThatMeansNothing) {
  const Schema schema(record("R", R"({"type": "bytes", "logicalType": "decimal", "precision": 4})", R"("boolean")"));
  const std::string huge = number(expr::kMaxDecimalDigits) + std::string(expr::kMaxDecimalDigits, 'a');
  EXPECT_THAT([&] { read(schema, huge + '\x02'); }, ThrowsMessage<ValueError>(HasSubstr("neither 0 nor 1")));
  EXPECT_THAT([&] { read(schema, huge + '\x01'); }, ThrowsMessage<ValueError>(HasSubstr("digits")));
}

TEST(AvroRead, ARecordOutlastsItsSchema) {
  const std::string body = number(0);
  const Value row =
      read_in_place(Schema(R"({"type": "record", "name": "R", "fields": [{"name": "a_name_that_is_not_short",
      "type": {"type": "enum", "name": "E", "symbols": ["A_SYMBOL_THAT_IS_NOT_SHORT"]}}]})"),
                    body);
  EXPECT_FALSE(row.borrows());
  EXPECT_EQ(expr::to_json(row), R"({"a_name_that_is_not_short":"A_SYMBOL_THAT_IS_NOT_SHORT"})");
}

TEST(AvroSchema, RefusesWhatIsMalformedOrEndless) {
  std::string doubling = R"("null")";
  for (int level = 0; level < 40; ++level) {
    doubling =
        record(fmt::format("R{}", level), doubling, level == 0 ? R"("null")" : fmt::format(R"("R{}")", level - 1));
  }
  const std::pair<std::string, const char*> cases[] = {
      {R"({"type": "record", "name": "R"})", R"(needs "fields")"},
      {R"({"type": "array"})", R"(needs "items")"},
      {R"({"type": "fixed", "name": "F", "size": -1})", "the size of"},
      {R"({"type": "fixed", "name": ".F", "size": 1})", "starts with a dot"},
      {R"([["int"]])", "another union"},
      {R"({"type": "enum", "name": "no good", "symbols": ["A"]})", "is no name"},
      {record("R", record("R", R"("int")", R"("int")"), R"("int")"), "defined twice"},
      {record("R", R"("int")", R"("R")"), "would hold itself"},
      {doubling, "too large"},
      {std::string(100'000, '['), "256"},
      {R"("int")" + std::string(kMaxSchemaBytes, ' '), "larger than"},
  };
  for (const auto& each : cases) {
    EXPECT_THAT([&] { Schema{each.first}; }, ThrowsMessage<InvalidSchema>(HasSubstr(each.second)));
  }
}

}  // namespace
}  // namespace millrace::serde::avro
