#include "worker/serde/avro/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/base/murmur2.h"
#include "worker/serde/avro/codec.h"
#include "worker/serde/registry/wire_header.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Kind;
using expr::Value;

std::shared_ptr<const ParsedSchema> parse(const SchemaText& schema) {
  std::vector<std::string> references;
  references.reserve(schema.references.size());
  for (const SchemaReference& reference : schema.references) references.push_back(reference.text);
  return std::make_shared<const Schema>(schema.text, references);
}

constexpr SchemaType kSchemaType{.name = "AVRO", .title = "Avro", .is_default = true, .parse = parse};

// Stored, in the topology description: never change it.
std::string name_for(const Schema* schema) {
  if (schema == nullptr) return std::string(kTraits.name);
  return fmt::format("{}:{:08x}", kTraits.name, static_cast<std::uint32_t>(kafka::murmur2(schema->canonical())));
}

// As in JSON, a null that was written out is not a tombstone.
Value not_tombstone(Value value) { return value.is_null() ? Value::borrowed_json("null") : std::move(value); }

// A topic with several kinds of record has a subject for each. A union lists them.
bool has_subject_per_branch(const Schema* schema, const FormatOptions& options) {
  return options.naming != SubjectNaming::kFixed && schema != nullptr && schema->root().base == Base::kUnion &&
         !schema->root().parts.empty();
}

std::vector<Subject> subjects_for(const std::string& json, const std::shared_ptr<const Schema>& schema,
                                  const FormatOptions& options) {
  const auto subject_for = [&](const std::string& text, const std::shared_ptr<const Schema>& parsed) {
    return Subject{&kSchemaType, subject_name(options, parsed ? parsed->root().full_name : ""), text, parsed,
                   options.may_register};
  };
  if (!has_subject_per_branch(schema.get(), options)) return {subject_for(json, schema)};
  std::vector<Subject> subjects;
  const Value branches = Value::borrowed_json(json).resolved();
  for (const Value& branch : branches.items()) {
    const std::string text = expr::to_json(branch);
    try {
      subjects.push_back(subject_for(text, std::make_shared<const Schema>(text)));
    } catch (const NoRecordName&) {
      throw;
    } catch (const InvalidSchema& error) {
      throw InvalidSchema(
          fmt::format("each branch has its own subject, and so must stand alone, but {}", error.what()));
    }
  }
  return subjects;
}

class AvroFormat : public Format {
 public:
  AvroFormat(std::shared_ptr<const Schema> schema, const FormatOptions& options)
      : schema_(std::move(schema)),
        name_(name_for(schema_.get())),
        reading_(options.connect_types ? Reading::kWithConnectTypes : Reading::kPlain) {}

  [[nodiscard]] std::string_view name() const final { return name_; }
  [[nodiscard]] const FormatTraits& traits() const final { return kTraits; }
  [[nodiscard]] KeyEquality key_equality() const final {
    return schema_ ? KeyEquality::kOnceEncoded : KeyEquality::kNeedsSchema;
  }

 protected:
  // The manifest's. Null if it has none.
  [[nodiscard]] const Schema* schema() const { return schema_.get(); }
  [[nodiscard]] Reading reading() const { return reading_; }

 private:
  std::shared_ptr<const Schema> schema_;
  std::string name_;
  Reading reading_;
};

class WireFormat final : public AvroFormat {
 public:
  WireFormat(std::shared_ptr<const Schema> schema, const FormatOptions& options, const std::vector<Subject>& subjects)
      : AvroFormat(std::move(schema), options), by_branch_(has_subject_per_branch(this->schema(), options)) {
    for (const Subject& subject : subjects) headers_.emplace_back(kTraits.name, options, subject);
  }

  [[nodiscard]] Value decode(std::string_view bytes) const override { return decode_record(bytes, {}); }

  [[nodiscard]] Value decode_record(std::string_view bytes, std::span<const HeaderView> headers) const override {
    return headers_.front().read(bytes, headers, [&](const Framed& framed) {
      const auto& written = static_cast<const Schema&>(framed.schema);
      if (!needs_resolving(written)) return not_tombstone(read_in_place(written, framed.body, reading()));
      const Value value = read_in_place(written, framed.body, Reading::kToResolve);
      return not_tombstone(conform(*schema(), value, Origin::kAnotherSchema, reading()));
    });
  }

  void encode(const Value& value, std::string& out) const override {
    if (!by_branch_) return write_under(headers_.front(), value, out);
    const Choice choice = choose_branch(*schema(), value);
    write_under(headers_[choice.branch], choice.value, out);
  }

 private:
  static void write_under(const WireHeader& header, const Value& value, std::string& out) {
    write(static_cast<const Schema&>(header.write(out)), value, Origin::kFlow, out);
  }

  [[nodiscard]] bool needs_resolving(const Schema& written) const {
    if (schema() == nullptr || same_schema_.load(std::memory_order_relaxed) == written.serial()) return false;
    if (schema()->canonical() != written.canonical()) return true;
    same_schema_.store(written.serial(), std::memory_order_relaxed);
    return false;
  }

  mutable std::atomic<std::uint64_t> same_schema_ = 0;  // The serial of one that is known to equal the manifest's.
  bool by_branch_;
  std::deque<WireHeader> headers_;  // One, or one for each branch. Any of them can read.
};

// The branch of a union that a map or a list was read from. Null if it stands for something else.
const Type* branch_of(const Type& type, const Value& value) {
  for (std::size_t index = 0; index < type.parts.size(); ++index) {
    const Type& part = *type.parts[index];
    const bool takes_kind =
        value.is(Kind::kList) ? part.base == Base::kArray : part.base == Base::kRecord || part.base == Base::kMap;
    if (takes_kind && (value.branch() == 0 || value.branch() == type.branches[index].note)) return &part;
  }
  return nullptr;
}

bool has_just_these_fields(const Type& record, const Value& map) {
  const auto has = [&map](const std::string& name) { return map.find(Value::borrowed_string(name)) != nullptr; };
  const auto is_there = [&has](const Field& field) {
    return has(field.name) || std::ranges::any_of(field.aliases, has);
  };
  return record.base == Base::kRecord && record.fields.size() == map.entries().size() &&
         std::ranges::all_of(record.fields, is_there);
}

// JSON has no notes, so a record that only its branch tells from another is named, as in {"shop.Paid": {...}}. `value`
// must have been read as `type`.
Value with_named_records(const Type& type, const Value& value) {
  if (!value.is(Kind::kMap) && !value.is(Kind::kList)) return value;
  if (type.base == Base::kUnion) {
    const Type* branch = branch_of(type, value);
    if (branch == nullptr) return value;
    Value inner = with_named_records(*branch, value);
    const auto is_twin = [&](const Type* other) { return other != branch && has_just_these_fields(*other, value); };
    if (branch->base != Base::kRecord || std::ranges::none_of(type.parts, is_twin)) return inner;
    return Value::map({{Value::string(branch->full_name), std::move(inner)}});
  }
  std::vector<Value> parts;
  if (type.base == Base::kArray) {
    for (const Value& item : value.items()) parts.push_back(with_named_records(*type.parts.front(), item));
    return Value::take_list(parts);
  }
  if (type.base != Base::kMap && !has_just_these_fields(type, value)) return value;
  for (const expr::MapEntry& entry : value.entries()) {
    const Type& part = type.base == Base::kMap ? *type.parts.front() : *type.fields[parts.size()].type;
    parts.push_back(with_named_records(part, entry.value));
  }
  return Value::take_map_like(value, parts);
}

class OfflineFormat final : public AvroFormat {
 public:
  using AvroFormat::AvroFormat;

  [[nodiscard]] Value decode(std::string_view bytes) const override {
    return not_tombstone(fitted(Value::borrowed_json(bytes)));
  }
  [[nodiscard]] Value shown(std::string_view bytes) const override { return Value::borrowed_json(bytes); }
  void encode(const Value& value, std::string& out) const override {
    expr::append_json(out, schema() != nullptr ? with_named_records(schema()->root(), fitted(value)) : value);
  }

 private:
  [[nodiscard]] Value fitted(const Value& value) const {
    return schema() != nullptr ? conform(*schema(), value, Origin::kFlow, reading()) : value;
  }
};

// YAML takes the quotes off a schema such as "string".
std::string as_json(const std::string& text) {
  const bool is_word = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string::npos;
  return is_word ? '"' + text + '"' : text;
}

FormatPtr make(const FormatOptions& options) {
  const std::string json = options.schema ? as_json(*options.schema) : "";
  const std::shared_ptr<const Schema> schema = options.schema ? std::make_shared<const Schema>(json) : nullptr;
  const std::vector<Subject> subjects = subjects_for(json, schema, options);
  if (!options.registry) return std::make_shared<const OfflineFormat>(schema, options);
  return std::make_shared<const WireFormat>(schema, options, subjects);
}

}  // namespace

constinit const FormatTraits kTraits{
    .name = "avro",
    .title = kSchemaType.title,
    .shown_as_base64 = false,
    .needs_registry = true,
    .storable = false,
    .takes_schema = true,
    .schema_remedy = "write it as in an .avsc file",
    .make = make,
};

}  // namespace millrace::serde::avro
