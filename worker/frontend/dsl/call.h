#pragma once

#include <string>

#include "millrace/detail_flow.h"
#include "worker/expr/cel/params.h"
#include "worker/plan/call.h"

namespace millrace::detail {

topology::CallDefinition definition_of(const Call& call, MakeRequest request, TakeResponse take);

// As Topology::param gives it. `params` may be null. Throws std::invalid_argument.
std::string param_in(const expr::Params* params, const std::string& name);

}  // namespace millrace::detail
