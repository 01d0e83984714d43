#include "worker/serde/avro/schema.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <map>
#include <set>
#include <utility>

#include "common/base/murmur2.h"
#include "worker/serde/avro/logical_types.h"
#include "worker/serde/base/attribute.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Kind;
using expr::Value;

// What a footprint counts for one value, and for a map with its hash table.
constexpr std::size_t kPartBytes = 64;
constexpr std::size_t kMapBytes = 512;
constexpr std::size_t kMaxFootprint = std::size_t{4} << 20U;
constexpr std::size_t kMaxBranches = 10'000;
// Each type within a namespace holds a copy of it, and each record that is read a copy of its fields' names.
constexpr std::size_t kMaxNameBytes = 1000;

// In the order of Base.
constexpr std::array<std::string_view, 13> kBaseNames = {
    "null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "array", "map", "fixed"};

std::string shown(std::string_view text) { return expr::describe(Value::borrowed_string(text)); }

// Null when it is absent, or `object` is none.
Value required(const Value& object, std::string_view name, Kind kind, std::string_view what) {
  Value found = attribute(object, name);
  if (!found.is(kind)) throw InvalidSchema(fmt::format("{} needs \"{}\", as {}", expr::describe(object), name, what));
  return found;
}

std::string text_of(const Value& value) { return value.is(Kind::kString) ? std::string(value.text()) : ""; }

std::vector<std::string> texts_of(const Value& list) {
  std::vector<std::string> texts;
  if (!list.is(Kind::kList)) return texts;
  for (const Value& item : list.items()) texts.push_back(text_of(item.resolved()));
  return texts;
}

// Java takes letters beyond ASCII, and so do the schemas that it writes.
void check_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return c >= 0x80 || c == '_' || absl::ascii_isalnum(c); };
  if (name.empty() || absl::ascii_isdigit(static_cast<unsigned char>(name.front())) ||
      !std::all_of(name.begin(), name.end(), is_allowed)) {
    throw InvalidSchema(fmt::format("{} is no name: use letters, digits and _, and no digit first", shown(name)));
  }
}

// The kinds of value that a branch takes as its own.
enum Family : std::uint8_t { kNumbers, kTexts, kBytes, kMaps };

bool is_of(Family family, const Type& type) {
  const bool is_decimal = type.written_as == Logical::kDecimal;
  switch (family) {
    case kNumbers:
      return is_decimal || (type.base >= Base::kInt && type.base <= Base::kDouble);
    case kTexts:
      return type.base == Base::kString || type.base == Base::kEnum || type.written_as == Logical::kDate ||
             type.written_as == Logical::kLocalTimestamp;
    case kBytes:
      return type.base == Base::kBytes || type.base == Base::kFixed;
    default:
      return type.base == Base::kRecord || type.base == Base::kMap;
  }
}

std::vector<Branch> branches_of(const std::vector<const Type*>& parts) {
  std::vector<Branch> branches;
  std::set<std::uint16_t> notes;
  for (const Type* part : parts) {
    std::uint16_t note = note_for(*part);
    while (!notes.insert(note).second) note = static_cast<std::uint16_t>((note + 1U) | Value::kBranchBit);
    branches.push_back({.note = note});
  }
  for (const Family family : {kNumbers, kTexts, kBytes, kMaps}) {
    if (std::ranges::count_if(parts, [&](const Type* part) { return is_of(family, *part); }) < 2) continue;
    for (std::size_t index = 0; index < parts.size(); ++index) branches[index].has_like |= is_of(family, *parts[index]);
  }
  return branches;
}

class Parser {
 public:
  explicit Parser(std::deque<Type>& types) : types_(types) {}

  struct Parsed {
    const Type* type;
    std::size_t inline_bytes;  // What it counts for within its parent: little, if it is used by name.
  };

  // One of the texts, after those that it refers to.
  const Type& parse_text(const Value& json) {
    ++scope_;
    const Value root = json.resolved();
    return *(root.is(Kind::kList) ? parse_union(root, "", /*is_root=*/true) : parse(root, "")).type;
  }

  // A new record holds all its fields at once, also those that are records, so these must come to an end.
  void measure_records() {
    for (Type& type : types_) measure(type, 0);
  }

 private:
  struct Named {
    const Type* type = nullptr;
    int scope = 0;
  };

  Parsed parse(const Value& written, const std::string& space) {
    const Value json = written.resolved();
    if (json.is(Kind::kList)) return parse_union(json, space, /*is_root=*/false);
    const std::string name = text_of(json.is(Kind::kString) ? json : required(json, "type", Kind::kString, "a name"));
    const auto* base = std::find(kBaseNames.begin(), kBaseNames.end(), name);
    if (base == kBaseNames.end()) return {look_up(name, space).type, kPartBytes};

    Type& type = types_.emplace_back(Type{.base = static_cast<Base>(base - kBaseNames.begin()), .name = name});
    if (type.base == Base::kRecord) {
      const std::string own_space = define(json, type, space);
      read_logical_type(json, type);
      return {&type, parse_fields(json, type, own_space)};
    }
    if (type.base == Base::kEnum || type.base == Base::kFixed) define(json, type, space);
    if (type.base == Base::kEnum) read_symbols(json, type);
    if (type.base == Base::kFixed) read_size(json, type);
    if (type.base == Base::kArray || type.base == Base::kMap) {
      const std::string_view items = type.base == Base::kArray ? "items" : "values";
      type.parts = {parse(part(json, items), space).type};
    }
    read_logical_type(json, type);
    // A decimal's text, or a symbol, may be far longer than its bytes.
    std::size_t text_bytes = static_cast<std::size_t>(std::abs(type.scale));
    for (const std::string& symbol : type.symbols) text_bytes = std::max(text_bytes, symbol.size());
    type.footprint = (type.base == Base::kMap ? kMapBytes : kPartBytes) + type.size + text_bytes;
    return {&type, type.footprint};
  }

  static Value part(const Value& json, std::string_view name) {
    Value found = attribute(json, name);
    if (found.is_null()) throw InvalidSchema(fmt::format("{} needs \"{}\", as a type", expr::describe(json), name));
    return found;
  }

  static std::string full_name(const std::string& name, const std::string& space) {
    return space.empty() || name.find('.') != std::string::npos ? name : space + "." + name;
  }

  void read_symbols(const Value& json, Type& type) {
    type.symbols = texts_of(required(json, "symbols", Kind::kList, "a list"));
    type.default_symbol = text_of(attribute(json, "default"));
    if (type.symbols.empty()) throw InvalidSchema(shown(type.name) + " has no symbols");
  }

  void read_size(const Value& json, Type& type) {
    type.size = static_cast<std::size_t>(required(json, "size", Kind::kInt, "a number").as_int());
    if (type.size < 1 || type.size > kMaxFootprint) {
      throw InvalidSchema(fmt::format("the size of {} is not from 1 to {}", shown(type.name), kMaxFootprint));
    }
  }

  const Named& look_up(const std::string& name, const std::string& space) const {
    auto found = named_.find(full_name(name, space));
    if (found == named_.end()) found = named_.find(name);  // Java writes a type of no namespace so.
    if (found == named_.end()) throw InvalidSchema(fmt::format("no type {} is defined before its use", shown(name)));
    return found->second;
  }

  // Returns the type's namespace.
  std::string define(const Value& json, Type& type, const std::string& outer_space) {
    const Value space = attribute(json, "namespace");
    type.name = full_name(text_of(required(json, "name", Kind::kString, "text")),
                          space.is(Kind::kString) ? text_of(space) : outer_space);
    type.full_name = type.name;
    if (type.name.size() > kMaxNameBytes || type.name.starts_with('.')) {
      throw InvalidSchema(fmt::format("the name {} is too long, or starts with a dot", shown(type.name)));
    }
    Named& named = named_[type.name];
    if (named.scope == scope_) throw InvalidSchema(shown(type.name) + " is defined twice");
    named = {&type, scope_};
    const std::size_t dot = type.name.rfind('.');
    check_name(type.name.substr(dot == std::string::npos ? 0 : dot + 1));
    return dot == std::string::npos ? "" : type.name.substr(0, dot);
  }

  std::size_t parse_fields(const Value& json, Type& record, const std::string& space) {
    records_[&record].type = &record;
    std::size_t inline_bytes = kPartBytes;
    std::set<std::string> names;
    const Value fields = required(json, "fields", Kind::kList, "a list");
    for (const Value& item : fields.items()) {
      const Value written = item.resolved();
      Field field{.name = text_of(required(written, "name", Kind::kString, "text")),
                  .aliases = texts_of(attribute(written, "aliases"))};
      if (field.name.size() > kMaxNameBytes || !names.insert(field.name).second) {
        throw InvalidSchema(fmt::format("the field {} comes twice, or its name is too long", shown(field.name)));
      }
      check_name(field.name);
      const Parsed parsed = parse(part(written, "type"), space);
      field.type = parsed.type;
      if (const Value* given = written.find(Value::borrowed_string("default"))) field.default_json = to_json(*given);
      inline_bytes += parsed.inline_bytes;
      record.fields.push_back(std::move(field));
    }
    std::vector<expr::MapEntry> entries;
    entries.reserve(record.fields.size());
    for (const Field& field : record.fields) entries.push_back({.key = field.key.value()});
    record.field_names = Value::take_map(entries);
    return inline_bytes;
  }

  Parsed parse_union(const Value& json, const std::string& space, bool is_root) {
    if (json.items().size() > kMaxBranches)
      throw InvalidSchema(fmt::format("a union has over {} branches", kMaxBranches));
    Type& type = types_.emplace_back(Type{.base = Base::kUnion, .name = "union", .footprint = kPartBytes});
    for (const Value& branch : json.items()) {
      if (is_root) ++scope_;
      const Parsed parsed = parse(branch, space);
      if (parsed.type->base == Base::kUnion) throw InvalidSchema("a union holds another union");
      type.parts.push_back(parsed.type);
      type.footprint = std::max(type.footprint, kPartBytes + parsed.inline_bytes);
    }
    type.branches = branches_of(type.parts);
    return {&type, type.footprint};
  }

  // Returns how many records deep the type always is.
  int measure(const Type& type, int depth) {
    if (type.base != Base::kRecord) return 0;
    Measured& record = records_.at(&type);
    if (record.height == 0 && depth < expr::kMaxValueDepth) {
      int height = 1;
      std::size_t footprint = kPartBytes;
      for (const Field& field : type.fields) {
        height = std::max(height, 1 + measure(*field.type, depth + 1));
        footprint += field.type->footprint + field.name.size();
      }
      record.height = height;
      record.type->footprint = footprint;
    }
    if (record.height == 0 || record.height >= expr::kMaxValueDepth || type.footprint > kMaxFootprint) {
      throw InvalidSchema(fmt::format("every {} would hold itself, or be too deep or too large", shown(type.name)));
    }
    return record.height;
  }

  struct Measured {
    Type* type = nullptr;
    int height = 0;  // 0 until it is known.
  };

  std::deque<Type>& types_;
  int scope_ = 0;  // Within one, a name is defined once.
  std::map<std::string, Named> named_;
  std::map<const Type*, Measured> records_;
};

// Compact JSON, with the attributes in the order of their names.
void append_sorted(std::string& out, const Value& written) {
  const Value json = written.resolved();
  const char* separator = "";
  if (json.is(Kind::kList)) {
    out += '[';
    for (const Value& item : json.items()) {
      out += std::exchange(separator, ",");
      append_sorted(out, item);
    }
    out += ']';
  } else if (json.is(Kind::kMap)) {
    std::map<std::string_view, const Value*> sorted;
    for (const expr::MapEntry& entry : json.entries()) sorted[entry.key.text()] = &entry.value;
    out += '{';
    for (const auto& [name, value] : sorted) {
      out += std::exchange(separator, ",");
      expr::append_json_string(out, name);
      out += ':';
      append_sorted(out, *value);
    }
    out += '}';
  } else {
    expr::append_json(out, json);
  }
}

std::uint64_t next_serial() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

std::uint16_t note_for(const Type& type) {
  const auto hash = static_cast<std::uint32_t>(kafka::murmur2(type.full_name.empty() ? type.name : type.full_name));
  return static_cast<std::uint16_t>(hash | Value::kBranchBit);
}

Schema::Schema(std::string_view json, std::span<const std::string> references) : serial_(next_serial()) {
  std::vector<std::string_view> texts(references.begin(), references.end());
  texts.push_back(json);
  Parser parser(types_);
  try {
    for (const std::string_view text : texts) {
      if (canonical_.size() + text.size() > kMaxSchemaBytes) {
        throw InvalidSchema(fmt::format("it is larger than {} bytes", kMaxSchemaBytes));
      }
      const Value parsed = Value::borrowed_json(text);
      root_ = &parser.parse_text(parsed);
      append_sorted(canonical_, parsed);
    }
  } catch (const expr::ValueError& error) {
    throw InvalidSchema(error.what());
  }
  parser.measure_records();
}

}  // namespace millrace::serde::avro
