// What a user's processor meets in a store that only a manifest can define.
#include <gtest/gtest.h>

#include "worker/frontend/dsl/access.h"
#include "worker/serde/registry/error.h"
#include "worker/state/engines/damage.h"
#include "worker/testkit/driver.h"

namespace millrace {
namespace {

using serde::RegistryError;

// As Avro, it asks a registry in order to read.
struct RegisteredText final : serde::Format {
  [[nodiscard]] std::string_view name() const override { return "registered"; }
  [[nodiscard]] expr::Value decode(std::string_view bytes) const override {
    if (registry_is_away) throw RegistryError("RegistryUnreachable", "no answer");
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
  EXPECT_THROW(driver.pipe({"in", std::nullopt, "scan"}), RegistryError);
}

struct DamagedEngine final : StoreEngine {
  [[nodiscard]] std::optional<std::string> get(std::string_view key) const override {
    if (key.ends_with("spoilt")) throw state::StateDamaged("folder", "a bad block");
    return std::nullopt;
  }
  void scan(std::string_view, std::string_view, bool, const Visitor&) const override {}
  void put(std::string_view, std::string_view) override {}
  void erase(std::string_view) override {}
  void erase_range(std::string_view, std::string_view) override {}
};

TEST(UserStore, DamageThatAProcessorSwallowsStillEndsItsTaskAndNothingIsSent) {
  const detail::MakeProcessor careless = [](detail::AnyContext& context) -> detail::Handler {
    return [&](const detail::RecordView& record) {
      const KeyValueStore<std::string, std::string> rows(context.store("rows", Store::Kind::kKeyValue));
      std::string found = "nothing";
      try {
        found = rows.get(record.value().as_text(Format::kString)).value_or(found);
      } catch (...) {
        found = "a guess";
      }
      context.forward({.value = detail::to_datum(found)}, std::nullopt);
    };
  };
  const Store store = Store::key_value<std::string, std::string>(
      {.name = "rows", .engine = [](const std::string&) { return std::make_unique<DamagedEngine>(); }});
  const topology::Origin at{"main", "process"};
  topology::Builder builder;
  builder.stream({"main", "stream"}, {{"in"}, serde::string_format(), serde::string_format()})
      .process(at, detail::user_step(at, careless, {.stores = {store}}, /*plain=*/true))
      .to({"main", "to"}, {"out"});
  int sent = 0;
  topology::Driver driver(builder.build({"app", {topology::ErrorAction::kSkip}}), {},
                          [&](const auto& /*output*/) { ++sent; });

  driver.pipe({"in", "key", "sound"});
  EXPECT_THROW(driver.pipe({"in", "key", "spoilt"}), state::StateDamaged);
  EXPECT_EQ(sent, 1);
}

}  // namespace
}  // namespace millrace
