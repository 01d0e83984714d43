#include "common/base/log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <future>
#include <nlohmann/json.hpp>

#include "common/base/loop_thread.h"
#include "common/base/text.h"

namespace millrace::log {
namespace {

using testing::FieldsAre;

RC_GTEST_PROP(Log, AnyBytesGiveOneLineOfJson, (const std::string& app, const std::string& message)) {
  const std::string body = json_body({.app = app}, message);
  RC_ASSERT(std::all_of(body.begin(), body.end(), [](unsigned char byte) { return byte >= 0x20 && byte < 0x7F; }));
  const std::string read = nlohmann::json::parse(body).at("message");
  const std::size_t valid = spec::valid_utf8_length(message);
  RC_ASSERT(read.substr(0, valid) == message.substr(0, valid));
  RC_ASSERT((read == message) == (valid == message.size()));
}

TEST(Log, JsonHasTheFieldsThatAreKnown) {
  EXPECT_EQ(json_body({}, ""), R"({"message":""})");
  EXPECT_EQ(json_body({"shop.orders", "a", "counts_3"}, "\"}\n\xff\xe2\x80\xa8\xc3"),
            R"({"message":"\"}\n\ufffd\u2028\ufffd","app":"shop.orders","worker":"a","task":"counts_3"})");
}

TEST(Log, TextNamesWhatDiffersBetweenLinesAndCannotForgeOne) {
  EXPECT_EQ(text_body({"orders", "a", "counts_3"}, "orders", "runs"), "task counts_3: runs");
  EXPECT_EQ(text_body({.app = "shop/\n"}, "", "a\r\n\x1b\xff"), R"(shop/\x0a: a\x0d\x0a\x1b\xff)");
  EXPECT_EQ(text_body({}, "", "\u0085\u009b2J£é"), R"(\xc2\x85\xc2\x9b2J£é)");
}

TEST(Log, ScopesNestAndEnd) {
  const Scope outer({"orders", "a", "counts_0"});
  {
    const Scope inner({.task = "counts_1"});
    EXPECT_THAT(Scope::current(), FieldsAre("orders", "a", "counts_1"));
  }
  EXPECT_THAT(Scope::current(), FieldsAre("orders", "a", "counts_0"));
  EXPECT_THAT(std::async(std::launch::async, Scope::current).get(), FieldsAre("", "", ""));
}

TEST(Log, ALoopThreadKeepsItsMakersContext) {
  std::promise<Context> seen;
  Wakeup wakeup;
  const Scope scope({.app = "orders", .worker = "a"});
  const auto step = [&seen, first = true]() mutable -> Millis {
    if (std::exchange(first, false)) seen.set_value(Scope::current());
    return 1000;
  };
  std::future<Context> context = seen.get_future();
  const LoopThread thread("test", wakeup, step, [](const std::exception_ptr&) {});
  EXPECT_THAT(context.get(), FieldsAre("orders", "a", ""));
}

}  // namespace
}  // namespace millrace::log
