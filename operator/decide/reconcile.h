#pragma once

#include "operator/model/actions.h"
#include "operator/model/observed.h"

namespace millrace::op {

// What brings the app closer to its manifest. It asks for no write when nothing has changed. The observations may be
// stale: carrying out the same actions twice does no harm. Nothing under decide/ reads a clock or does I/O.
Actions reconcile(const Observed& observed);

}  // namespace millrace::op
