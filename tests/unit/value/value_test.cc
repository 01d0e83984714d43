#include "worker/value/value.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <re2/re2.h>

#include <random>

#include "worker/value/json.h"

namespace millrace::expr {
namespace {

bool is_valid(std::string_view json) {
  try {
    Value::borrowed_json(json).validate();
    return true;
  } catch (const ValueError&) {
    return false;
  }
}

// RFC 8259 for ASCII text, by another method than the product's: tokens become letters, which are then reduced.
bool follows_the_grammar(std::string json) {
  static const RE2 kString(R"("([^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*")");
  static const RE2 kScalar(R"(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)");
  static const RE2 kSpace(R"([ \t\r\n])");
  static const RE2 kContainer(R"(\[([SV](,[SV])*)?\]|\{(S:[SV](,S:[SV])*)?\})");
  RE2::GlobalReplace(&json, kString, "S");
  RE2::GlobalReplace(&json, kScalar, "V");
  RE2::GlobalReplace(&json, kSpace, "");
  while (RE2::GlobalReplace(&json, kContainer, "V") > 0) {
  }
  return json == "S" || json == "V";
}

TEST(Json, DamageAnywhereIsRefused) {
  for (const std::string bad : {"",       "004",     "NaN",       "-",        "1.",
                                "1e",     "+1",      "tru",       "nullx",    "1 2",
                                "\"a",    "\"\\x\"", "\"\\u12\"", "\"\xff\"", "\"\xed\xa0\x80\"",
                                "\"\n\"", "[1,]",    "[1}",       "{\"a\"}",  "{\"a\":1,}",
                                "{1:2}",  "{}}",     "[\"a\":1]", "[",        "'a'"}) {
    EXPECT_FALSE(is_valid(bad)) << bad;
    EXPECT_THROW((void)Value::json(R"({"read": 1, "unread": [)" + bad + ", 0]}").field("read"), ValueError) << bad;
  }
  EXPECT_TRUE(is_valid(std::string(256, '[') + std::string(256, ']')));
  EXPECT_FALSE(is_valid(std::string(100'000, '[') + std::string(100'000, ']')));
}

TEST(Json, AgreesWithTheGrammarOnMutatedText) {
  const std::string long_seed =
      R"({"id":1234567890123,"a name that is longer than the sixty-four bytes which are marked at once":"\"\\",)"
      R"("at":-12345678.12345678e12345678,"more":["x","","yy",100000000],"last":"of several blocks"})";
  const std::vector<std::string> seeds{
      R"({"a":[1,-2.5e+3,{"b":null}],"c\n":"\u00e9\\", "d" : {} ,"e":[[],true,false] })",
      R"(["a","b",{"c":"d"},[0]])",
      long_seed,
      "\"text\"",
      "-10.5",
      "null",
      "{}"};
  constexpr std::string_view kAlphabet = "{}[]\",:\\ \n01-.eEu";
  std::mt19937 random(1);
  int valid = 0;
  for (int i = 0; i < 100'000; ++i) {
    std::string json = seeds[random() % seeds.size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) {
      const auto at = random() % (json.size() + 1);
      const auto removed = random() % 3;
      const auto added = random() % 2;
      json.replace(at, removed, added, kAlphabet[random() % kAlphabet.size()]);
    }
    ASSERT_EQ(is_valid(json), follows_the_grammar(json)) << json;
    if (!is_valid(json)) continue;
    ++valid;
    ASSERT_TRUE(Value::json(to_json(Value::json(json).resolved())) == Value::json(json).resolved()) << json;
  }
  EXPECT_GT(valid, 5'000);
}

TEST(Json, FindsWhatIsSpecialAtEveryPlaceInALongString) {
  constexpr std::size_t kLength = 140;
  for (std::size_t place = 0; place <= kLength; ++place) {
    const auto with = [&](std::string_view special) { return std::string(kLength, 'x').insert(place, special); };
    for (const std::string_view damage : {"\"", "\\x", "\x1f", "\xff", "\xc3"}) {
      EXPECT_FALSE(is_valid('"' + with(damage) + '"')) << place;
    }
    EXPECT_EQ(Value::json('"' + with("\\\"é") + '"').resolved().text(), with("\"é")) << place;
  }
}

TEST(Json, WritesEntriesOfEverySizeAlike) {
  std::vector<MapEntry> entries;
  std::string want;
  for (std::size_t size = 0; size < 40; ++size) {
    for (const std::string_view end : {"", "\"", "\n", "é"}) {
      const Value text = Value::string(std::string(size, 'x').append(end));
      const Value number = Value::integer(size % 2 == 0 ? INT64_MIN : 7);
      entries.push_back({text, number});
      entries.push_back({Value::string(std::to_string(entries.size())), text});
    }
  }
  for (const auto& [key, value] : entries) want += (want.empty() ? "{" : ",") + to_json(key) + ":" + to_json(value);
  EXPECT_EQ(to_json(Value::map(entries)), want + "}");
  EXPECT_EQ(to_json(Value::map({})), "{}");
}

TEST(Json, ReadsFields) {
  const struct {
    std::string json;
    std::string want;
  } cases[] = {
      {R"({"a": 1, "a": 2})", "2"},
      {R"({"\u0061": 3})", "3"},
      {R"({"a": "\ud83d\ude00 \ud83d \/"})", "\"😀 \uFFFD /\""},
      {R"({"a" : [ 1 ] , "b": 0})", "[ 1 ]"},
      {R"({"a": 1e999})", "1e999"},
      {R"({"a": -99999999999999999})", "-99999999999999999"},
      {R"({"a": 999999999999999999})", "999999999999999999"},
      {R"({"a": 9999999999999999999})", "9999999999999999999"},
      {R"({"a": -9223372036854775808})", "-9223372036854775808"},
      {R"({"b": 1})", "null"},
      {"\xEF\xBB\xBF {\"a\": 4}\n", "4"},
      {std::string("\0\0\0\0\x07", 5) + "{\"a\": 5}", "5"},
  };
  for (const auto& [json, want] : cases) EXPECT_EQ(to_json(Value::json(json).field("a")), want) << json;
}

TEST(Value, SetKeepsTheTextOfOtherFields) {
  const Value record =
      Value::json(R"({"big":123456789012345678901,"a":1,"d":1.50,"z":-0,"s":"\u00e9","o":{ "k": 1E2 }})");
  std::vector<MapEntry> changes{{Value::string("new"), Value::boolean(true)}, {Value::string("a"), Value::real(2)}};
  const Value changed = with_fields(record, changes);
  EXPECT_EQ(to_json(changed),
            R"({"big":123456789012345678901,"a":2.0,"d":1.50,"z":-0,"s":"\u00e9","o":{ "k": 1E2 },"new":true})");
  EXPECT_EQ(changed.field("d").as_double(), 1.5);
  EXPECT_THROW(with_fields(Value::json("[1]"), {}), ValueError);
  EXPECT_THROW(with_fields(Value(), {}), ValueError);
}

TEST(Value, OwnedOutlivesWhatItBorrowedFrom) {
  std::string buffer = R"({"s":"a string too long to be inline","o":{"t":"another string that is long"}})";
  const Value record = Value::borrowed_json(buffer);
  const Value borrowed =
      Value::list({record.field("s"), Value::optional(record.field("o")), record.resolved(), record});
  EXPECT_TRUE(borrowed.borrows());
  const std::string before = to_json(borrowed);
  const Value owned = borrowed.owned();
  std::fill(buffer.begin(), buffer.end(), 'x');
  EXPECT_FALSE(owned.borrows());
  EXPECT_EQ(to_json(owned), before);
  EXPECT_FALSE(owned.items()[3].field("o").field("t").borrows());
  EXPECT_GT(owned.memory_bytes(), before.size());
}

TEST(Value, NestingIsBounded) {
  Value nested;
  for (int depth = 0; depth < kMaxValueDepth; ++depth) nested = Value::list({nested});
  EXPECT_THROW(Value::list({nested}), ValueError);
}

TEST(Value, LargeMapsKeepOrderAndTheLaterOfTwoEqualKeys) {
  for (const int keys : {3, 16, 17, 500}) {
    std::vector<MapEntry> entries;
    for (int i = 0; i < 2 * keys; ++i) entries.push_back({Value::string(std::to_string(i % keys)), Value::integer(i)});
    const Value map = Value::map(entries);
    ASSERT_EQ(map.entries().size(), keys);
    const Value json = Value::json(to_json(map));
    for (int i = 0; i < keys; ++i) {
      EXPECT_EQ(map.entries()[i].key.text(), std::to_string(i));
      EXPECT_EQ(map.field(std::to_string(i)).as_int(), keys + i);
      EXPECT_EQ(json.field(std::to_string(i)).as_int(), keys + i);
    }
    EXPECT_EQ(map.find(Value::string("x")), nullptr);
  }
}

TEST(Value, Compares) {
  EXPECT_LT(compare(Value::integer(-1), Value::unsigned_integer(0)), 0);
  EXPECT_GT(compare(Value::real(std::nan("")), Value::json("1e999")), 0);
  EXPECT_EQ(compare(Value::json("2.0"), Value::integer(2)), 0);
  EXPECT_THROW(compare(Value::string("1"), Value::integer(1)), ValueError);
}

}  // namespace
}  // namespace millrace::expr
