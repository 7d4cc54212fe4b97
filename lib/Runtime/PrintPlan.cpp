//===- PrintPlan.cpp - Prints plan.json -----------------------------------===//

#include "PlanJson.h"

using namespace accy::runtime;

static Json toJson(const Expression &expression) {
  if (expression.kind == Expression::Kind::Constant)
    return expression.constant;
  if (expression.kind == Expression::Kind::Multiprocessors)
    return "multiprocessors";
  if (expression.kind == Expression::Kind::Symbol)
    return {{"symbol", expression.constant}};
  Json operands = Json::array();
  for (const Expression &operand : expression.operands)
    operands.push_back(toJson(operand));
  return {{kOperators[static_cast<size_t>(expression.kind) - kFirstOperator],
           std::move(operands)}};
}

static void addIfThere(Json &json, const char *key,
                       const std::optional<Expression> &expression) {
  if (expression)
    json[key] = toJson(*expression);
}

static void addIfThere(Json &json, const char *key,
                       const std::vector<Expression> &expressions) {
  for (const Expression &expression : expressions)
    json[key].push_back(toJson(expression));
}

static Json toJson(const Symbol &symbol) {
  return {{"name", symbol.name},
          {"least", symbol.least},
          {"bound", symbol.bound},
          {"divisor", symbol.divisor},
          {"typical", symbol.typical}};
}

static Json toJson(const Requirement &requirement) {
  return {{"at_least_zero", toJson(requirement.atLeastZero)},
          {"message", requirement.message}};
}

static Json toJson(const std::array<Expression, 2> &slot) {
  return {{"offset", toJson(slot[0])}, {"bytes", toJson(slot[1])}};
}

static Json toJson(const TensorType &type) {
  Json json = {{"dtype", getName(type.dtype)},
               {"shape", type.shape},
               {"strides", type.getStrides()}};
  addIfThere(json, "shape_at_launch", type.sizes);
  addIfThere(json, "value", type.value);
  return json;
}

static Json toJson(const PlanResult &result) {
  Json json = toJson(result.type);
  json["aliases"] = result.aliases ? Json(*result.aliases) : Json(nullptr);
  return json;
}

static Json toJson(const ByteRange &range) {
  return {{"offset", range.offset}, {"bytes", range.bytes}};
}

static Json toJson(BufferRef buffer) {
  return {{kBufferKeys[static_cast<size_t>(buffer.kind)], buffer.index}};
}

static Json toJson(const TensorMap &map) {
  Json json = {{"buffer", toJson(map.buffer)},
               {"offset", map.offset},
               {"element_bytes", map.elementBytes},
               {"sizes", map.sizes},
               {"strides", map.strides},
               {"box", map.box},
               {"swizzle", map.swizzle}};
  if (map.roundsToTf32)
    json["type"] = "tf32";
  addIfThere(json, "offset_at_launch", map.offsetAtLaunch);
  addIfThere(json, "sizes_at_launch", map.sizesAtLaunch);
  addIfThere(json, "strides_at_launch", map.stridesAtLaunch);
  return json;
}

static Json toJson(const Launch &launch) {
  Json arguments = Json::array();
  for (BufferRef buffer : launch.arguments)
    arguments.push_back(toJson(buffer));
  for (const TensorMap &map : launch.tensorMaps)
    arguments.push_back({{"tensor_map", toJson(map)}});
  Json json = {{"kernel", launch.kernel},
               {"kind", launch.kind},
               {"grid", launch.grid},
               {"block", launch.block},
               {"shared_bytes", launch.sharedBytes},
               {"arguments", std::move(arguments)}};
  if (launch.isDependent)
    json["dependent"] = true;
  if (launch.gridAtLaunch)
    for (const Expression &size : *launch.gridAtLaunch)
      json["grid_at_launch"].push_back(toJson(size));
  addIfThere(json, "scalars", launch.scalars);
  addIfThere(json, "when", launch.when);
  return json;
}

static Json toJson(const Step &step) {
  Json blocks = Json::array();
  for (const Steps &block : step.blocks) {
    Json &steps = blocks.emplace_back(Json::array());
    for (const Step &inner : block)
      steps.push_back(toJson(inner));
  }
  switch (step.kind) {
  case Step::Kind::Launch:
    break;
  case Step::Kind::Repeat: {
    Json json = {{"repeat", step.number}, {"do", blocks[0]}};
    addIfThere(json, "repeat_at_launch", step.numberAtLaunch);
    return json;
  }
  case Step::Kind::While:
    return {{"while", toJson(step.buffer)},
            {"condition", blocks[0]},
            {"do", blocks[1]}};
  case Step::Kind::Case:
    return {{"case", toJson(step.buffer)}, {"branches", blocks}};
  }
  return step.number;
}

static std::string printLine(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// One item a line, so that a plan can be read and compared.
template <typename Item>
static std::string printLines(const std::vector<Item> &items,
                              const std::string &indent,
                              const std::vector<std::string> &names = {}) {
  if (items.empty())
    return "[]";
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    Json json = toJson(items[i]);
    if (i < names.size() && !names[i].empty())
      json["name"] = names[i];
    text.append(i == 0 ? "[\n  " : ",\n  ")
        .append(indent)
        .append(printLine(json));
  }
  return text + "\n" + indent + "]";
}

std::string accy::runtime::printPlan(const Plan &plan) {
  return printPlan(plan, Listing());
}

std::string accy::runtime::printPlan(const Plan &plan, const Listing &listing) {
  Json stages = Json::object();
  for (const auto &[name, version] : plan.stages)
    stages[name] = version;
  Json features = Json::array();
  for (const Feature &feature : kFeatures)
    if (feature.isUsedBy(plan))
      features.push_back(feature.name);
  std::string donated;
  if (!plan.donatedArguments.empty())
    donated = ",\n    \"donated\": " + printLine(plan.donatedArguments);
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << "{\n  \"format_version\": " << (features.empty() ? 1 : 2);
  if (!features.empty())
    out << ",\n  \"features\": " << printLine(features);
  if (plan.entry != Plan().entry)
    out << ",\n  \"entry\": " << printLine(plan.entry);
  if (listing.otherBuilds > 0)
    out << ",\n  \"other_builds\": " << listing.otherBuilds;
  if (!listing.cubinHash.empty())
    out << ",\n  \"cubin\": "
        << printLine(
               {{"hash", listing.cubinHash}, {"ptx_hash", listing.ptxHash}});
  out << ",\n  \"target\": " << printLine(plan.target)
      << ",\n  \"stages\": " << printLine(stages);
  if (plan.isSymbolic())
    out << ",\n  \"symbols\": " << printLines(plan.symbols, "  ")
        << ",\n  \"requirements\": " << printLines(plan.requirements, "  ");
  out << ",\n  \"signature\": {"
      << "\n    \"arguments\": "
      << printLines(plan.arguments, "    ", plan.argumentNames)
      << ",\n    \"results\": "
      << printLines(plan.results, "    ", plan.resultNames) << donated
      << "\n  }"
      << ",\n  \"arena_bytes\": " << plan.arenaBytes
      << ",\n  \"slots\": " << printLines(plan.slots, "  ");
  if (plan.arenaBytesAtLaunch)
    out << ",\n  \"arena_bytes_at_launch\": "
        << printLine(toJson(*plan.arenaBytesAtLaunch));
  if (!plan.slotsAtLaunch.empty())
    out << ",\n  \"slots_at_launch\": " << printLines(plan.slotsAtLaunch, "  ");
  out << ",\n  \"constants\": " << printLines(plan.constants, "  ")
      << ",\n  \"launches\": " << printLines(plan.launches, "  ");
  if (!plan.steps.empty())
    out << ",\n  \"steps\": " << printLines(plan.steps, "  ");
  if (plan.assertions)
    out << ",\n  \"assertions\": "
        << printLine({{"flag", toJson(plan.assertions->flag)},
                      {"messages", plan.assertions->messages}});
  if (!plan.steps.empty() || plan.assertions)
    out << ",\n  \"waits\": " << printLine(plan.waits());
  out << "\n}\n";
  return out.str();
}
