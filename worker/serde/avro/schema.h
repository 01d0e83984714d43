#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/serde/base/format.h"
#include "worker/serde/registry/schema_type.h"

struct avro_value_iface;

namespace millrace::serde::avro {

enum class Base : std::uint8_t {
  kNull,
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kBytes,
  kString,
  kRecord,
  kEnum,
  kArray,
  kMap,
  kFixed,
  kUnion,
};

enum class Logical : std::uint8_t { kNone, kDecimal, kDate, kTimeOfDay, kTimestamp, kLocalTimestamp };

struct Type;

struct Field {
  std::string name;
  std::vector<std::string> aliases;
  const Type* type = nullptr;
  std::optional<std::string> default_json;
};

struct Type {
  Base base = Base::kNull;
  std::string name;  // The full name of a named type; otherwise as in long, timestamp-millis or decimal(9,2).
  Logical logical = Logical::kNone;
  std::int64_t unit_nanos = 0;  // Of a time.
  int precision = 0;            // Of a decimal.
  int scale = 0;
  std::size_t size = 0;  // Of a fixed.
  std::vector<Field> fields;
  std::vector<std::string> symbols;
  std::string default_symbol;      // Empty if there is none.
  std::vector<const Type*> parts;  // A union's branches, or the one type of an array's or a map's items.
  // At least the memory that Apache's library takes for a new value, before it has items or has chosen a branch.
  std::size_t footprint = 0;
};

// A schema as Apache's library knows it, and beside that what the library drops: logical types, defaults and aliases.
// Threads may share it.
class Schema final : public ParsedSchema {
 public:
  // `references` define names that `json` uses, each after those that it uses itself. Throws InvalidSchema.
  explicit Schema(std::string_view json, std::span<const std::string> references = {});
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  [[nodiscard]] const Type& root() const { return *root_; }
  // The same for texts that differ only in spacing and in the order of attributes.
  [[nodiscard]] const std::string& canonical() const { return canonical_; }
  [[nodiscard]] std::size_t text_bytes() const override { return canonical_.size(); }

 private:
  friend class Datum;

  std::deque<Type> types_;
  const Type* root_ = nullptr;
  std::string canonical_;
  // The library knows no references, so it is given a union of them all, with the schema itself as this branch.
  std::shared_ptr<avro_value_iface> union_class_;
  int branch_ = 0;
};

}  // namespace millrace::serde::avro
