//===- ParsePlan.cpp - Reads plan.json ------------------------------------===//

#include "PlanJson.h"

#include <limits>
#include <stdexcept>

using namespace accy::runtime;

namespace {

/// A JSON value that knows its path, and throws if it is not what is asked for.
/// parsePlan catches that.
class Field {
public:
  Field(const Json &value, std::string path)
      : value(value), path(std::move(path)) {}

  [[noreturn]] void reject(const std::string &reason) const {
    throw std::runtime_error((path.empty() ? "the plan" : path) + " " + reason);
  }

  bool has(const std::string &key) const {
    return value.contains(key) && !value[key].is_null();
  }

  Field operator[](const std::string &key) const {
    if (!asObject().contains(key))
      reject("has no \"" + key + "\"");
    return {value[key], path.empty() ? key : path + "." + key};
  }

  const Json &asObject() const {
    if (!value.is_object())
      reject("must be an object");
    return value;
  }

  bool isString() const { return value.is_string(); }
  bool isObject() const { return value.is_object(); }

  std::string asString() const {
    if (!value.is_string())
      reject("must be a string");
    return value.get<std::string>();
  }

  bool asBool() const {
    if (!value.is_boolean())
      reject("must be true or false");
    return value.get<bool>();
  }

  int64_t asCount() const {
    if (!value.is_number_unsigned() ||
        value.get<uint64_t>() > std::numeric_limits<int64_t>::max())
      reject("must be an integer from 0 to 2^63 - 1");
    return value.get<int64_t>();
  }

  int64_t asInteger() const {
    if (!value.is_number_integer() ||
        (value.is_number_unsigned() &&
         value.get<uint64_t>() > std::numeric_limits<int64_t>::max()))
      reject("must be an integer of 64 bits");
    return value.get<int64_t>();
  }

  std::vector<Field> getItems() const;

  template <typename Read>
  auto map(Read read) const {
    if (!value.is_array())
      reject("must be an array");
    std::vector<std::invoke_result_t<Read, Field>> items;
    items.reserve(value.size());
    for (size_t i = 0; i < value.size(); ++i)
      items.push_back(std::invoke(
          read, Field(value[i], path + "[" + std::to_string(i) + "]")));
    return items;
  }

private:
  const Json &value;
  std::string path;
};

} // namespace

std::vector<Field> Field::getItems() const {
  return map([](Field item) { return item; });
}

static TensorType readType(const Field &field) {
  std::string name = field["dtype"].asString();
  std::optional<DType> dtype = parseDType(name);
  if (!dtype)
    field["dtype"].reject("is the unknown type \"" + name + "\"");
  TensorType type{*dtype, field["shape"].map(&Field::asCount)};
  // An empty tensor has no layout, and verifyPlan refuses one that overflows.
  int64_t bytes = type.getBytes();
  if (bytes > 0 && bytes < std::numeric_limits<int64_t>::max() &&
      field["strides"].map(&Field::asCount) != type.getStrides())
    field["strides"].reject("must be dense and row-major");
  return type;
}

static PlanResult readResult(const Field &field) {
  PlanResult result{readType(field), std::nullopt};
  if (field.has("aliases"))
    result.aliases = field["aliases"].asCount();
  return result;
}

static ByteRange readRange(const Field &field) {
  return {field["offset"].asCount(), field["bytes"].asCount()};
}

static BufferRef readBuffer(const Field &field) {
  if (field.asObject().size() == 1)
    for (size_t kind = 0; kind < std::size(kBufferKeys); ++kind)
      if (field.has(kBufferKeys[kind]))
        return {static_cast<BufferRef::Kind>(kind),
                static_cast<size_t>(field[kBufferKeys[kind]].asCount())};
  field.reject("must name one argument, result, slot or constant");
}

static Expression readExpression(const Field &field) {
  if (field.isString() && field.asString() == "multiprocessors")
    return {Expression::Kind::Multiprocessors};
  if (!field.isString() && !field.isObject())
    return {Expression::Kind::Constant, field.asInteger()};
  if (field.has("symbol") && field.asObject().size() == 1)
    return {Expression::Kind::Symbol, field["symbol"].asCount()};
  for (size_t i = 0; i < kOperators.size(); ++i)
    if (std::string key(kOperators[i]);
        field.has(key) && field.asObject().size() == 1) {
      std::vector<Expression> operands = field[key].map(readExpression);
      if (operands.size() != 2)
        field[key].reject("must have two operands");
      return {static_cast<Expression::Kind>(kFirstOperator + i), 0,
              std::move(operands)};
    }
  field.reject(
      "must be an integer, \"multiprocessors\", a symbol or one operator");
}

static TensorMap readTensorMap(const Field &field) {
  if (field.has("type") && field["type"].asString() != "tf32")
    field["type"].reject("must be \"tf32\" or absent");
  return {.buffer = readBuffer(field["buffer"]),
          .offset = field["offset"].asCount(),
          .elementBytes = field["element_bytes"].asCount(),
          .sizes = field["sizes"].map(&Field::asCount),
          .strides = field["strides"].map(&Field::asCount),
          .box = field["box"].map(&Field::asCount),
          .swizzle = field["swizzle"].asCount(),
          .roundsToTf32 = field.has("type")};
}

static auto readSizes(const Field &field, auto read) {
  auto sizes = field.map(read);
  if (sizes.size() != 3)
    field.reject("must have three sizes");
  return std::array{sizes[0], sizes[1], sizes[2]};
}

static Launch readLaunch(const Field &field) {
  Launch launch;
  launch.kernel = field["kernel"].asString();
  launch.kind = field["kind"].asString();
  launch.grid = readSizes(field["grid"], &Field::asCount);
  if (field.has("grid_at_launch"))
    launch.gridAtLaunch = readSizes(field["grid_at_launch"], readExpression);
  launch.block = readSizes(field["block"], &Field::asCount);
  launch.sharedBytes = field["shared_bytes"].asCount();
  launch.isDependent = field.has("dependent") && field["dependent"].asBool();
  for (const Field &argument : field["arguments"].getItems()) {
    if (argument.asObject().size() == 1 && argument.has("tensor_map"))
      launch.tensorMaps.push_back(readTensorMap(argument["tensor_map"]));
    else if (launch.tensorMaps.empty())
      launch.arguments.push_back(readBuffer(argument));
    else
      argument.reject("must come before the tensor maps");
  }
  return launch;
}

static void readIfThere(const Field &field, const std::string &key,
                        std::optional<Expression> &expression) {
  if (field.has(key))
    expression = readExpression(field[key]);
}

static void readIfThere(const Field &field, const std::string &key,
                        std::vector<Expression> &expressions) {
  if (field.has(key))
    expressions = field[key].map(readExpression);
}

static void readExpressions(const Field &field, TensorType &type) {
  readIfThere(field, "shape_at_launch", type.sizes);
  readIfThere(field, "value", type.value);
}

static void readExpressions(const Field &field, PlanResult &result) {
  readExpressions(field, result.type);
}

static void readExpressions(const Field &field, Launch &launch) {
  readIfThere(field, "scalars", launch.scalars);
  readIfThere(field, "when", launch.when);
  std::vector<Field> arguments = field["arguments"].getItems();
  for (size_t i = 0; i < launch.tensorMaps.size(); ++i) {
    Field own = arguments[launch.arguments.size() + i]["tensor_map"];
    TensorMap &map = launch.tensorMaps[i];
    readIfThere(own, "offset_at_launch", map.offsetAtLaunch);
    readIfThere(own, "sizes_at_launch", map.sizesAtLaunch);
    readIfThere(own, "strides_at_launch", map.stridesAtLaunch);
  }
}

template <typename Item>
static void readExpressions(const Field &field, std::vector<Item> &items) {
  for (size_t i = 0; const Field &item : field.getItems())
    readExpressions(item, items[i++]);
}

/// Adds the feature "symbols" to a plan that is read without it.
static void readSymbols(const Field &root, Plan &plan) {
  plan.symbols = root["symbols"].map([](const Field &field) {
    return Symbol{field["name"].asString(), field["least"].asInteger(),
                  field["bound"].asInteger(), field["divisor"].asCount(),
                  field["typical"].asInteger()};
  });
  if (root.has("requirements"))
    plan.requirements = root["requirements"].map([](const Field &field) {
      return Requirement{readExpression(field["at_least_zero"]),
                         field["message"].asString()};
    });
  readExpressions(root["signature"]["arguments"], plan.arguments);
  readExpressions(root["signature"]["results"], plan.results);
  readIfThere(root, "arena_bytes_at_launch", plan.arenaBytesAtLaunch);
  if (root.has("slots_at_launch"))
    plan.slotsAtLaunch = root["slots_at_launch"].map([](const Field &field) {
      return std::array{readExpression(field["offset"]),
                        readExpression(field["bytes"])};
    });
  readExpressions(root["launches"], plan.launches);
}

static Steps readSteps(const Field &field);

static Step readStep(const Field &field) {
  using Kind = Step::Kind;
  if (!field.isObject())
    return {Kind::Launch, field.asCount()};
  if (field.has("repeat")) {
    Step step{
        Kind::Repeat, field["repeat"].asCount(), {}, {readSteps(field["do"])}};
    readIfThere(field, "repeat_at_launch", step.numberAtLaunch);
    return step;
  }
  if (field.has("while"))
    return {Kind::While,
            0,
            readBuffer(field["while"]),
            {readSteps(field["condition"]), readSteps(field["do"])}};
  if (field.has("case"))
    return {Kind::Case, 0, readBuffer(field["case"]),
            field["branches"].map(readSteps)};
  field.reject(
      R"(must be a launch's number, or have "repeat", "while" or "case")");
}

static Steps readSteps(const Field &field) { return field.map(readStep); }

static void checkFormat(const Field &root) {
  const std::string advice = "; use a newer Accy, or compile the program again";
  Field version = root["format_version"];
  if (version.asCount() < 1 || version.asCount() > kPlanFormatVersion)
    version.reject("is " + std::to_string(version.asCount()) +
                   ", and this runtime reads versions 1 to " +
                   std::to_string(kPlanFormatVersion) + advice);
  if (version.asCount() == 1)
    return;
  for (const std::string &name : root["features"].map(&Field::asString))
    if (!std::ranges::count(kFeatures, name, &Feature::name))
      root["features"].reject(std::string("has \"").append(name).append(
          "\", which this runtime lacks" + advice));
}

static std::vector<std::string> readNames(const Field &tensors) {
  std::vector<std::string> names = tensors.map([](const Field &tensor) {
    return tensor.has("name") ? tensor["name"].asString() : "";
  });
  if (std::ranges::all_of(names, &std::string::empty))
    names.clear();
  return names;
}

static Listing readListing(const Field &root) {
  Listing listing;
  if (root.has("other_builds"))
    listing.otherBuilds = root["other_builds"].asCount();
  if (root.has("cubin")) {
    listing.cubinHash = root["cubin"]["hash"].asString();
    listing.ptxHash = root["cubin"]["ptx_hash"].asString();
  }
  return listing;
}

static Plan readPlan(const Field &root) {
  checkFormat(root);
  Plan plan;
  if (root.has("entry"))
    plan.entry = root["entry"].asString();
  plan.target = root["target"].asString();
  for (const auto &stage : root["stages"].asObject().items())
    plan.stages.emplace_back(stage.key(),
                             root["stages"][stage.key()].asCount());
  plan.arguments = root["signature"]["arguments"].map(readType);
  plan.results = root["signature"]["results"].map(readResult);
  plan.argumentNames = readNames(root["signature"]["arguments"]);
  plan.resultNames = readNames(root["signature"]["results"]);
  if (root["signature"].has("donated"))
    for (int64_t argument : root["signature"]["donated"].map(&Field::asCount))
      plan.donatedArguments.push_back(argument);
  plan.arenaBytes = root["arena_bytes"].asCount();
  plan.slots = root["slots"].map(readRange);
  plan.constants = root["constants"].map(readRange);
  plan.launches = root["launches"].map(readLaunch);
  // Format 1 ignores the keys that it does not know.
  std::vector<std::string> features;
  if (root["format_version"].asCount() > 1)
    features = root["features"].map(&Field::asString);
  if (std::ranges::count(features, "steps"))
    plan.steps = readSteps(root["steps"]);
  if (std::ranges::count(features, "assertions"))
    plan.assertions = {readBuffer(root["assertions"]["flag"]),
                       root["assertions"]["messages"].map(&Field::asString)};
  if (std::ranges::count(features, "symbols"))
    readSymbols(root, plan);
  return plan;
}

/// The library copies values by recursion, so depth is bounded before parsing.
static bool isNestedTooDeeply(std::string_view text) {
  constexpr int64_t kMaxDepth = 256;
  int64_t depth = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size() && depth <= kMaxDepth; ++i) {
    char c = text[i];
    if (c == '"')
      inString = !inString;
    else if (inString && c == '\\')
      ++i;
    else if (!inString)
      depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  }
  return depth > kMaxDepth;
}

Result<Plan> accy::runtime::parsePlan(std::string_view text) {
  Listing ignored;
  return parsePlan(text, ignored);
}

Result<Plan> accy::runtime::parsePlan(std::string_view text, Listing &listing) {
  if (isNestedTooDeeply(text))
    return makeError("the nesting is past the limit of 256");
  try {
    Json root = Json::parse(text);
    Plan plan = readPlan(Field(root, ""));
    listing = readListing(Field(root, ""));
    ACCY_TRY(verifyPlan(plan));
    return plan;
  } catch (const Json::parse_error &error) {
    if (error.byte > text.size())
      return makeError("is cut short after ", text.size(), " bytes");
    std::string_view what = error.what();
    return makeError("is not JSON:", what.substr(what.find(']') + 1));
  } catch (const std::exception &error) {
    return makeError(error.what());
  }
}
