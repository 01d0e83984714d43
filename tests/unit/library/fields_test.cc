#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <millrace/decimal.h>
#include <millrace/test_driver.h>
#include <millrace/topology.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

namespace millrace {
namespace {

using namespace std::chrono_literals;
using std::string;
using testing::HasSubstr;
using testing::ThrowsMessage;

const auto length = [](const string& word) { return static_cast<std::int64_t>(word.size()); };
const auto itself = [](const string& word) { return word; };

TEST(Fields, WorkInSessions) {
  const auto price = [](const string& word) { return Decimal("0.10") * Decimal(word.size()); };
  const auto if_long = [](const string& word) { return word.size() > 2 ? std::optional(word) : std::nullopt; };
  Topology topology;
  topology.stream<string, string>("words", {{"in"}})
      .group_by_key()
      .windowed_by(Windows::session(10ms, 1s))
      .aggregate_fields(Fields<string, string>()
                            .count("words")
                            .count("long", if_long)
                            .sum("price", price)
                            .count("short")
                            .where([](const string& /*key*/, const string& word) { return word.size() == 1; })
                            .top_n("dearest", 2, price, itself)
                            .bottom_n("shortest", 1, length, itself)
                            .collect("recent", itself, 2)
                            .count_distinct("different", itself)
                            .approx_count_distinct("about", itself)
                            .percentile("median", price, 50))
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  driver.pipe<string, string>("in", {"k", "bb", 0});
  driver.pipe<string, string>("in", {"k", "ccc", 20});
  driver.pipe<string, string>("in", {"k", "a", 21});
  driver.pipe<string, string>("in", {"k", "bb", 10});
  EXPECT_EQ((driver.read<Windowed<string>, Json>("out").back().value->text),
            R"({"words":4,"long":1,"price":0.80,"short":1,"dearest":["ccc","bb"],"shortest":["a"],)"
            R"("recent":["ccc","a"],"different":3,"about":3,"median":0.2})");
}

TEST(Fields, WorkOnAGroupedTable) {
  Topology topology;
  topology.table<string, string>("words", {{"in"}})
      .group_by([](const string& /*word*/) { return string("all"); })
      .aggregate_fields(Fields<string, string>()
                            .min("min", length)
                            .max("max", length)
                            .avg("avg", length)
                            .min_by("shortest", length, itself)
                            .max_by("longest", length, itself)
                            .first("first", itself)
                            .last("last", itself))
      .to_stream()
      .to("out");
  TestDriver driver(topology);
  driver.pipe<string, string>("in", {"1", "dddd", 0});
  driver.pipe<string, string>("in", {"2", "a", 1});
  driver.pipe<string, string>("in", {"3", "bb", 2});
  driver.pipe<string, string>("in", {"1", std::nullopt, 3});
  EXPECT_EQ((driver.read<string, Json>("out").back().value->text),
            R"({"min":1,"max":2,"avg":1.5,"shortest":"a","longest":"bb","first":"a","last":"bb"})");
}

TEST(Fields, ThatCannotBeComputedAreRefused) {
  using Words = Fields<string, string>;
  const auto refusal = [](const Words& fields) {
    return [fields] { Topology().stream<string, string>("words", {{"in"}}).group_by_key().aggregate_fields(fields); };
  };
  EXPECT_THAT(refusal(Words()), ThrowsMessage<std::invalid_argument>(HasSubstr("has no fields")));
  EXPECT_THAT(refusal(Words().count("n").count("n")), ThrowsMessage<std::invalid_argument>(HasSubstr("two fields")));
  EXPECT_THAT(refusal(Words().collect("n", itself, 0)), ThrowsMessage<std::invalid_argument>(HasSubstr("1 to 10000")));
  EXPECT_THAT(refusal(Words().percentile("n", length, -1)),
              ThrowsMessage<std::invalid_argument>(HasSubstr("0 to 100")));
  EXPECT_THROW(Words().where([](const string& /*word*/) { return true; }), std::invalid_argument);
}

}  // namespace
}  // namespace millrace
