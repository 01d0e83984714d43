// Each quick way to read or write a value, against the plain way, on seeded input.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "worker/value/field_name.h"
#include "worker/value/json.h"
#include "worker/value/json_document.h"
#include "worker/value/json_layout.h"
#include "worker/value/parts.h"
#include "worker/value/words.h"

namespace millrace::expr {
namespace {

class Shortcuts : public testing::Test {
 protected:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::string one_of(const std::vector<std::string>& choices) { return choices[below(choices.size())]; }

  // Of any number of digits.
  std::int64_t integer() {
    std::int64_t power = 1;
    for (std::size_t digits = below(19); digits > 0; --digits) power *= 10;
    const std::int64_t size =
        below(4) == 0 ? power - static_cast<std::int64_t>(below(2)) : static_cast<std::int64_t>(below(power));
    return below(8) == 0 ? -size : size;
  }

  std::string letters(std::size_t size) {
    std::string text(size, ' ');
    for (char& letter : text) letter = static_cast<char>('a' + below(26));
    return text;
  }

  std::string text() {
    std::string made = letters(below(below(8) == 0 ? 300 : 36));
    if (below(4) == 0)
      made.insert(below(made.size() + 1), one_of({"\"", "\\", "\n", {'\0'}, "\x1f", "\x7f", " ", "é"}));
    return made;
  }

  std::string token() {
    if (below(3) == 0) return std::to_string(integer());
    if (below(2) == 0) return to_json(Value::string(text()));
    return one_of({"0", "-0", "0.50", "12.25", "1e5", "2.5E-3", "true", "false", "null", "{}", "[1, [2]]", R"("é")",
                   R"({"a":"\n"})", "18446744073709551615", "123456789012345678901"});
  }

  // A kind of record keeps its names and spacing.
  std::string object(std::size_t kind) {
    static const std::vector<std::vector<std::string>> kNames = {
        {"id", "customer", "a_name_that_is_longer_than_two_words", "n", "é"},
        {"id", "n"},
        {"a"},
        {"n", "id", "n"},
        {"customer", R"(\u0069d)", "id", R"(\u006e)"},
        {"x", "y", "z", "customer", "id"}};
    const std::string space = kind == 5 ? " " : "";
    std::vector<std::string> members;
    for (const std::string& name : kNames[kind]) members.push_back(fmt::format(R"("{}":{}{})", name, space, token()));
    return fmt::format("{{{0}{1}{0}}}", space, fmt::join(members, "," + space));
  }

  void damage(std::string& json) {
    const std::size_t at = below(json.size());
    const std::string other =
        one_of({"", " ", "\"", "\\", ",", ":", "{", "}", "0", "-", ".", "e", "\xff", {'\0'}, "x"});
    json.replace(at, below(8) == 0 ? json.size() : below(2), other);
  }

  Value value(int depth) {
    const std::size_t kind = below(depth < 3 ? 8 : 6);
    if (kind < 2) return Value::integer(integer());
    if (kind < 4) return Value::string(text());
    if (kind == 4) return Value::borrowed_string(kept_.emplace_back(text()));
    if (kind == 5) return below(2) == 0 ? Value() : Value::boolean(below(2) == 0);
    std::vector<Value> items(below(depth == 0 ? 40 : 4));
    std::vector<MapEntry> entries;
    for (Value& item : items) entries.push_back({Value::string(text()), item = value(depth + 1)});
    return kind == 6 ? Value::list(items) : Value::map(entries);
  }

  std::mt19937_64 random_{1};
  std::deque<std::string> kept_;
};

template <typename Scan>
std::string outcome_of(const Scan& scan) {
  std::vector<JsonMember> members;
  try {
    std::string found = scan(members) ? "escapes" : "none";
    for (const JsonMember& each : members) {
      found += fmt::format(" {}+{}:{}+{}", each.name_offset, each.name_size, each.value_offset, each.value_size);
    }
    return found;
  } catch (const ValueError& error) {
    return error.what();
  }
}

TEST_F(Shortcuts, ALayoutFindsAndRefusesWhatTheScannerDoes) {
  JsonLayouts layouts;
  int matched = 0;
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string json = object(below(6));
    if (below(3) == 0) damage(json);
    const std::string wanted = outcome_of([&](auto& members) { return scan_json(json, members); });
    const std::string found = outcome_of([&](auto& members) {
      const JsonLayouts::Scanned scanned = layouts.scan(json, members);
      matched += scanned.has_layout ? 1 : 0;
      return scanned.has_escapes;
    });
    ASSERT_EQ(found, wanted) << json;
    refused += wanted.starts_with("invalid JSON") ? 1 : 0;
  }
  EXPECT_GT(matched, 7000);
  EXPECT_GT(refused, 2000);
}

TEST_F(Shortcuts, ALayoutTakesTextUpToItsLimitAndLeavesLongerToTheScanner) {
  JsonLayouts layouts;
  std::vector<JsonMember> members;
  layouts.scan(R"({"note":""})", members);
  for (std::size_t size = JsonLayout::kMostTextBytes - 20; size < JsonLayout::kMostTextBytes + 20; ++size) {
    const std::string json = fmt::format(R"({{"note":"{}"}})", letters(size - 11));
    EXPECT_EQ(layouts.scan(json, members).has_layout, size <= JsonLayout::kMostTextBytes);
    EXPECT_EQ(members.at(0).value_size, size - 9);
    EXPECT_THROW(layouts.scan(json.substr(0, size - 2) + "ab", members), ValueError);
  }
}

TEST_F(Shortcuts, AFieldIsWhatItsOwnTextGivesWhereverItWasLastFound) {
  const std::vector<FieldName> names = {FieldName("id"), FieldName("n"), FieldName("a"), FieldName("customer"),
                                        FieldName("a_name_that_is_longer_than_two_words")};
  int found = 0;
  for (int round = 0; round < 5000; ++round) {
    const std::string json = object(below(6));
    const Value record = round % 4 == 0 ? Value::json(json) : Value::borrowed_json(json);
    detail::JsonDocument& document = detail::JsonDocument::of(record);
    std::vector<JsonMember> members;
    scan_json(json, members);
    for (const FieldName& name : names) {
      name.likely_place() = static_cast<std::uint8_t>(below(6));
      const JsonMember* member = document.member_named(name);
      const Value map = record.resolved();
      ASSERT_EQ(name.find_in(map), map.find(Value::borrowed_string(name.text()))) << json;
      if (member == nullptr) continue;
      ++found;
      const auto last = std::find_if(members.rbegin(), members.rend(), [&](const JsonMember& each) {
        return unescape_json(json.substr(each.name_offset, each.name_size)) == name.text();
      });
      ASSERT_EQ(member->value_offset, last->value_offset) << json;
      const Value wanted = unwrapped(Value::json(json.substr(last->value_offset, last->value_size)));
      ASSERT_EQ(document.value_of(*member).kind(), wanted.kind()) << json;
      ASSERT_EQ(to_json(document.value_of(*member)), to_json(wanted)) << json;
    }
  }
  EXPECT_GT(found, 8000);
}

std::string plainly_written(const Value& value) {
  std::vector<std::string> parts;
  std::string text;
  switch (value.kind()) {
    case Kind::kInt:
      return std::to_string(value.as_int());
    case Kind::kString:
      append_json_string(text, value.text());
      return text;
    case Kind::kList:
      for (const Value& item : value.items()) parts.push_back(plainly_written(item));
      return fmt::format("[{}]", fmt::join(parts, ","));
    case Kind::kMap:
      for (const auto& [key, item] : value.entries())
        parts.push_back(plainly_written(key) + ":" + plainly_written(item));
      return fmt::format("{{{}}}", fmt::join(parts, ","));
    default:
      return value.is_null() ? "null" : fmt::to_string(value.as_bool());
  }
}

TEST_F(Shortcuts, JsonIsWrittenAsPieceByPieceAlsoFromACopy) {
  for (int round = 0; round < 3000; ++round) {
    const Value made = value(0);
    const std::string wanted = plainly_written(made);
    std::string out = "start";
    append_json(out, made);
    ASSERT_EQ(out, "start" + wanted);
    const Value copy = made.owned();
    ASSERT_FALSE(copy.borrows());
    ASSERT_EQ(copy.memory_bytes(), made.memory_bytes());
    ASSERT_TRUE(made == copy) << wanted;
  }
  using Limits = std::numeric_limits<std::int64_t>;
  for (const std::int64_t end : {Limits::min(), Limits::max()})
    EXPECT_EQ(to_json(Value::integer(end)), std::to_string(end));
}

TEST_F(Shortcuts, EveryFourDigitsGoBothWaysInBothHalvesOfAWord) {
  for (std::uint64_t part = 0; part < 10'000; ++part) {
    const std::uint64_t number = (part * 10'000) + (9999 - part);
    const std::string digits = fmt::format("{:08}", number);
    ASSERT_EQ(text_of_digits(digits_of_number(number)), load_word(digits.data()));
    ASSERT_EQ(number_of_digits(digits_in(load_word(digits.data()))), number);
  }
}

TEST_F(Shortcuts, EachByteOfTextCounts) {
  for (std::size_t size = 0; size <= 48; ++size) {
    const std::string plain = letters(size);
    ASSERT_EQ(Value::string(plain).text(), plain);
    ASSERT_TRUE(same_bytes(plain, std::string(plain)));
    ASSERT_FALSE(same_bytes(plain, plain + "a"));
    ASSERT_TRUE(is_utf8(plain));
    for (std::size_t at = 0; at < size; ++at) {
      std::string other = plain;
      other[at] = '\x80';
      ASSERT_FALSE(same_bytes(plain, other)) << size << " " << at;
      ASSERT_FALSE(is_utf8(other)) << size << " " << at;
    }
  }
}

TEST_F(Shortcuts, ABuilderMergesEqualKeysAsAnyMapDoes) {
  for (int round = 0; round < 500; ++round) {
    std::vector<MapEntry> entries(below(40));
    for (MapEntry& entry : entries) entry = {Value::string(std::string(below(60), 'k')), value(3)};
    MapBuilder builder(entries.size());
    for (const MapEntry& entry : entries) builder.add([&] { return entry; });
    const Value built = std::move(builder).finish();
    const Value wanted = Value::map(entries);
    ASSERT_EQ(to_json(built), to_json(wanted));
    ASSERT_EQ(built.memory_bytes(), wanted.memory_bytes());
    ASSERT_TRUE(wanted == built);
  }
}

struct Counted final : Opaque {
  explicit Counted(int& counter) : alive(++counter) {}
  ~Counted() override { --alive; }
  [[nodiscard]] Value to_value() const override { return {}; }
  [[nodiscard]] std::size_t memory_bytes() const override { return 0; }
  int& alive;
};

TEST_F(Shortcuts, ABuilderThatIsGivenUpFreesWhatItHas) {
  int alive = 0;
  {
    ListBuilder list(3);
    list.add([&] { return Value::opaque(std::make_unique<Counted>(alive)); });
    EXPECT_THROW(list.add([]() -> Value { throw ValueError("no"); }), ValueError);
    EXPECT_EQ(alive, 1);
  }
  EXPECT_EQ(alive, 0);
}

TEST_F(Shortcuts, AValueOutlastsTheThreadThatMadeIt) {
  const std::string json = R"({"id":12345678,"customer":"one that is not short"})";
  Value made;
  std::thread([&] {
    for (int round = 0; round < 3; ++round) Value::json(json).validate();
    made = Value::list({Value::json(json), Value::json(json).resolved()});
  }).join();
  std::thread([&] {
    for (const Value& item : made.items()) EXPECT_EQ(item.field("id").as_int(), 12'345'678);
    made = {};
  }).join();
}

}  // namespace
}  // namespace millrace::expr
