#include "worker/serde/base/format.h"

namespace millrace::serde {

const FormatTraits& Format::traits() const {
  static constexpr FormatTraits kDefaults;
  return kDefaults;
}

}  // namespace millrace::serde
