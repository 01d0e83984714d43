#pragma once

#include <stdexcept>

namespace millrace::state {

// The state was closed, or the store was wiped during the call.
class StoreUnavailable : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace millrace::state
