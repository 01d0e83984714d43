#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/serde/base/format.h"
#include "worker/serde/connect/logical_types.h"
#include "worker/serde/registry/schema_type.h"
#include "worker/value/field_name.h"
#include "worker/value/value.h"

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
  expr::FieldName key{name};
};

// A value does not always show which branch of a union it came from, so it carries a note: expr::Value::branch.
struct Branch {
  std::uint16_t note = 0;  // Differs from those of the union's other branches.
  bool has_like = false;   // Whether another branch takes the same kind of value, so that the note is needed.
};

// From the type's name, so that it holds across schemas. Stored with values: never change it.
std::uint16_t note_for(const Type& type);

struct Type {
  Base base = Base::kNull;
  std::string name;       // The full name of a named type; otherwise as in long, timestamp-millis or decimal(9,2).
  std::string full_name;  // Of a record, an enum or a fixed. Empty for any other.
  Logical logical = Logical::kNone;
  // What `connect.name` says, where there is no logical type. Only a source with an envelope reads it so.
  std::optional<connect::LogicalType> connect_type;
  Logical written_as = Logical::kNone;  // `logical`, or else the like of `connect_type`.
  std::int64_t unit_nanos = 0;          // Of a time.
  int precision = 0;                    // Of a decimal.
  int scale = 0;
  std::size_t size = 0;  // Of a fixed.
  std::vector<Field> fields;
  expr::Value field_names;  // A map with those keys. Threads share it, so neither it nor a key may be copied.
  std::vector<std::string> symbols;
  std::string default_symbol;      // Empty if there is none.
  std::vector<const Type*> parts;  // A union's branches, or the one type of an array's or a map's items.
  std::vector<Branch> branches;    // Of a union, one for each of `parts`.
  // What the limit on a value's memory counts for one, before it has items or has chosen a branch.
  std::size_t footprint = 0;
};

// Threads may share it.
class Schema final : public ParsedSchema {
 public:
  // `references` define names that `json` uses, each after those that it uses itself. Each text, and each branch of one
  // that is a union, may define a name again. Throws InvalidSchema.
  explicit Schema(std::string_view json, std::span<const std::string> references = {});
  Schema(const Schema&) = delete;
  Schema& operator=(const Schema&) = delete;

  [[nodiscard]] const Type& root() const { return *root_; }
  // The same for texts that differ only in spacing and in the order of attributes.
  [[nodiscard]] const std::string& canonical() const { return canonical_; }
  // No other schema of this process has it, and it is never 0.
  [[nodiscard]] std::uint64_t serial() const { return serial_; }
  [[nodiscard]] std::size_t text_bytes() const override { return canonical_.size(); }

 private:
  std::deque<Type> types_;
  const Type* root_ = nullptr;
  std::string canonical_;
  std::uint64_t serial_;
};

}  // namespace millrace::serde::avro
