#pragma once

#include <string>
#include <vector>

#include "worker/plan/user_function.h"

namespace millrace::topology {

// Gives a record's value without these fields, and with the others as they were spelt. A tombstone stays one.
Function without_fields(std::vector<std::string> names);

}  // namespace millrace::topology
