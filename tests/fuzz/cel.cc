// An input is an expression, and after a zero byte the JSON of `value`, if the usual record will not do.
#include <optional>

#include "tests/fuzz/target.h"
#include "worker/expr/cel/compiler.h"
#include "worker/serde/format.h"
#include "worker/value/json.h"
#include "worker/value/json_scan.h"

namespace millrace::fuzz {
namespace {

using expr::Value;

constexpr std::string_view kRecord =
    R"({"amount": 10, "price": 2.5, "text": "a \u00e9\n", "none": null, "ok": true, "at": "2024-03-01T12:00:00Z",
        "items": [3, 1.5, "b", {"id": 9223372036854775807}], "big": 123456789012345678901, "user": {"tier": "gold"}})";
// A hundredth of the real limit, so that an input which loops up to it does not hold the fuzzer up.
constexpr std::int64_t kBudget = expr::kMaxEvaluationCost / 100;

void check_result(const Value& result) {
  require(!result.is(expr::Kind::kString) || expr::is_utf8(result.text()), "a string is UTF-8");
  std::string stored;
  serde::exact_format()->encode(result, stored);
  std::string json;
  if (!accepts<expr::ValueError>([&] { json = expr::to_json(result); })) return;
  require(expr::to_json(serde::exact_format()->decode(stored)) == json, "a result reads back from a store");
}

void evaluate(std::string_view source, std::string_view record) {
  static const std::vector<std::string> variables{"key", "value", "window.start"};
  std::optional<expr::CompiledTree> tree;
  const auto compile = [&] {
    tree = expr::compile_tree(source, variables, expr::UnknownNames::kRefuse, nullptr, expr::Secrets::kUse);
  };
  if (!accepts<expr::CompileError>(compile)) return;

  const Value key = Value::string("key");
  const Value value = Value::borrowed_json(record);
  const Value start = Value::integer(60'000);
  const std::array arguments{&key, &value, &start};
  expr::Budget budget(kBudget);
  expr::Frame frame(arguments, budget);
  Value result;
  const bool ended = accepts<expr::ValueError>([&] { result = tree->root->evaluate(frame); });
  if (ended && !result.is(expr::Kind::kError)) check_result(result);
}

}  // namespace
}  // namespace millrace::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view input = millrace::fuzz::text_of(data, size);
  const std::size_t cut = input.find('\0');
  millrace::fuzz::evaluate(input.substr(0, cut), cut < size ? input.substr(cut + 1) : millrace::fuzz::kRecord);
  return 0;
}
