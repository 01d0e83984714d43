// The evaluator's quick ways against its general ones, on seeded input.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "worker/expr/eval/field_reader.h"
#include "worker/expr/expression.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

Expression compiled(const std::string& source) { return Expression::compile(source, {"value"}); }

std::string outcome(const Expression& expression, const Value& value) {
  try {
    const Value result = expression.evaluate({&value});
    return fmt::format("{} {}", result.type_name(), to_json(result));
  } catch (const ValueError& error) {
    return error.what();
  }
}

// While its fields are watched, an expression takes the general way to each.
TEST(Shortcuts, FieldsReadAlikeWhetherOrNotTheyAreWatched) {
  const std::vector<Expression> expressions = {
      compiled("value.a"),
      compiled("value.a.b"),
      compiled("value.a_name_that_is_not_short"),
      compiled("value.b >= 3"),
      compiled("[value.a, value.b + 1]"),
      compiled("{'x': value.b, 'a_key_that_is_not_short': value.a * value.b, 'z': value.c}")};
  const std::vector<std::string> values = {"1",       "-7",   "9223372036854775807", "2.50", R"("s")",
                                           R"("\n")", "null", R"({"b":4})",          "[1]",  "01"};
  std::vector<std::string> names = {"a", "b", "c", "a_name_that_is_not_short", "a", R"(\u0062)"};
  std::mt19937 random(1);
  std::size_t count = 4;
  FieldNotes notes;
  for (int round = 0; round < 3000; ++round) {
    if (round % 100 == 99) {
      std::ranges::shuffle(names, random);
      count = random() % 6;
    }
    std::vector<std::string> members(count);
    for (std::size_t at = 0; at < count; ++at) {
      members[at] = fmt::format(R"("{}":{})", names[at], values[random() % values.size()]);
    }
    const std::string json =
        round % 16 == 0 ? values[random() % values.size()] : fmt::format("{{{}}}", fmt::join(members, ","));
    const bool as_map = round % 3 == 0 && json.find("01") == std::string::npos;
    const Value record = as_map ? Value::borrowed_json(json).resolved() : Value::borrowed_json(json);
    for (const Expression& expression : expressions) {
      const std::string quick = outcome(expression, record);
      const FieldWatcher watcher(&notes);
      ASSERT_EQ(quick, outcome(expression, record)) << expression.source() << " on " << json;
    }
  }
}

TEST(Shortcuts, IntsCompareAsTheirDoublesDo) {
  for (const char* symbol : {"<", "<=", ">", ">=", "==", "!="}) {
    const Expression of_doubles = compiled(fmt::format("double(value) {} 1.0", symbol));
    for (const char* right : {"1", "(value - value + 1)"}) {
      const Expression of_ints = compiled(fmt::format("value {} {}", symbol, right));
      for (std::int64_t left = -1; left <= 2; ++left) {
        EXPECT_EQ(outcome(of_ints, Value::integer(left)), outcome(of_doubles, Value::integer(left))) << left << symbol;
      }
    }
  }
}

TEST(Shortcuts, OnlyALoneFieldIsOfferedAsOne) {
  EXPECT_NE(compiled("value.a").as_field(), nullptr);
  for (const char* source : {"value", "value.a.b", "value.a + 1", "{'a': 1}.a"}) {
    EXPECT_EQ(compiled(source).as_field(), nullptr) << source;
  }
}

}  // namespace
}  // namespace millrace::expr
