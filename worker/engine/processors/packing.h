#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>

#include "worker/engine/processors/processor.h"

// How steps keep records, and their own notes, in a store.
namespace millrace::processors {

// A user's object as its serde writes it, and any other value as it is. Only so does a packed value know its size.
// Throws expr::ValueError.
Value without_object(const Value& value);

// Several values as one for the exact format, behind a version. It borrows nothing.
Value pack(std::initializer_list<Value> parts);
// Throws serde::NewerFormat for a later version, and expr::ValueError unless it has `size` parts.
std::span<const Value> unpack(const Value& packed, std::size_t size);

// A whole record, and one more value of the caller's, all `without_object`.
Value pack_record(const Record& record, const Value& extra);
class UnpackedRecord {
 public:
  explicit UnpackedRecord(const Value& packed);
  UnpackedRecord(const UnpackedRecord&) = delete;
  UnpackedRecord& operator=(const UnpackedRecord&) = delete;
  ~UnpackedRecord() = default;

  [[nodiscard]] const Record& record() const { return record_; }
  [[nodiscard]] static const Value& extra_of(const Value& packed);

 private:
  Record record_;
  OwnedHeaders headers_;
};

}  // namespace millrace::processors
