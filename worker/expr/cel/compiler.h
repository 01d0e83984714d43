#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "worker/expr/cel/compile_error.h"
#include "worker/expr/eval/operation.h"

namespace millrace::expr {

struct CompiledTree {
  ConstantPool constants;
  OperationPtr root;
  std::vector<std::string> variables_read;
};

// Resolves names, expands macros and works out what is constant. Throws CompileError.
CompiledTree compile_tree(std::string_view source, const std::vector<std::string>& variables,
                          UnknownNames unknown_names);

}  // namespace millrace::expr
