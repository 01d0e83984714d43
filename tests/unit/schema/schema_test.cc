#include <gtest/gtest.h>

#include <set>
#include <string>

#include "worker/state/schema/store_encoding.h"

namespace millrace::state {
namespace {

std::string hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string out;
  for (const unsigned char byte : bytes) out.append({kDigits[byte >> 4U], kDigits[byte & 15U]});
  return out;
}

// The bytes are those of docs/state.md, which running apps have in their changelogs and on their disks.
TEST(Schema, KeysAndFingerprintsKeepTheirStoredBytes) {
  const struct {
    StoreDefinition store;
    EntryId id;
    std::string changelog, engine, fingerprint;
  } cases[] = {
      {{.retention_ms = 7}, {"k"}, "6b", "646b", "0000000000000000000000"},
      {{.kind = StoreKind::kWindow, .retention_ms = 1 << 17},
       {"k", 0x20001},
       "6b000000000002000100000000",
       "6400008000000000026b000180000000000200018000000000000000",
       "0100010000000000020000"},
      {{.kind = StoreKind::kWindow, .retention_ms = 1 << 17, .keeps_duplicates = true, .indexed_by_time = false},
       {"k", 5, 9},
       "6b000000000000000500000009",
       "6400008000000000006b000180000000000000058000000000000009",
       "0101000000000000020000"},
      {{.kind = StoreKind::kSession, .retention_ms = 1 << 17},
       {std::string_view("\0", 1), 5, 3},
       "0000000000000000050000000000000003",
       "64000080000000000000ff000180000000000000058000000000000003",
       "0200010000000000020000"},
  };
  for (const auto& [store, id, changelog, engine, fingerprint] : cases) {
    SCOPED_TRACE(changelog);
    const StoreEncoding encoding(store);
    std::string scratch;
    const std::string logged(encoding.changelog_key(id, scratch));
    EXPECT_EQ(hex(logged), changelog);
    EXPECT_EQ(encoding.parse_changelog_key(logged), id);
    std::string stored;
    encoding.append_key(Order::kByKey, id, stored);
    EXPECT_EQ(hex(stored), engine);
    EXPECT_EQ(encoding.parse_key(stored, scratch), id);
    EXPECT_EQ(hex(encoding.fingerprint()), fingerprint);
  }
}

TEST(Schema, KindsKeepTheirStoredNames) {
  EXPECT_EQ(schema_of(StoreKind::kKeyValue).stored_name, "keyValue");
  EXPECT_EQ(schema_of(StoreKind::kWindow).stored_name, "window");
  EXPECT_EQ(schema_of(StoreKind::kSession).stored_name, "session");
}

// A new kind must pass this too.
TEST(Schema, EveryKindIsConsistent) {
  std::set<std::string_view> names;
  for (const StoreSchema* schema : kStoreSchemas) {
    SCOPED_TRACE(schema->name);
    EXPECT_TRUE(names.insert(schema->stored_name).second);
    EXPECT_EQ(schema->cleanup == ChangelogCleanup::kCompactAndDelete, schema->timed());
    if (!schema->timed()) {
      EXPECT_EQ(schema->window_of({"k"}, 0), std::nullopt);
      continue;
    }
    const WindowBounds window{10, 25};
    const EntryId id = schema->id_of("k", window);
    EXPECT_EQ(schema->window_of(id, 15), window);
    const auto selected = [&](EntryLimits limits) { return id.time <= limits.time && id.tail <= limits.tail; };
    EXPECT_TRUE(selected(schema->starting_by(10)));
    EXPECT_FALSE(selected(schema->starting_by(9)));
  }
}

TEST(Schema, AWindowThatWouldEndBeyondTheLatestTimeEndsThere) {
  EXPECT_EQ(kWindowSchema.window_of({"k", kLatest - 1}, 10), (WindowBounds{kLatest - 1, kLatest}));
}

}  // namespace
}  // namespace millrace::state
