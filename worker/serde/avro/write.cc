#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "worker/serde/avro/budget.h"
#include "worker/serde/avro/codec.h"
#include "worker/serde/base/conversions.h"
#include "worker/serde/base/varint.h"
#include "worker/value/appender.h"
#include "worker/value/decimal.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"

namespace millrace::serde::avro {
namespace {

using expr::Kind;
using expr::Value;

// Where in the value the writer is.
struct Place {
  Origin origin = Origin::kFlow;
  const Place* parent = nullptr;
  std::string_view field;  // Empty for an item.
  int depth = 0;

  [[nodiscard]] Place within(std::string_view name = {}) const { return {origin, this, name, depth + 1}; }

  [[nodiscard]] std::string path() const {
    if (parent == nullptr) return "";
    const std::string above = parent->path();
    if (field.empty()) return above + "[]";
    return above + (above.empty() ? "" : ".") + std::string(field);
  }

  [[noreturn]] void fail(std::string_view fault) const {
    throw expr::ValueError(parent == nullptr ? std::string(fault) : fmt::format("the field {}: {}", path(), fault));
  }
};

std::string name_of(const Type& type) {
  if (type.base != Base::kUnion) return type.name;
  std::string names;
  for (const Type* branch : type.parts) names += (names.empty() ? "" : " or ") + branch->name;
  return names;
}

[[noreturn]] void refuse(const Type& type, const Value& value, const Place& at) {
  at.fail(fmt::format("{} ({}) does not fit the Avro type {}; convert it, or change the schema", expr::describe(value),
                      value.resolved().type_name(), name_of(type)));
}

// An empty optional is null.
Value present(const Value& given) {
  Value value = stand_in(given);
  return value.is(Kind::kOptional) ? Value() : value;
}

// Debezium's VariableScaleDecimal, which an envelope reads as a number.
bool takes_as_struct(const Type& type, const Value& plain) {
  return type.base == Base::kRecord && type.written_as == Logical::kDecimal && plain.is_number();
}

Value scale_and_value(const Value& number) {
  const Value decimal = expr::to_decimal(number);
  const int scale = expr::decimal_scale(decimal);
  return Value::map({{Value::string("scale"), Value::integer(scale)},
                     {Value::string("value"), Value::bytes(expr::unscaled_bytes(decimal, scale))}});
}

// In a map, under its name or an earlier one.
const Value* find(const Value& map, const Field& field) {
  const Value* found = field.key.find_in(map);
  for (auto alias = field.aliases.begin(); found == nullptr && alias != field.aliases.end(); ++alias) {
    found = map.find(Value::borrowed_string(*alias));
  }
  return found;
}

// Protobuf keeps a message's unknown fields under a key that is a type.
bool is_shown(const expr::MapEntry& entry) { return !entry.key.is(Kind::kType); }

bool is_nullable(const Type& type) {
  const auto is_null = [](const Type* branch) { return branch->base == Base::kNull; };
  return is_null(&type) || (type.base == Base::kUnion && std::any_of(type.parts.begin(), type.parts.end(), is_null));
}

// How well a value suits a branch of a union. It looks one level deep, or nested unions would take exponential time.
enum class Fit : std::uint8_t { kNone, kLoose, kClose, kExact };

Fit fit_of_record(const Type& record, const Value& map) {
  std::size_t found = 0;
  for (const Field& field : record.fields) {
    if (find(map, field) != nullptr) {
      ++found;
    } else if (!field.default_json && !is_nullable(*field.type)) {
      return Fit::kNone;
    }
  }
  if (std::cmp_less(found, std::ranges::count_if(map.entries(), is_shown))) return Fit::kLoose;
  return found == record.fields.size() ? Fit::kExact : Fit::kClose;
}

Fit fit_of_scalar(const Type& type, const Value& value) {
  const auto exact_for = [&](Kind kind, Fit otherwise) { return value.is(kind) ? Fit::kExact : otherwise; };
  if (type.logical == Logical::kTimestamp) return exact_for(Kind::kTimestamp, Fit::kClose);
  if (type.logical == Logical::kDecimal) return exact_for(Kind::kDecimal, Fit::kClose);
  if (type.logical != Logical::kNone || (type.written_as != Logical::kNone && !value.is_number())) return Fit::kClose;
  if (type.base == Base::kEnum) {
    // An enum with a default takes any text, but must not take it from one that has the symbol.
    const bool has_symbol = std::find(type.symbols.begin(), type.symbols.end(), value.text()) != type.symbols.end();
    return has_symbol ? Fit::kClose : Fit::kLoose;
  }
  const Fit as_number = value.is_number() ? Fit::kClose : Fit::kLoose;
  switch (type.base) {
    case Base::kInt:
    case Base::kLong:
      return exact_for(Kind::kInt, as_number);
    case Base::kFloat:
      return as_number;
    case Base::kDouble:
      return exact_for(Kind::kDouble, as_number);
    case Base::kString:
      return exact_for(Kind::kString, Fit::kLoose);
    case Base::kBytes:
    case Base::kFixed:
      return exact_for(Kind::kBytes, Fit::kLoose);
    default:
      return Fit::kExact;
  }
}

Fit fit_of(const Type& type, const Value& value, const Value& plain, Origin origin) {
  if (type.base == Base::kArray) return plain.is(Kind::kList) ? Fit::kExact : Fit::kNone;
  if (type.base == Base::kMap) return plain.is(Kind::kMap) ? Fit::kClose : Fit::kNone;
  if (takes_as_struct(type, plain)) return Fit::kClose;
  if (type.base == Base::kRecord) return plain.is(Kind::kMap) ? fit_of_record(type, plain) : Fit::kNone;
  return to_scalar(type, value, origin) ? fit_of_scalar(type, plain) : Fit::kNone;
}

// The branch that a value was read from, unless it has since become another kind of value, or another record.
std::optional<std::size_t> noted_branch(const Type& type, std::uint16_t note, const Value& value, Origin origin) {
  const auto found = std::ranges::find(type.branches, note, &Branch::note);
  if (found == type.branches.end()) return std::nullopt;
  const auto branch = static_cast<std::size_t>(found - type.branches.begin());
  const Value plain = value.resolved();
  const Fit fit = fit_of(*type.parts[branch], value, plain, origin);
  const auto fits_better = [&](const Type* other) {
    return other->base == Base::kRecord && fit_of(*other, value, plain, origin) > fit;
  };
  const bool stays = type.parts[branch]->base == Base::kRecord
                         ? fit == Fit::kExact || (fit != Fit::kNone && std::ranges::none_of(type.parts, fits_better))
                         : fit >= Fit::kClose;
  return stays ? std::optional(branch) : std::nullopt;
}

// As in Avro's JSON encoding, {"shop.Paid": {...}} names its branch.
std::optional<Choice> named_branch(const Type& type, const Value& plain, Fit best_fit) {
  if (best_fit == Fit::kExact || !plain.is(Kind::kMap) || plain.entries().size() != 1) return std::nullopt;
  for (std::size_t branch = 0; branch < type.parts.size(); ++branch) {
    const Type& part = *type.parts[branch];
    const Value* named = plain.find(Value::borrowed_string(part.full_name.empty() ? part.name : part.full_name));
    if (named != nullptr && (part.base == Base::kRecord || best_fit == Fit::kNone)) return Choice{branch, *named};
  }
  return std::nullopt;
}

Choice choose_branch(const Type& type, const Value& given, const Place& at) {
  const Value value = present(given);
  if (const std::uint16_t note = given.branch() != 0 ? given.branch() : value.branch(); note != 0) {
    if (const std::optional<std::size_t> branch = noted_branch(type, note, value, at.origin)) return {*branch, value};
  }
  const Value plain = value.resolved();
  const std::vector<const Type*>& branches = type.parts;
  std::size_t best = 0;
  Fit best_fit = Fit::kNone;
  const Type* rival = nullptr;
  for (std::size_t branch = 0; branch < branches.size(); ++branch) {
    const Fit fit = fit_of(*branches[branch], value, plain, at.origin);
    if (fit > best_fit) {
      best = branch;
      best_fit = fit;
      rival = nullptr;
    } else if (fit == best_fit && branches[branch]->base == Base::kRecord && branches[best]->base == Base::kRecord) {
      rival = branches[branch];
    }
  }
  if (std::optional<Choice> named = named_branch(type, plain, best_fit)) return std::move(*named);
  if (best_fit == Fit::kNone) {
    // Assume the union's only record, so that the error can name the field that is wrong.
    const auto is_record = [](const Type* branch) { return branch->base == Base::kRecord; };
    if (!plain.is(Kind::kMap) || std::count_if(branches.begin(), branches.end(), is_record) != 1)
      refuse(type, value, at);
    return {static_cast<std::size_t>(std::find_if(branches.begin(), branches.end(), is_record) - branches.begin()),
            value};
  }
  // A default is of the first branch that it fits.
  if (rival != nullptr && at.origin != Origin::kDefault) {
    at.fail(fmt::format("{0} fits the Avro records {1} and {2} equally well; name one, as in {{'{1}': value}}",
                        expr::describe(value), branches[best]->name, rival->name));
  }
  return {best, value};
}

// Of a union of null and one other type.
bool is_optional(const Type& type) {
  return type.parts.size() == 2 && (type.parts[0]->base == Base::kNull) != (type.parts[1]->base == Base::kNull);
}

class Writer {
 public:
  explicit Writer(std::string& out) : out_(out) {}

  void whole(const Type& type, const Value& value, const Place& top) {
    if (type.base == Base::kRecord && value.is(Kind::kMap)) {
      put_fields(type, value, top);
    } else {
      put(type, value, top);
    }
    out_.flushed();
  }

 private:
  void put(const Type& type, const Value& given, const Place& at) {
    if (at.depth >= expr::kMaxValueDepth) {
      throw expr::ValueError(fmt::format("the Avro value would nest over {} deep", expr::kMaxValueDepth));
    }
    if (put_as_it_is(type, given)) return;
    if (type.base == Base::kUnion) return put_branch(type, choose_branch(type, given, at), at);
    const Value value = present(given);
    if (type.base == Base::kRecord) {
      const bool is_number = takes_as_struct(type, value.resolved());
      put_fields(type, is_number ? scale_and_value(value) : expect(Kind::kMap, type, value, at), at);
    } else if (type.base == Base::kMap) {
      put_entries(*type.parts.front(), expect(Kind::kMap, type, value, at), at);
    } else if (type.base == Base::kArray) {
      put_items(type, value, at);
    } else if (const std::optional<Value> scalar = to_scalar(type, value, at.origin)) {
      put_scalar(type, *scalar);
    } else {
      refuse(type, value, at);
    }
  }

  void put_number(std::int64_t number) { out_.keep_to(put_varint(out_.room(), zigzag(number))); }
  void put_count(std::size_t count) { out_.keep_to(put_small_varint(out_.room(), 2 * count)); }
  void put_text(std::string_view text) {
    put_count(text.size());
    out_.put(text);
  }
  void put_bits(std::uint64_t bits, std::size_t bytes) {
    char* const at = out_.room();
    expr::store_word(at, bits);
    out_.keep_to(at + bytes);
  }

  // `scalar` is as `to_scalar` gives it.
  void put_scalar(const Type& type, const Value& scalar) {
    switch (type.base) {
      case Base::kNull:
        return;
      case Base::kBoolean:
        return out_.put(scalar.as_bool() ? '\1' : '\0');
      case Base::kInt:
      case Base::kLong:
      case Base::kEnum:
        return put_number(scalar.as_int());
      case Base::kFloat:
        return put_bits(std::bit_cast<std::uint32_t>(to_float(scalar.as_double())), sizeof(float));
      case Base::kDouble:
        return put_bits(std::bit_cast<std::uint64_t>(scalar.as_double()), sizeof(double));
      case Base::kFixed:
        return out_.put(scalar.text());
      default:
        return put_text(scalar.text());
    }
  }

  // Whether it is a scalar that needs no conversion.
  static bool is_own(const Type& type, const Value& value) {
    switch (value.kind()) {
      case Kind::kInt:
        return type.base == Base::kLong || (type.base == Base::kInt && std::in_range<std::int32_t>(value.as_int()));
      case Kind::kString:
        return type.base == Base::kString;
      case Kind::kDouble:
        return type.base == Base::kDouble;
      case Kind::kBool:
        return type.base == Base::kBoolean;
      default:
        return false;
    }
  }

  // The shortcut for most fields. Returns false, and writes nothing, if the value needs more thought.
  [[gnu::always_inline]] bool put_as_it_is(const Type& type, const Value& value) {
    if (type.base == Base::kLong && value.is(Kind::kInt)) {
      put_number(value.as_int());
    } else if (type.base == Base::kString && value.is(Kind::kString)) {
      put_text(value.text());
    } else {
      return put_other_as_it_is(type, value);
    }
    return true;
  }

  bool put_other_as_it_is(const Type& type, const Value& value) {
    if (type.base == Base::kUnion) {
      if (!is_optional(type)) return false;
      const std::size_t branch = (type.parts[0]->base == Base::kNull) == value.is_null() ? 0 : 1;
      if (!value.is_null() && !is_own(*type.parts[branch], value)) return false;
      budget_.pay_for(*type.parts[branch]);
      put_count(branch);
      put_scalar(*type.parts[branch], value);
    } else if (type.logical == Logical::kTimestamp && value.is(Kind::kTimestamp)) {
      const std::optional<std::int64_t> count = count_of(value.as_timestamp(), type.unit_nanos);
      if (!count) return false;
      put_number(*count);
    } else {
      if (!is_own(type, value)) return false;
      put_scalar(type, value);
    }
    return true;
  }

  static Value expect(Kind kind, const Type& type, const Value& value, const Place& at) {
    Value plain = value.resolved();
    if (!plain.is(kind)) refuse(type, value, at);
    // This keeps the digits of a JSON object's numbers, for decimals.
    return kind == Kind::kMap && value.is(Kind::kJson) ? expr::with_fields(value, {}) : plain;
  }

  void put_branch(const Type& type, const Choice& choice, const Place& at) {
    budget_.pay_for(*type.parts[choice.branch]);
    put_count(choice.branch);
    put(*type.parts[choice.branch], choice.value, at);
  }

  void put_fields(const Type& record, const Value& map, const Place& at) {
    const bool is_shallow = at.depth + 1 < expr::kMaxValueDepth;
    for (const Field& field : record.fields) {
      const Value* const found = field.key.find_in(map);
      if (found == nullptr || !is_shallow || !put_as_it_is(*field.type, *found)) put_field(field, map, at);
    }
  }

  [[gnu::noinline]] void put_field(const Field& field, const Value& map, const Place& at) {
    Place place = at.within(field.name);
    if (const Value* found = find(map, field)) {
      put(*field.type, *found, place);
    } else if (field.default_json) {
      place.origin = Origin::kDefault;
      put(*field.type, Value::borrowed_json(*field.default_json), place);
    } else if (is_nullable(*field.type)) {
      put(*field.type, Value(), place);
    } else {
      place.fail("it is missing, and the Avro schema gives it no default");
    }
  }

  // Arrays and maps are one block, unless they are empty, and then a count of 0.
  void put_items(const Type& array, const Value& value, const Place& at) {
    const Type& item_type = *array.parts.front();
    const Value list = expect(Kind::kList, array, value, at);
    if (!list.items().empty()) put_count(list.items().size());
    std::vector<expr::JsonMember> members;
    for (std::size_t index = 0; index < list.items().size(); ++index) {
      Value item = list.items()[index];
      // A JSON array's text has the digits that its doubles have lost.
      if (item.is(Kind::kDouble) && value.is(Kind::kJson)) {
        if (members.empty()) expr::scan_json(value.json_text(), members);
        item = Value::borrowed_json(value.json_text().substr(members[index].value_offset, members[index].value_size));
      }
      budget_.pay_for(item_type);
      put(item_type, item, at.within());
    }
    put_count(0);
  }

  void put_entries(const Type& item_type, const Value& map, const Place& at) {
    const auto count = static_cast<std::size_t>(std::ranges::count_if(map.entries(), is_shown));
    if (count > 0) put_count(count);
    const bool may_clash =
        std::ranges::any_of(map.entries(), [](const expr::MapEntry& entry) { return !entry.key.is(Kind::kString); });
    std::set<std::string> keys;
    std::string key;
    for (const expr::MapEntry& entry : map.entries()) {
      if (!is_shown(entry)) continue;
      key.clear();
      expr::append_text(key, entry.key);
      budget_.pay_for(item_type);
      if ((may_clash && !keys.insert(key).second) || key.find('\0') != std::string::npos) {
        at.fail(fmt::format("the key {} holds U+0000, or has the text of another", expr::describe(entry.key)));
      }
      put_text(key);
      put(item_type, entry.value, at.within());
    }
    put_count(0);
  }

  expr::Appender out_;
  Budget budget_;
};

}  // namespace

Choice choose_branch(const Schema& schema, const Value& value) { return choose_branch(schema.root(), value, Place{}); }

void write(const Schema& schema, const Value& value, Origin origin, std::string& out) {
  const Place top{.origin = origin};
  if (is_bare_bytes(schema)) {
    const std::optional<Value> bytes = to_scalar(schema.root(), stand_in(value), origin);
    if (!bytes) refuse(schema.root(), value, top);
    out += bytes->text();
    return;
  }
  Writer(out).whole(schema.root(), value, top);
}

}  // namespace millrace::serde::avro
