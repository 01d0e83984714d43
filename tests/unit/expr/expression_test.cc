#include "worker/expr/expression.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <thread>

#include "worker/expr/functions/function.h"
#include "worker/value/json.h"

namespace millrace::expr {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Case {
  std::string source;
  std::string want;  // JSON; or "!" and part of the error.
};

const std::string kRecord =
    R"({"n": 10, "x": 10.5, "s": "a\u00e9\n", "none": null, "o": {"p": {"q": 1}}, "l": [3, 1.5, {"k": 2}],
        "id": 9223372036854775807, "u": 9223372036854775808, "big": 123456789012345678901,
        "big2": 123456789012345678902, "a-b": true})";

void expect_results(const std::vector<Case>& cases, const std::string& record = kRecord) {
  for (const auto& [source, want] : cases) {
    SCOPED_TRACE(source.substr(0, 200));
    std::string got;
    try {
      got = evaluate_to_json(source, &record);
    } catch (const std::runtime_error& error) {
      got = std::string("!") + error.what();
    }
    EXPECT_TRUE(want[0] == '!' ? got[0] == '!' && got.find(want.substr(1)) != std::string::npos : got == want)
        << "want " << want << ", got " << got;
  }
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

TEST(Expression, PromotesOnlyWhatARecordGave) {
  expect_results({
      {"value.n + 0.5", "10.5"},
      {"2 * value.x", "21.0"},
      {"value.n / 4", "2"},
      {"(value.n + 1) / 2.0", "5.5"},
      {"value.l.slice(0, 2).map(v, v * 2)", "[6,3.0]"},
      {"cel.bind(n, value.n, n - 0.5)", "9.5"},
      {"math.round(value.n)", "10.0"},
      {"value.u - 1", "9223372036854775807"},
      {"value.x % 2", "!`%` does not apply to (double, int)"},
      {"value.id + 1", "!out of range"},
      {"1 + 0.5", "!convert one with int() or double()"},
      {"[1].map(v, v + 0.5)", "!does not apply to (int, double)"},
      {"value.n + (1 + 0.5)", "!does not apply to (int, double)"},
  });
}

TEST(Expression, BuildsMapsWhoseKeysAreKnown) {
  std::string wide = "'a name too long to be held in a value': value.n";
  for (int i = 0; i < 20; ++i) wide += ", 'k" + std::to_string(i) + "': value.n + " + std::to_string(i);
  expect_results({
      {"{'b': value.n, 'a': [value.n]}", R"({"b":10,"a":[10]})"},
      {"{'a': value.n, 'a': 1}", "!same key twice"},
      {"{'a': 1, 'b': value.n / 0}", "!zero"},
      {"{'a': value.n, ?'b': value.?gone, 3: 4}", R"({"a":10,"3":4})"},
      {"{" + wide + "}.k19", "29"},
      {"{" + wide + "}['a name too long to be held in a value']", "10"},
  });
}

TEST(Expression, AMissingFieldOfARecordIsNull) {
  expect_results({
      {"[value.gone, value['gone'], value.none.a.b, value.gone.a, value.o.p.q]", "[null,null,null,null,1]"},
      {"[has(value.none), has(value.gone), has(value.none.a), 'none' in value]", "[true,false,false,true]"},
      {"[value.?gone.orValue(1), value.?none.a.orValue(2), value.l[?9].orValue(3)]", "[1,2,3]"},
      {"value.`a-b` && value['a-b']", "true"},
      {"value.gone > 0", "!a missing field is null"},
      {"value.n.a", "!cannot read \"a\" of value.n, which is 10"},
      {"value.l[3]", "!index 3 is outside a list of 3"},
      {"{'a': value.n}.b", "!no such key"},
      {"{'a': 1}[value.s]", "!no such key"},
  });
  expect_results({{"value == null", "true"}, {"value.a", "!which is null"}, {"value.?a.orValue(1)", "1"}}, "null");
}

TEST(Expression, NumbersAndJsonStayExact) {
  expect_results({
      {"[value.id, value.u, value.big]", "[9223372036854775807,9223372036854775808,123456789012345678901]"},
      {"[value.big == value.big2, value.big == value.big, value.big > 1e20]", "[false,true,true]"},
      {"string(value.big)", "\"123456789012345678901\""},
      {"value.o", R"({"p": {"q": 1}})"},
      {"value.o == {'p': {'q': 1.0}} && type(value.o) == map && size(value.l) == 3", "true"},
      {"value.s", "\"aé\\n\""},
      {"[b'hi', int, 1.0 / 0.0, 0.0 / 0.0, duration('90m'), timestamp(1), {1: optional.none()}]",
       R"(["aGk=","int","Infinity","NaN","5400s","1970-01-01T00:00:01Z",{"1":null}])"},
  });
  expect_results({{"true || value.a", "!invalid JSON"}}, R"({"a": 1, "b": 004})");
}

TEST(Expression, ExtensionsBeyondTheConformanceSuite) {
  expect_results({
      {"['Straße'.upper(), 'ÀB ΟΔΟΣ'.lower(), 'aB'.lower(), 'aB'.upper()]", R"(["STRASSE","àb οδος","ab","AB"])"},
      {"['é,'.split(''), 'a,,b,'.split(','), ''.split(','), 'a,b,c'.split(',', 2)]",
       R"([["é",","],["a","","b",""],[""],["a","b,c"]])"},
      {"['éb'.replace('', '-'), 'aaa'.replace('a', 'b', 0), 'aaa'.replace('a', 'b', -1)]", R"(["-é-b-","aaa","bbb"])"},
      {"[lists.range(3), [1, [2, [3]]].flatten(), [1, [2, [3]]].flatten(2)]", "[[0,1,2],[1,2,[3]],[1,2,3]]"},
      {"[[2, 1, 2.0].distinct(), [2, 3, 1].sort(), [1, 2].reverse(), [1, 2, 3].slice(1, 2)]",
       "[[2,1],[1,2,3],[2,1],[2]]"},
      {"['bb', 'a', 'cc'].sortBy(s, -size(s))", R"(["bb","cc","a"])"},
      {"[[1, 2.5].sum(), [].sum(), ['b', 'a'].min(), [1, 2].max(), [1, 2].last(), [].first()]",
       R"([3.5,0,"a",2,2,null])"},
      {"[1, 'a'].sort()", "!does not apply to (int, string)"},
      {"[1].slice(0, 2)", "!cannot slice"},
      {"{'a': 'b'}.transformMapEntry(k, v, {v: k})", R"({"b":"a"})"},
      {"[1, 2].transformMapEntry(i, v, {'k': v})", "!same key twice"},
      {"[1, 2, 3].map(v, v > 1, [v].map(v, v * 2)[0])", "[4,6]"},
      {"[optional.of(1), optional.none()].unwrapOpt()", "[1]"},
      {"cel.bind(m, lists.range(99).transformMap(i, v, v * 2), [m[98], m[7u], m[3.0], 99 in m])", "[196,14,6,false]"},
      {R"(regex.replace('a1 b2 c3', r'(\w)(\d)', r'\2\\\1', 2))", R"("1\\a 2\\b c3")"},
      {"regex.replace('abc', 'b*', '-')", R"("-a-c-")"},
      {R"(regex.replace('a', 'a', r'\1'))", "!a backslash must"},
      {R"([regex.extract('id=42', r'id=(\d+)'), regex.extract('x', 'y'), regex.extractAll('1 22', r'\d+')])",
       R"(["42",null,["1","22"]])"},
      {"regex.extract('ab', '(a)(b)')", "!more than one group"},
      {"'a'.matches(value.s + '(')", "!is invalid"},
      {"[base64.encode(b'hello'), string(base64.decode('aGVsbG8')), math.sqrt(9)]", R"(["aGVsbG8=","hello",3.0])"},
      {"[type(timestamp(0)) == google.protobuf.Timestamp, duration('1.234s').getMilliseconds()]", "[true,234]"},
      {"timestamp(0).getHours('../../../etc/localtime')", "!unknown time zone"},
  });
}

TEST(Expression, LimitsHold) {
  const std::string doubling = repeated("cel.bind(v, [v, v], ", 40) + "v" + repeated(")", 40);
  expect_results({
      {repeated("(", 40'000) + "1" + repeated(")", 40'000), "!nests over 250 deep"},
      {repeated("!", 40'000) + "true", "!nests over 250 deep"},
      {"value" + repeated(".a", 40'000), "!nests over 250 deep"},
      {"1" + repeated("+1", 40'000), "!nests over 250 deep"},
      {"1" + repeated("+1", 200), "201"},
      {repeated(" ", 100'000) + "1", "!over 100000 bytes"},
      {"lists.range(9223372036854775807)", "!costs more than the limit"},
      {"cel.bind(l, lists.range(9999), l.all(a, l.all(b, true))) || true", "!costs more than the limit"},
      {"cel.bind(v, 'ab', " + repeated("cel.bind(v, v + v, ", 40) + "v" + repeated(")", 41), "!costs more than"},
      {"cel.bind(v, 'aaaa', " + repeated("cel.bind(v, v.replace('a', v), ", 9) + "v" + repeated(")", 10),
       "!costs more"},
      {"cel.bind(v, 1, " + doubling + ")", "!a value is over"},
      {"'%.999999999f'.format([1.0])", "!bad clause"},
  });
}

TEST(Expression, CompileErrorsGiveThePlaceAndARemedy) {
  const std::vector<Case> cases = {
      {"vaule.a", "column 1: unknown variable `vaule`; did you mean `value`?"},
      {"value.a == paid", "column 12: unknown variable `paid`; here there are key, value, and text needs quotes"},
      {"value.a = 1", "column 9: unexpected \"=\"; compare with =="},
      {"value.a and key", "column 9: unexpected \"and\"; write && for `and`, and || for `or`"},
      {"'é' +\n  (1", "line 2, column 5: the expression ends too soon; `)` belongs here"},
      {"'é' + 'a", "column 7: the string does not end; close it with '"},
      {"", "column 1: the expression ends too soon"},
      {"key.startswith('a')", "column 5: unknown function `startswith`; did you mean `startsWith`?"},
      {"math.flor(1.0)", "did you mean `math.floor`?"},
      {"lower(key)", "`lower` is not called like this; write string.lower()"},
      {"key.split()", "write string.split(string[, int])"},
      {"value.map(x)", "write items.map(x, expression)"},
      {"value.fitler(x, x > 0)", "did you mean `filter`?"},
      {"value.all(1, true)", "needs a name for a new variable"},
      {"has(value)", "`has` takes one field"},
      {"key.matches('\\d')", "column 14: invalid escape"},
      {"key.matches('(')", "the pattern \"(\" is invalid"},
      {"duration('1d')", "is not a duration"},
      {"timestamp(value.t).getHours('Mars/Base')", "unknown time zone"},
      {"9223372036854775808", "out of an int's range"},
      {"Order{id: 1}", "protobuf messages are not supported"},
      {"'\xff'", "not UTF-8"},
  };
  for (const auto& [source, want] : cases) {
    EXPECT_THAT([&] { Expression::compile(source, {"key", "value"}); },
                testing::ThrowsMessage<CompileError>(HasSubstr(want)));
  }
}

// A result that was worked out when compiling borrows from the expression.
TEST(Expression, CompilingDoesWorkInProportionToTheSource) {
  const auto is_precomputed = [](const char* source) { return Expression::compile(source, {}).evaluate({}).borrows(); };
  EXPECT_TRUE(is_precomputed("{'a': [1, 2], 'b': lists.range(3)}"));
  EXPECT_FALSE(is_precomputed("lists.range(100000)"));
  EXPECT_FALSE(is_precomputed("regex.extractAll('a', 'a')"));
  const Expression huge_pattern = Expression::compile(R"('a'.matches(r'\pL{1000}'))", {});
  EXPECT_THAT([&] { return huge_pattern.evaluate({}); }, testing::ThrowsMessage<ValueError>(HasSubstr("too large")));
}

TEST(Expression, VariablesAreSlots) {
  const Expression expression = Expression::compile("window.end - window.start + [1].map(key, key)[0] + timestamp",
                                                    {"key", "timestamp", "window.start", "window.end"});
  EXPECT_FALSE(expression.reads("key"));
  EXPECT_TRUE(expression.reads("window.end"));
  const Value time = Value::integer(100);
  const Value start = Value::integer(10);
  const Value end = Value::integer(30);
  const std::vector<const Value*> arguments{nullptr, &time, &start, &end};
  EXPECT_EQ(to_json(expression.evaluate(arguments)), "121");
  EXPECT_THAT([&] { return expression.test(arguments); },
              testing::ThrowsMessage<ValueError>(HasSubstr("must be true or false, not 121")));
}

TEST(Expression, DamagedJsonIsNotAnErrorThatOrCanHide) {
  const Value damaged = Value::json(R"({"a": 1, "b": nul})");
  for (const char* source : {"value.a == 1 || true", "value != null", "has(value.a)", "[value]"}) {
    EXPECT_THROW((void)Expression::compile(source, {"value"}).evaluate({&damaged}), ValueError) << source;
  }
}

TEST(Expression, ThreadsShareConstants) {
  const std::string constant = R"({"a list with a long name":[["a string too long to be inline"]]})";
  const Expression expression = Expression::compile("value.matches('a+') ? " + constant + " : {}", {"value"});
  const auto work = [&] {
    const Value value = Value::string("aa");
    for (int i = 0; i < 5'000; ++i) ASSERT_EQ(to_json(expression.evaluate({&value}).owned()), constant);
  };
  const std::jthread other(work);
  work();
}

TEST(Expression, TheManualNamesEveryFunction) {
  std::string manual;
  std::getline(std::ifstream("docs/expressions.md"), manual, '\0');
  for (const Function* function : all_functions()) {
    EXPECT_NE(manual.find("`" + std::string(function->shown_name()) + "("), std::string::npos) << function->name;
  }
}

TEST(FieldWatcher, WarnsOfFieldsThatNoRecordHad) {
  FieldNotes notes;
  const FieldWatcher watcher(&notes);
  const Expression expression =
      Expression::compile("[value.amuont, value.rare, value.o['z'], value[value.k]]", {"value"});
  for (const char* json : {R"({"amount": 1, "k": "x", "o": {}})", R"({"rare": null, "k": "y"})"}) {
    const Value value = Value::json(json);
    (void)expression.evaluate({&value});
  }
  std::vector<std::string> warnings;
  for (const auto& [field, warning] : notes.warnings()) warnings.push_back(warning);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("`value.amuont`, so it was always null; did you mean \"amount\"?"),
                                    HasSubstr("`value.o.z`")));
}

// Whatever is typed gives JSON or one of the two errors.
TEST(Expression, RandomProgramsEndCleanly) {
  const std::vector<std::string> leaves{"value",
                                        "value.l",
                                        "value.s",
                                        "value.big",
                                        "value.none",
                                        "0",
                                        "-1",
                                        "2u",
                                        "1.5",
                                        "''",
                                        "'é'",
                                        "b'\\xff'",
                                        "null",
                                        "true",
                                        "[]",
                                        "{}",
                                        "-9223372036854775808",
                                        "timestamp(0)",
                                        "duration('-1ns')",
                                        "optional.none()",
                                        "decimal('-1.50')",
                                        "int"};
  const std::vector<std::string> forms{"(_ + _)",
                                       "(_ - _)",
                                       "(_ / _)",
                                       "(_ % _)",
                                       "(_ < _)",
                                       "(_ == _)",
                                       "(_ in _)",
                                       "(_ || _)",
                                       "(_ ? _ : _)",
                                       "-(_)",
                                       "[_, ?_]",
                                       "[_, _]",
                                       "{_: _}",
                                       "_[_]",
                                       "_[?_]",
                                       "_.?a",
                                       "has(_.a)",
                                       "_.map(v, _)",
                                       "_.sortBy(v, v)",
                                       "_.transformMapEntry(k, v, _)",
                                       "_.sum()",
                                       "_.substring(_, _)",
                                       "_.split(_, _)",
                                       "_.replace(_, _, _)",
                                       "_.lastIndexOf(_, _)",
                                       "_.charAt(_)",
                                       "_.trim()",
                                       "_.reverse()",
                                       "_.flatten(_)",
                                       "_.slice(_, _)",
                                       "'%s %x'.format([_, _])",
                                       "regex.replace(_, _, _)",
                                       "regex.extractAll(_, _)",
                                       "math.least(_, _)",
                                       "math.bitShiftLeft(_, _)",
                                       "int(_)",
                                       "uint(_)",
                                       "string(_)",
                                       "optional.ofNonZeroValue(_)",
                                       "_.orValue(_)",
                                       "coalesce(_, _)",
                                       "decimal(_)",
                                       "decimal(_, _)",
                                       "math.round(_, _)",
                                       "_.getHours(_)",
                                       "_.join(_)",
                                       "_.distinct()"};
  std::mt19937 random(1);
  const std::function<std::string(unsigned)> generate = [&](unsigned depth) {
    if (depth == 0) return leaves[random() % leaves.size()];
    std::string source;
    for (const char c : forms[random() % forms.size()])
      source += c == '_' ? generate(random() % depth) : std::string(1, c);
    return source;
  };
  int results = 0;
  for (int i = 0; i < 30'000; ++i) {
    std::string source = generate(3);
    if (i % 10 == 0) source.erase(random() % source.size(), 1);
    std::string json;
    try {
      json = evaluate_to_json(source, &kRecord);
    } catch (const CompileError&) {
      continue;
    } catch (const ValueError&) {
      continue;
    }
    EXPECT_NO_THROW(Value::json(json).validate()) << source;
    ++results;
  }
  EXPECT_GT(results, 1'000);
}

}  // namespace
}  // namespace millrace::expr
