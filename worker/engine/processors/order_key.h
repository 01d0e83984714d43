#pragma once

#include <string>
#include <string_view>

#include "worker/value/value.h"

// Values as text that sorts as they do. It is stored, and survives any store's format.
namespace millrace::processors {

// UTF-8 whose bytes are in CEL's order. Equal numbers of any kind give equal text, and the first byte tells which
// values can be compared. Throws expr::ValueError for NaN, and for a kind that has no order.
std::string order_key(const expr::Value& value);

// Throws expr::ValueError unless the two keys start alike. `value` is the one that gave `key`.
void require_comparable(const expr::Value& value, std::string_view key, std::string_view other_key);

}  // namespace millrace::processors
