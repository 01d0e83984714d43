#include "worker/serde/avro/schema.h"

#include <avro.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "worker/serde/base/attribute.h"
#include "worker/value/json.h"

namespace millrace::serde::avro {
namespace {

using expr::Kind;
using expr::Value;

// Upper bounds of what the library allocates for one value, and for a map's hash table.
constexpr std::size_t kPartBytes = 64;
constexpr std::size_t kMapBytes = 512;
constexpr std::size_t kMaxFootprint = std::size_t{4} << 20U;
constexpr int kMaxPrecision = 1000;
// Each type within a namespace holds a copy of it, and each record that is read a copy of its fields' names.
constexpr std::size_t kMaxNameBytes = 1000;

// In the order of Base.
constexpr std::array<std::string_view, 13> kBaseNames = {
    "null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "array", "map", "fixed"};

struct TimeType {
  std::string_view name;
  Base base;
  Logical logical;
  std::int64_t unit_nanos;
};

constexpr std::array<TimeType, 9> kTimeTypes = {{
    {"date", Base::kInt, Logical::kDate, 0},
    {"time-millis", Base::kInt, Logical::kTimeOfDay, 1'000'000},
    {"time-micros", Base::kLong, Logical::kTimeOfDay, 1000},
    {"timestamp-millis", Base::kLong, Logical::kTimestamp, 1'000'000},
    {"timestamp-micros", Base::kLong, Logical::kTimestamp, 1000},
    {"timestamp-nanos", Base::kLong, Logical::kTimestamp, 1},
    {"local-timestamp-millis", Base::kLong, Logical::kLocalTimestamp, 1'000'000},
    {"local-timestamp-micros", Base::kLong, Logical::kLocalTimestamp, 1000},
    {"local-timestamp-nanos", Base::kLong, Logical::kLocalTimestamp, 1},
}};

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

// As the specification asks, a logical type that is unknown or malformed is passed over.
void read_logical_type(const Value& json, Type& type) {
  const std::string name = text_of(attribute(json, "logicalType"));
  for (const TimeType& time : kTimeTypes) {
    if (time.name != name || time.base != type.base) continue;
    type.name = name;
    type.logical = time.logical;
    type.unit_nanos = time.unit_nanos;
  }
  if (name != "decimal" || (type.base != Base::kBytes && type.base != Base::kFixed)) return;
  const Value precision = attribute(json, "precision");
  const Value scale = attribute(json, "scale");
  if (!precision.is(Kind::kInt) || precision.as_int() < 1 || precision.as_int() > kMaxPrecision) return;
  if (!scale.is_null() && (!scale.is(Kind::kInt) || scale.as_int() < 0 || scale.as_int() > precision.as_int())) return;
  type.logical = Logical::kDecimal;
  type.precision = static_cast<int>(precision.as_int());
  type.scale = scale.is_null() ? 0 : static_cast<int>(scale.as_int());
  type.name = fmt::format("decimal({},{})", type.precision, type.scale);
}

class Parser {
 public:
  explicit Parser(std::deque<Type>& types) : types_(types) {}

  struct Parsed {
    const Type* type;
    std::size_t inline_bytes;  // What it takes within its parent. The library keeps a type used by name elsewhere.
  };

  Parsed parse(const Value& written, const std::string& space) {
    const Value json = written.resolved();
    if (json.is(Kind::kList)) return parse_union(json, space);
    const std::string name = text_of(json.is(Kind::kString) ? json : required(json, "type", Kind::kString, "a name"));
    const auto* base = std::find(kBaseNames.begin(), kBaseNames.end(), name);
    if (base == kBaseNames.end()) return {&look_up(name, space), kPartBytes};

    Type& type = types_.emplace_back(Type{.base = static_cast<Base>(base - kBaseNames.begin()), .name = name});
    if (type.base == Base::kRecord) return {&type, parse_fields(json, type, define(json, type, space))};
    if (type.base == Base::kEnum || type.base == Base::kFixed) define(json, type, space);
    if (type.base == Base::kEnum) read_symbols(json, type);
    if (type.base == Base::kFixed) read_size(json, type);
    if (type.base == Base::kArray) type.parts = {parse(part(json, "items"), space).type};
    if (type.base == Base::kMap) type.parts = {parse(part(json, "values"), space).type};
    read_logical_type(json, type);
    // A decimal's text, or a symbol, may be far longer than its bytes.
    std::size_t text_bytes = static_cast<std::size_t>(type.scale);
    for (const std::string& symbol : type.symbols) text_bytes = std::max(text_bytes, symbol.size());
    type.footprint = (type.base == Base::kMap ? kMapBytes : kPartBytes) + type.size + text_bytes;
    return {&type, type.footprint};
  }

  // A new record holds all its fields at once, also those that are records, so these must come to an end.
  void measure_records() {
    for (Type& type : types_) measure(type, 0);
  }

 private:
  static Value part(const Value& json, std::string_view name) {
    Value found = attribute(json, name);
    if (found.is_null()) throw InvalidSchema(fmt::format("{} needs \"{}\", as a type", expr::describe(json), name));
    return found;
  }

  static std::string full_name(const std::string& name, const std::string& space) {
    return space.empty() || name.find('.') != std::string::npos ? name : space + "." + name;
  }

  static void read_symbols(const Value& json, Type& type) {
    type.symbols = texts_of(required(json, "symbols", Kind::kList, "a list"));
    type.default_symbol = text_of(attribute(json, "default"));
  }

  static void read_size(const Value& json, Type& type) {
    type.size = static_cast<std::size_t>(required(json, "size", Kind::kInt, "a number").as_int());
    if (type.size < 1 || type.size > kMaxFootprint) {
      throw InvalidSchema(fmt::format("the size of {} is not from 1 to {}", shown(type.name), kMaxFootprint));
    }
  }

  const Type& look_up(const std::string& name, const std::string& space) const {
    const auto found = named_.find(full_name(name, space));
    if (found == named_.end()) throw InvalidSchema(fmt::format("no type {} is defined before its use", shown(name)));
    return *found->second;
  }

  // Returns the type's namespace.
  std::string define(const Value& json, Type& type, const std::string& outer_space) {
    const Value space = attribute(json, "namespace");
    type.name = full_name(text_of(required(json, "name", Kind::kString, "text")),
                          space.is(Kind::kString) ? text_of(space) : outer_space);
    // After a leading dot the library would take names for other types than `look_up` does.
    if (type.name.size() > kMaxNameBytes || type.name.starts_with('.')) {
      throw InvalidSchema(fmt::format("the name {} is too long, or starts with a dot", shown(type.name)));
    }
    if (!named_.emplace(type.name, &type).second) throw InvalidSchema(shown(type.name) + " is defined twice");
    const std::size_t dot = type.name.rfind('.');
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
      const Parsed parsed = parse(part(written, "type"), space);
      field.type = parsed.type;
      if (const Value* given = written.find(Value::borrowed_string("default"))) field.default_json = to_json(*given);
      inline_bytes += parsed.inline_bytes;
      record.fields.push_back(std::move(field));
    }
    return inline_bytes;
  }

  Parsed parse_union(const Value& json, const std::string& space) {
    Type& type = types_.emplace_back(Type{.base = Base::kUnion, .name = "union", .footprint = kPartBytes});
    for (const Value& branch : json.items()) {
      const Parsed parsed = parse(branch, space);
      if (parsed.type->base == Base::kUnion) throw InvalidSchema("a union holds another union");
      type.parts.push_back(parsed.type);
      type.footprint = std::max(type.footprint, kPartBytes + parsed.inline_bytes);
    }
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
  std::map<std::string, const Type*> named_;
  std::map<const Type*, Measured> records_;
};

bool is_any(std::string_view /*attribute*/) { return true; }

// Only these attributes reach Apache's library, whose parser refuses some others, such as a default with a zero byte.
bool affects_encoding(std::string_view attribute) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"type", "name", "namespace", "fields", "symbols", "items", "values", "size"});
  return std::find(kNames.begin(), kNames.end(), attribute) != kNames.end();
}

// Compact JSON, with the attributes that are kept in the order of their names.
void append_sorted(std::string& out, const Value& written, bool (*keep)(std::string_view)) {
  const Value json = written.resolved();
  const char* separator = "";
  if (json.is(Kind::kList)) {
    out += '[';
    for (const Value& item : json.items()) {
      out += std::exchange(separator, ",");
      append_sorted(out, item, keep);
    }
    out += ']';
  } else if (json.is(Kind::kMap)) {
    std::map<std::string_view, const Value*> sorted;
    for (const expr::MapEntry& entry : json.entries()) {
      if (keep(entry.key.text())) sorted[entry.key.text()] = &entry.value;
    }
    out += '{';
    for (const auto& [name, value] : sorted) {
      out += std::exchange(separator, ",");
      expr::append_json_string(out, name);
      out += ':';
      append_sorted(out, *value, keep);
    }
    out += '}';
  } else {
    expr::append_json(out, json);
  }
}

std::shared_ptr<avro_value_iface> library_class(const std::string& json) {
  static std::mutex mutex;  // The library has one error message for all threads.
  const std::scoped_lock lock(mutex);
  avro_schema_t schema = nullptr;
  if (avro_schema_from_json_length(json.data(), json.size(), &schema) != 0) throw InvalidSchema(avro_strerror());
  avro_value_iface_t* made = avro_generic_class_from_schema(schema);
  avro_schema_decref(schema);  // The class has a reference of its own.
  if (made == nullptr) throw InvalidSchema(avro_strerror());
  return {made, [](avro_value_iface_t* unused) { avro_value_iface_decref(unused); }};
}

}  // namespace

Schema::Schema(std::string_view json, std::span<const std::string> references)
    : branch_(static_cast<int>(references.size())) {
  std::vector<std::string_view> texts(references.begin(), references.end());
  texts.push_back(json);
  std::string all;
  Parser parser(types_);
  try {
    for (const std::string_view text : texts) {
      if (canonical_.size() + text.size() > kMaxSchemaBytes) {
        throw InvalidSchema(fmt::format("it is larger than {} bytes", kMaxSchemaBytes));
      }
      const Value parsed = Value::borrowed_json(text);
      root_ = parser.parse(parsed, "").type;
      append_sorted(canonical_, parsed, is_any);
      all += all.empty() ? '[' : ',';
      append_sorted(all, parsed, affects_encoding);
    }
  } catch (const expr::ValueError& error) {
    throw InvalidSchema(error.what());
  }
  parser.measure_records();
  union_class_ = library_class(all + ']');
}

}  // namespace millrace::serde::avro
