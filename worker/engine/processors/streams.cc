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

class Dedupe final : public Processor {
 public:
  Dedupe(Context& context, Function id, Millis within, const StoreSpec& store)
      : context_(context),
        id_(std::move(id)),
        within_(within),
        length_(topology::dedupe_bucket_length(within)),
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
    entry_ += topology::plain_text(id, scratch_).value_or("");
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

Factory flat_map(Function each, ItemFunction key, ItemFunction value) {
  return maker_of<FlatMap>(std::move(each), std::move(key), std::move(value));
}

Factory dedupe(Function id, Millis within, StoreSpec store) {
  return maker_of<Dedupe>(std::move(id), within, std::move(store));
}

}  // namespace millrace::processors
