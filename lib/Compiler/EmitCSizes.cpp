//===- EmitCSizes.cpp - A plan's expressions as C -------------------------===//

#include "EmitCSizes.h"

#include "llvm/Support/FormatVariadic.h"

using namespace accy;
using namespace accy::runtime;
using llvm::formatv;

const char *const accy::kCArithmetic = R"(
// An overflow or a division by zero gives INT64_MIN, and so does all that follows from it.
static inline int64_t accy_compute(char operation, int64_t left, int64_t right) {
  int64_t value = 0;
  if (left == INT64_MIN || right == INT64_MIN)
    return operation == '*' && (left == 0 || right == 0) ? 0 : INT64_MIN;
  if (operation == '+') return __builtin_add_overflow(left, right, &value) ? INT64_MIN : value;
  if (operation == '*') return __builtin_mul_overflow(left, right, &value) ? INT64_MIN : value;
  if (operation == '<') return left < right ? left : right;
  if (operation == '>') return left > right ? left : right;
  if (right == 0) return INT64_MIN;
  int64_t rest = left % right;
  int borrows = rest != 0 && (rest < 0) != (right < 0);
  if (operation == '%') return borrows ? rest + right : rest;
  // '/' rounds down, and '^' up.
  return left / right - borrows + (operation == '^' && rest != 0);
}
)";

std::string CSizes::compute(char operation, llvm::StringRef left,
                            llvm::StringRef right) {
  std::string call =
      formatv("accy_compute('{0}', {1}, {2})", operation, left, right);
  auto [entry, isNew] =
      constants.try_emplace(call, "e" + std::to_string(constants.size()));
  if (isNew)
    statements += formatv("const int64_t {0} = {1};\n", entry->second, call);
  return entry->second;
}

std::string CSizes::get(const Expression &expression) {
  using Kind = Expression::Kind;
  const auto &[kind, constant, operands] = expression;
  if (kind == Kind::Constant)
    return std::to_string(constant);
  if (kind == Kind::Multiprocessors)
    return "multiprocessors";
  if (kind == Kind::Symbol)
    return symbols[constant];
  // In the order of the kinds, from Add on.
  constexpr std::string_view kOperations = "+*^<>/%";
  std::string left = get(operands[0]);
  return compute(
      kOperations[static_cast<int>(kind) - static_cast<int>(Kind::Add)], left,
      get(operands[1]));
}

std::string CSizes::get(const std::optional<Expression> &atLaunch,
                        int64_t plain) {
  return atLaunch ? get(*atLaunch) : std::to_string(plain);
}

std::vector<std::string> CSizes::get(std::span<const Expression> atLaunch,
                                     std::span<const int64_t> plain) {
  std::vector<std::string> values(std::max(atLaunch.size(), plain.size()));
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = atLaunch.empty() ? std::to_string(plain[i]) : get(atLaunch[i]);
  return values;
}

std::string CSizes::getBytes(const TensorType &type) {
  if (type.sizes.empty())
    return std::to_string(type.getBytes());
  std::string bytes = std::to_string(getByteWidth(type.dtype));
  for (const Expression &size : type.sizes)
    bytes = compute('*', bytes, get(size));
  return isPacked(type.dtype) ? compute('^', bytes, "2") : bytes;
}

void CSizes::refuse(const std::string &condition) {
  if (refusals.insert(condition).second)
    statements += "if (" + condition + ") return CUDA_ERROR_INVALID_VALUE;\n";
}

void CSizes::refuseUnmetRequirements() {
  for (const Requirement &requirement : plan.requirements)
    refuse(get(requirement.atLeastZero) + " < 0");
}
