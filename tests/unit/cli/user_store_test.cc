// What a user's processor meets in a store that only a manifest can define.
#include <gtest/gtest.h>

#include "worker/library/access.h"
#include "worker/serde/avro/registry_client.h"
#include "worker/topology/driver.h"

namespace millrace {
namespace {

using serde::avro::RegistryProblem;

// As Avro, it asks a registry in order to read.
struct RegisteredText final : serde::Format {
  [[nodiscard]] std::string_view name() const override { return "registered"; }
  [[nodiscard]] expr::Value decode(std::string_view bytes) const override {
    if (registry_is_away) throw RegistryProblem("RegistryUnreachable", "no answer");
    return expr::Value::string(bytes);
  }
  void encode(const expr::Value& value, std::string& out) const override { out += value.text(); }

  bool registry_is_away = false;
};

TEST(UserStore, ARegistryOutageDuringAScanIsNotBlamedOnTheRecord) {
  int rows_seen = 0;
  const detail::MakeProcessor scanner = [&](detail::AnyContext& context) -> detail::Handler {
    return [&](const auto& /*record*/) {
      const KeyValueStore<std::string, std::string> rows(context.store("rows", Store::Kind::kKeyValue));
      rows.for_each([&](const std::string&, const std::string&) { ++rows_seen; });
    };
  };
  const auto keys = std::make_shared<RegisteredText>();
  const topology::Origin at{"main", "process"};
  topology::Builder builder;
  builder.table({"rows", "table"}, {{"rows"}, keys, serde::string_format()}, {.name = "rows"});
  builder.stream({"main", "stream"}, {{"in"}, keys, serde::string_format()})
      .process(at, detail::user_step(at, scanner, {.reads = {"rows"}}, /*plain=*/true));
  topology::Driver driver(builder.build({"app", {topology::ErrorAction::kSkip}}), {}, [](const auto& /*output*/) {});

  driver.pipe({"rows", "a", "1"});
  driver.pipe({"in", std::nullopt, "scan"});
  EXPECT_EQ(rows_seen, 1);
  keys->registry_is_away = true;
  EXPECT_THROW(driver.pipe({"in", std::nullopt, "scan"}), RegistryProblem);
}

}  // namespace
}  // namespace millrace
