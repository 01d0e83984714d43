#include "worker/engine/source_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/log.h"
#include "worker/engine/payload.h"
#include "worker/plan/change_header.h"
#include "worker/plan/names.h"
#include "worker/value/words.h"

namespace millrace::topology {
namespace {

Value decode_key(const serde::Format& format, NullableBytes key, std::span<const HeaderView> headers) {
  try {
    return serde::decode(format, key, headers);
  } catch (const expr::ValueError& error) {
    throw expr::ValueError(fmt::format("the key: {}", error.what()));
  }
}

}  // namespace

SourceReader::SourceReader(const Node& node, const LogicalPlan* plan)
    : at_(&node.at),
      users_topics_(node.as<steps::ReadTopics>()),
      repartition_(node.as<steps::ReadRepartition>()),
      plan_(plan) {
  if (users_topics_ == nullptr) return;
  const Source& source = users_topics_->source;
  is_plain_ = source.key_format == serde::string_format() && !source.envelope && !source.convert;
  reads_json_ = source.value_format == serde::json_format();
  if (!source.envelope) return;
  envelope_ = std::make_unique<EnvelopeReader>(*source.envelope,
                                               users_topics_->carries_change || reads_change(users_topics_->cel()));
}

[[gnu::always_inline]] inline bool SourceReader::take_peeked(const InputRecord& input, Record& record) {
  if (!peeked_ || !input.value || peeked_->offset != input.offset || peeked_->bytes != input.value->data())
    return false;
  record.value = std::move(peeked_->value);
  record.timestamp = peeked_->time;
  peeked_.reset();
  return true;
}

void SourceReader::read(const InputRecord& input, Millis now, Record& record) {
  if (!is_plain_ || !input.value || (input.key && !expr::is_short_ascii(*input.key)))
    return read_any(input, now, record);
  record.key = input.key ? Value::borrowed_string(*input.key) : Value();
  if (!take_peeked(input, record)) {
    const Source& source = users_topics_->source;
    record.timestamp = input.timestamp;
    record.value = reads_json_ ? Value::borrowed_json(*input.value)
                               : source.value_format->decode_record(*input.value, headers_to_read(record));
    find_time(now, record);
  }
  if (users_topics_->validates) record.value.validate();
}

[[gnu::noinline]] void SourceReader::read_any(const InputRecord& input, Millis now, Record& record) {
  const std::span<const HeaderView> headers = headers_to_read(record);
  record.key = decode_key(repartition_ != nullptr ? *repartition_->key_format : *users_topics_->source.key_format,
                          input.key, headers);
  record.timestamp = input.timestamp;
  if (repartition_ != nullptr) {
    decode_payload(input.value.value_or(""), record, origin_);
    if (plan_ != nullptr && record.origin != nullptr && origin_.topic_name.empty()) name_origin();
    if (record.copies != 1 && !repartition_->only_counted) {
      throw expr::ValueError(fmt::format(
          "the record stands for {} that an earlier version only counted; run that version until it has caught up, or "
          "give this step's store a new name",
          record.copies));
    }
    return;
  }
  const Source& source = users_topics_->source;
  if (envelope_) record.key = envelope_->open_key(record.key);
  if (!take_peeked(input, record)) {
    record.value = serde::decode(*source.value_format, input.value, headers);
    Headers* const own_headers = record.headers;
    if (envelope_) envelope_->open_value(record);
    if (source.convert && !record.value.is_null()) record.value = source.convert(record.value);
    find_time(now, record);
    if (!users_topics_->carries_change) record.headers = own_headers;
  }
  if (users_topics_->validates) record.value.validate();
}

void SourceReader::name_origin() {
  const auto known = topic_names_.find(origin_.topic);
  origin_.topic_name = known != topic_names_.end() ? known->second : plan_->input_topic(origin_.topic);
  if (known == topic_names_.end() && !origin_.topic_name.empty()) topic_names_[origin_.topic] = origin_.topic_name;
}

void SourceReader::find_time(Millis now, Record& record) {
  const Source& source = users_topics_->source;
  if (source.timestamp) {
    try {
      record.timestamp = evaluate_time(now, record);
      return;
    } catch (const expr::ValueError&) {
      if (!record.value.is_null()) throw;
      record.only_deletes = true;
    }
  }
  record.timestamp = serde::checked_record_time(record.timestamp, source.time_rules, now);
}

Millis SourceReader::evaluate_time(Millis now, const Record& record) {
  const Source& source = users_topics_->source;
  const Value time = source.timestamp(record);
  const Millis millis = serde::event_time(time, source.time_rules, now, record.timestamp);
  if (!checked_unit_) check_unit(time, now);
  return millis;
}

[[gnu::noinline]] void SourceReader::check_unit(const Value& time, Millis now) {
  checked_unit_ = true;
  if (const auto warning = serde::seconds_warning(time, users_topics_->source.time_rules, now)) {
    log::warn("{}: {}", place_of(*at_), *warning);
  }
}

std::optional<Millis> SourceReader::stream_time_of(const InputRecord& input, Millis now, const RecordOrigin* origin) {
  if (users_topics_ != nullptr) {
    const Millis time = event_time(input, now, origin);
    // Only a delete can be without an event time, and `event_time` keeps nothing of one.
    if (!users_topics_->source.timestamp || (peeked_ && peeked_->offset == input.offset)) return time;
  }
  InputHeaders headers(input.headers);
  Record record{.headers = headers.if_any(), .origin = users_topics_ != nullptr ? origin : nullptr};
  try {
    read(input, now, record);
  } catch (const expr::ValueError&) {
    return std::nullopt;
  }
  return record.only_deletes ? std::nullopt : std::optional(record.timestamp);
}

Millis SourceReader::event_time(const InputRecord& input, Millis now, const RecordOrigin* origin) {
  if (repartition_ != nullptr) return order_time_in(input.value.value_or("")).value_or(input.timestamp);
  const Source& source = users_topics_->source;
  try {
    if (!source.timestamp) return serde::checked_record_time(input.timestamp, source.time_rules, now);
    InputHeaders headers(input.headers);
    Record record;  // An initializer would clear it with a slow `rep stos`.
    record.headers = headers.if_any();
    record.origin = origin;
    read(input, now, record);
    if (!record.value.is_null() && !users_topics_->carries_change)
      peeked_ = {input.offset, input.value->data(), std::move(record.value), record.timestamp};
    return record.timestamp;
  } catch (const expr::ValueError&) {
    return 0;
  }
}

}  // namespace millrace::topology
