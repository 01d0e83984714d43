#pragma once

#include <string_view>

#include "common/kafka/types.h"

namespace millrace::kafka {

// `cause`, which is the broker's own words; or if it gave none, the code's meaning. Copy it before the next call.
std::string_view describe(ErrorCode code, std::string_view cause);

}  // namespace millrace::kafka
