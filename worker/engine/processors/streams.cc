#include "worker/engine/processors/streams.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "worker/engine/processors/entry_store.h"
#include "worker/engine/processors/support.h"

namespace millrace::processors {
namespace {

using expr::Kind;
using expr::ValueError;

bool is_text(const Value& value) { return value.is(Kind::kString) || value.is(Kind::kBytes); }

// Strings and bytes as they are, and the rest as in a `string` key.
NullableBytes as_text(const Value& value, std::string& scratch) {
  return is_text(value) ? value.text() : serde::encode(*serde::string_format(), value, scratch);
}

OwnedHeaders headers_from(const Value& result) {
  OwnedHeaders headers;
  const Value map = result.resolved();
  if (map.is_null()) return headers;
  if (!map.is(Kind::kMap)) throw ValueError(fmt::format("headers must be a map, not {}", map.type_name()));
  std::vector<std::string> scratch(map.entries().size());
  std::vector<HeaderView> views;
  for (const auto& [name, value] : map.entries()) {
    if (!name.is(Kind::kString))
      throw ValueError(fmt::format("a header's name must be a string, not {}", name.type_name()));
    views.push_back({name.text(), as_text(value, scratch[views.size()])});
  }
  headers.assign(views);
  return headers;
}

class FlatMap final : public Processor {
 public:
  FlatMap(Context& context, Function each, ItemFunction key, ItemFunction value)
      : context_(context), each_(std::move(each)), key_(std::move(key)), value_(std::move(value)) {}

  void process(const Record& record) override {
    const Value list = each_(record).resolved();
    if (list.is_null()) return;
    if (!list.is(Kind::kList)) throw ValueError(fmt::format("needs a list, not {}", list.type_name()));
    results_.clear();
    for (const Value& item : list.items()) {
      results_.push_back({key_ ? key_(record, item) : record.key, value_ ? value_(record, item) : item});
    }
    Record out{.timestamp = record.timestamp, .headers = record.headers};
    if (!key_) out.window = record.window;
    for (expr::MapEntry& result : results_) {
      out.key = std::move(result.key);
      out.value = std::move(result.value);
      context_.forward(out);
    }
  }

 private:
  Context& context_;
  Function each_;
  ItemFunction key_;
  ItemFunction value_;
  std::vector<expr::MapEntry> results_;
};

// Time is cut into buckets so short that each lets an id through at most once. So three lookups do instead of a scan.
Millis bucket_length(Millis within) { return within + 1; }

class Dedupe final : public Processor {
 public:
  Dedupe(Context& context, Function id, Millis within, const StoreSpec& store)
      : context_(context),
        id_(std::move(id)),
        within_(within),
        length_(bucket_length(within)),
        store_(context, store) {}

  void process(const Record& record) override {
    const Value id = id_(record);
    if (!id.is_null()) {
      name_entry(record.key, id);
      const Millis bucket = record.timestamp - (record.timestamp % length_);
      if (let_through_near(record, bucket) || let_through_near(record, bucket - length_) ||
          let_through_near(record, bucket + length_)) {
        context_.count_drop(Drop::kDuplicate);
        return;
      }
      store_.put(entry_, Window{bucket}, store_.storable(entry_, Value::integer(record.timestamp)), record.timestamp);
      context_.times().observed = std::max(context_.times().observed, record.timestamp);
    }
    context_.forward(record);
  }

 private:
  void name_entry(const Value& key, const Value& id) {
    const std::string_view bytes = key.is_null() ? "" : store_.encode_key(key);
    entry_.clear();
    append_big_endian(entry_, key.is_null() ? -1 : static_cast<std::int32_t>(bytes.size()));
    entry_ += bytes;
    entry_ += as_text(id, scratch_).value_or("");
  }

  bool let_through_near(const Record& record, Millis bucket) {
    if (bucket < 0 || bucket > context_.times().observed) return false;
    const EntryItem* earlier = store_.get(entry_, Window{bucket});
    return earlier != nullptr && std::abs(earlier->value.value.as_int() - record.timestamp) <= within_;
  }

  Context& context_;
  Function id_;
  Millis within_;
  Millis length_;
  EntryStore store_;
  std::string entry_;
  std::string scratch_;
};

}  // namespace

Step pass_through() {
  return stateless([](Context& context, const Record& record) { context.forward(record); });
}

Step filter(Predicate keep) {
  return stateless([keep = std::move(keep)](Context& context, const Record& record) {
    if (keep(record)) context.forward(record);
  });
}

Step map_values(Function map) {
  return stateless([map = std::move(map)](Context& context, const Record& record) {
    context.forward(record.with_value(map(record)));
  });
}

Step peek(std::function<void(const Record&)> look) {
  return stateless([look = std::move(look)](Context& context, const Record& record) {
    look(record);
    context.forward(record);
  });
}

Step map(Mapping mapping) {
  return stateless([mapping = std::move(mapping)](Context& context, const Record& record) {
    Record out{.key = mapping.key ? mapping.key(record) : record.key,
               .value = mapping.value ? mapping.value(record) : record.value,
               .timestamp = mapping.timestamp ? mapping.timestamp(record) : record.timestamp,
               .headers = record.headers};
    if (!mapping.key) out.window = record.window;
    OwnedHeaders headers;
    if (mapping.headers) {
      headers = headers_from(mapping.headers(record));
      out.headers = &headers;
    }
    context.forward(out);
  });
}

Step flat_map(Function each, ItemFunction key, ItemFunction value) {
  return {.make = maker_of<FlatMap>(std::move(each), std::move(key), std::move(value))};
}

Step branch(std::vector<Predicate> branches) {
  return stateless([branches = std::move(branches)](Context& context, const Record& record) {
    const auto holds = [&record](const Predicate& when) { return !when || when(record); };
    const auto first = std::find_if(branches.begin(), branches.end(), holds);
    if (first != branches.end()) context.forward_to(static_cast<std::size_t>(first - branches.begin()), record);
  });
}

StoreSpec dedupe_store(std::string name, serde::FormatPtr key_format, Millis within) {
  StoreSpec spec = key_value_store(std::move(name), std::move(key_format), serde::long_format());
  spec.definition.key_format = serde::bytes_format()->name();  // The record's key and the id, joined.
  spec.definition.kind = state::StoreKind::kWindow;
  spec.definition.window_size_ms = bucket_length(within);
  // A record that is up to `within` behind the latest still finds the bucket before its own.
  spec.definition.retention_ms = 3 * bucket_length(within);
  spec.definition.indexed_by_time = false;
  return spec;
}

Step dedupe(Function id, Millis within, StoreSpec store) {
  return {.make = maker_of<Dedupe>(std::move(id), within, std::move(store)), .needs_every_update = true};
}

}  // namespace millrace::processors
