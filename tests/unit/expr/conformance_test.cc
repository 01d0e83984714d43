// Runs the cases of cel-spec's conformance suite, whose results are in protobuf's JSON form.
#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "worker/expr/expression.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

std::vector<Value> listed(const Value& json) {
  const Value list = json.resolved();
  return list.is_null() ? std::vector<Value>() : std::vector<Value>(list.items().begin(), list.items().end());
}

Value from_protobuf(const Value& json) {
  const MapEntry only = json.resolved().entries()[0];
  const std::string kind(only.key.text());
  const Value& content = only.value;
  const std::string text = content.is(Kind::kString) ? std::string(content.text()) : "";
  if (kind == "nullValue") return {};
  if (kind == "int64Value") return Value::integer(std::stoll(text));
  if (kind == "uint64Value") return Value::unsigned_integer(std::stoull(text));
  if (kind == "doubleValue") return Value::real(text.empty() ? content.resolved().to_double() : std::stod(text));
  if (kind == "typeValue") return Value::type(text);
  if (kind == "bytesValue") {
    std::string bytes;
    if (!absl::Base64Unescape(text, &bytes)) throw ValueError(text + " is not base64");
    return Value::bytes(bytes);
  }
  if (kind == "listValue") {
    std::vector<Value> items;
    for (const Value& item : listed(content.field("values"))) items.push_back(from_protobuf(item));
    return Value::list(items);
  }
  if (kind == "mapValue") {
    std::vector<MapEntry> entries;
    for (const Value& entry : listed(content.field("entries"))) {
      entries.push_back({from_protobuf(entry.field("key")), from_protobuf(entry.field("value"))});
    }
    return Value::map(entries);
  }
  return content;
}

// Stricter than CEL's equality: 1 is not 1.0, nor 0.0 -0.0.
bool identical(const Value& left, const Value& right) {
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::kList)) {
    return std::equal(left.items().begin(), left.items().end(), right.items().begin(), right.items().end(), identical);
  }
  if (!left.is(Kind::kMap)) return to_json(left) == to_json(right);
  return left == right && std::all_of(left.entries().begin(), left.entries().end(), [&](const MapEntry& entry) {
           return identical(entry.value, *right.find(entry.key));
         });
}

// These expect a backslash that their literals do not have.
const std::vector<std::string> kKnownFailures{"parse/bytes_literals/triple_single_quoted_unescaped_punctuation",
                                              "parse/bytes_literals/triple_double_quoted_unescaped_punctuation"};

TEST(Conformance, OnlyTheKnownCasesFail) {
  std::ifstream file("../shared/cel/cases.jsonl");
  if (!file) {
    const char* ci = std::getenv("CI");
    ASSERT_FALSE(ci != nullptr && std::string_view(ci) == "true") << "../shared/cel/cases.jsonl is missing";
    GTEST_SKIP() << "../shared/cel/cases.jsonl is missing";
  }
  int cases = 0;
  for (std::string line; std::getline(file, line); ++cases) {
    const Value row = Value::borrowed_json(line);
    const Value source = row.field("expr");
    Value result;
    try {
      result = Expression::compile(source.text(), {}, UnknownNames::kFailWhenEvaluated).try_evaluate({}).owned();
    } catch (const CompileError& error) {
      ADD_FAILURE() << line << "\n" << error.what();
      continue;
    }
    const bool passed =
        row.field("error").is_null() ? identical(result, from_protobuf(row.field("value"))) : result.is(Kind::kError);
    const Value name = row.field("name");
    const bool should_pass = std::count(kKnownFailures.begin(), kKnownFailures.end(), name.text()) == 0;
    EXPECT_EQ(passed, should_pass) << line << "\ngave "
                                   << (result.is(Kind::kError) ? std::string(result.text()) : to_json(result));
  }
  EXPECT_GE(cases, 1558);
}

}  // namespace
}  // namespace millrace::expr
