#pragma once

#include "worker/engine/processors/packing.h"

// For steps that keep a record in a store, and send it on later as the same record.
namespace millrace::processors {

// Null if the record has no origin. It borrows nothing.
Value pack_origin(const Record& record);

// A record from `pack_record`, with the origin from `pack_origin`. It borrows from both.
class HeldRecord {
 public:
  HeldRecord(const Value& packed, const Value& origin);
  HeldRecord(const HeldRecord&) = delete;
  HeldRecord& operator=(const HeldRecord&) = delete;
  ~HeldRecord() = default;

  [[nodiscard]] const Record& record() const { return record_; }

 private:
  UnpackedRecord unpacked_;
  topology::RecordOrigin origin_;
  Record record_;
};

}  // namespace millrace::processors
