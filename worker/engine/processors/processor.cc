#include "worker/engine/processors/processor.h"

namespace millrace::processors {

std::string_view name_of(Drop reason) {
  switch (reason) {
    case Drop::kLate:
      return "late";
    case Drop::kNullKey:
      return "null_key";
    case Drop::kNullValue:
      return "null_value";
    case Drop::kDuplicate:
      return "duplicate";
  }
  return "";
}

}  // namespace millrace::processors
