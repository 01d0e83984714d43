#include "worker/plan/call.h"

#include "worker/plan/steps.h"

namespace millrace::topology {

CelList steps::Call::cel() const { return cel_of(definition->request, definition->value); }

}  // namespace millrace::topology
