#pragma once

#include "worker/serde/base/format.h"

// The formats that have no schema and no options. Each has one instance, so their pointers may be compared.
namespace millrace::serde {

// UTF-8. A number is written as its decimal text, and a bool, list or map as its JSON.
const FormatPtr& string_format();
// Decoding parses nothing: damage shows when the value is first read, or on Value::validate.
const FormatPtr& json_format();
// Big-endian, as the Java serdes.
const FormatPtr& long_format();
const FormatPtr& int_format();
const FormatPtr& double_format();
const FormatPtr& bytes_format();
// For the values of stores and repartition topics. It is versioned, and keeps every value's type exactly. No manifest
// can name it.
const FormatPtr& exact_format();

}  // namespace millrace::serde
