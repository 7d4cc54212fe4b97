//===- Inputs.cpp - The arguments that --input names ----------------------===//

#include "Inputs.h"

#include "Accy/Runtime/File.h"
#include "Accy/Runtime/Invocation.h"
#include "Accy/Runtime/Profile.h"

#include <charconv>

using namespace accy::runtime;

static std::optional<int64_t> parseInteger(std::string_view text) {
  int64_t value = 0;
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value)
                                                   : std::nullopt;
}

/// Such as "4x500".
static Result<std::vector<int64_t>> parseShape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t start = 0, end = 0; start <= text.size(); start = end + 1) {
    end = std::min(text.find('x', start), text.size());
    shape.push_back(parseInteger(text.substr(start, end - start)).value_or(-1));
    if (shape.back() < 0)
      return makeError("--input=random:", text,
                       " needs a shape, such as random:4x500");
  }
  return shape;
}

Result<Inputs> accy::runtime::readInputs(const CommandLine &line,
                                         const Plan &plan) {
  constexpr std::string_view kShaped = "random:";
  size_t count = plan.arguments.size();
  if (line.inputs.size() != count)
    return makeFileError(line.artifact, "the program needs ", count,
                         " --input, but has ", line.inputs.size());
  std::vector<std::optional<NpyArray>> files(count);
  std::vector<std::vector<int64_t>> shapes(count);
  std::vector<std::optional<ArgumentSize>> given(count);
  for (size_t i = 0; i < count; ++i) {
    const std::string &input = line.inputs[i].native();
    const TensorType &type = plan.arguments[i];
    if (std::optional<int64_t> value = parseInteger(input);
        value && type.value) {
      given[i] = {{}, *value};
    } else if (input.starts_with(kShaped)) {
      Result<std::vector<int64_t>> shape =
          parseShape(input.substr(kShaped.size()));
      ACCY_TRY(shape);
      given[i] = {shapes[i] = *shape};
    } else if (input != "random") {
      Result<NpyArray> array = readNpy(input);
      ACCY_TRY(array);
      if (Status status = checkArgument(plan, i, *array); !status)
        return makeFileError(input, status.error().message);
      given[i] = getArgumentSize(type, files[i].emplace(std::move(*array)));
    }
  }
  Result<Sizes> sizes =
      SizeSolver(plan).solve(given, SizeSolver::Open::Typical);
  if (!sizes)
    return makeFileError(line.artifact, sizes.error().message);
  return Inputs{std::move(files), std::move(*sizes)};
}

std::vector<NpyArray> Inputs::takeArrays(const Plan &plan) {
  std::vector<NpyArray> arrays;
  for (std::optional<NpyArray> &file : files)
    arrays.push_back(file ? std::move(*file)
                          : makeRandomArgument(plan, arrays.size(), &sizes));
  return arrays;
}
