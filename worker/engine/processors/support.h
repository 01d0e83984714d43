#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "worker/engine/processors/processor.h"
#include "worker/serde/format.h"

// Small things that the processors' sources share.
namespace millrace::processors {

// Every task makes its own `Made(context, arguments...)`.
template <typename Made, typename... Arguments>
auto maker_of(Arguments... arguments) {
  return [... arguments = std::move(arguments)](Context& context) {
    return std::make_unique<Made>(context, arguments...);
  };
}

// A step that keeps nothing between records: `handle(context, record)`.
template <typename Handle>
Factory stateless(Handle handle) {
  class Stateless final : public Processor {
   public:
    Stateless(Context& context, Handle handle) : context_(context), handle_(std::move(handle)) {}
    void process(const Record& record) override { handle_(context_, record); }

   private:
    Context& context_;
    Handle handle_;
  };
  return maker_of<Stateless>(std::move(handle));
}

// Runs one of the plan's stateless steps.
template <typename Step>
Factory applying(Step step) {
  return stateless([step = std::move(step)](Context& context, const Record& record) { step.apply(record, context); });
}

// For a value that has been through the function before: if it fails, `onError` took it then and nothing came of it.
template <typename Compute>
Value null_on_failure(const Compute& compute) {
  try {
    return compute();
  } catch (const expr::ValueError&) {
    return {};
  }
}

// The same, which also tells `report` of a failure on `row`, unless that is empty.
template <typename Compute, typename Report>
Value null_on_failure(const Compute& compute, const Report& report, const Record& row) {
  try {
    return compute();
  } catch (const expr::ValueError& error) {
    if (report) report(row, error);
    return {};
  }
}

// Counts a record with a null key, and says whether it is one.
inline bool dropped_for_null_key(Context& context, const Record& record) {
  if (!record.key.is_null()) return false;
  context.count_drop(Drop::kNullKey);
  return true;
}

inline bool dropped_for_null_value(Context& context, const Record& record) {
  if (!record.value.is_null()) return false;
  context.count_drop(Drop::kNullValue);
  return true;
}

// `key` must not be null. The result points into `key` or `scratch`.
inline std::string_view key_bytes(const serde::Format& format, const Value& key, std::string& scratch) {
  return serde::encode(format, key, scratch).value_or("");
}

// `record`, with its key of the type that `format` reads.
inline Record with_key_as_read(const serde::Format& format, Record record) {
  std::string scratch;
  record.key = serde::decode(format, serde::encode(format, record.key, scratch)).owned();
  return record;
}

// FNV-1a, which every version and machine computes alike.
inline std::uint64_t stable_hash(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace millrace::processors
