//===- Raise.cpp - Plain ops become accy.attention and its gradient -------===//
//
// The new ops are built beside the old ones, and take over only if all of that
// succeeds. Whichever are then unused are erased.
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

#include "Match.h"
#include "Spans.h"

#include "Accy/Builders/TileLoops.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace accy;

bool accy::mayRound(const Planning &planning) {
  return planning.target.fastMath ||
         getMode(planning.options.fuseAttention) == Mode::Require;
}

/// Whether all that reads the tensor, through views, rounds it to `type`.
static bool isOnlyRoundedTo(Value tensor, Type type) {
  while (tensor.hasOneUse() && isa<ViewOpInterface>(*tensor.user_begin()))
    tensor = tensor.user_begin()->getResult(0);
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    return isa<ConvertOp>(user) &&
           getElementTypeOrSelf(user->getResult(0)) == type;
  });
}

/// Attention of 16-bit queries, keys and values is 16-bit attention, even if a
/// promotion left its weights in f32. Unless `mayRound`, those are rounded only
/// where the result is rounded as coarsely.
Type accy::chooseType(const FoundAttention &found, bool mayRound) {
  const Product &product = found.frame.product;
  SmallVector<Value> operands{product.left, product.right};
  SmallVector<std::pair<SquareDot, Value>, 1> weighings;
  for (const FoundOutput &output : found.outputs) {
    operands.push_back(output.dot.other.tensor);
    weighings.emplace_back(output.dot, output.output.tensor);
  }
  // Transposed weights alone may weigh something that is no gradient at all.
  if (const std::optional<FoundGradient> &gradient = found.gradient)
    operands.push_back(gradient->values.tensor ? gradient->values.tensor
                                               : gradient->outputGrad.tensor);
  if (found.outputs.empty() && found.gradient->ofValues)
    weighings.emplace_back(*found.gradient->ofValues,
                           found.gradient->ofValues->result.tensor);

  auto isF64 = [](Value tensor) {
    return getElementTypeOrSelf(tensor).isF64();
  };
  if (!isWideFloat(found.frame.score.tensor) ||
      isF64(found.frame.score.tensor) ||
      (isF64(found.scores.tensor) && !mayRound) ||
      llvm::any_of(operands, isF64))
    return nullptr;
  Type f32 = Float32Type::get(product.left.getContext()), half;
  for (Value operand : operands) {
    Type type = getElementTypeOrSelf(operand);
    Type source = type.isF32() ? getTypeBeforeConversion(operand) : type;
    if (getElementBytes(source) == 1)
      continue;
    if (!source.isFloat(16) || (half && half != source))
      return f32;
    half = source;
  }
  for (auto &[dot, result] : weighings) {
    Type weights = getElementTypeOrSelf(dot.square.tensor);
    if (!half && weights.isFloat(16))
      half = weights;
    if (weights != half && (dot.op.getPrecision() == Precision::Highest ||
                            !(mayRound || isOnlyRoundedTo(result, half))))
      return f32;
  }
  return half ? half : f32;
}

/// The strictest of the dots'.
static Precision choosePrecision(const FoundAttention &found) {
  DotGeneralOp first = found.frame.product.op, last = found.last;
  if (first.getPrecision() == last.getPrecision())
    return first.getPrecision();
  return llvm::is_contained({first.getPrecision(), last.getPrecision()},
                            Precision::Highest)
             ? Precision::Highest
             : Precision::Default;
}

namespace {
class Raiser {
public:
  Raiser(FoundAttention &found, Type type)
      : found(found), frame(found.frame), type(type), builder(found.last),
        b(builder, found.last.getLoc()) {}

  LogicalResult run();

private:
  /// A region under construction, and the sides that it reads.
  struct Body {
    Region region;
    SmallVector<Value> sides;
    std::map<std::pair<void *, Index>, Value> arguments;
    DenseMap<Value, Value> scalars;
  };
  using Coordinates = SmallVector<Coordinate, 4>;

  Coordinates ofRows() { return {frame.batch, frame.head, frame.query}; }
  Coordinates ofScores() {
    return {frame.batch, frame.head, frame.query, frame.key};
  }
  Coordinates ofQueries(int64_t depth) {
    return {frame.batch, frame.head, frame.query, frame.getColumn(depth)};
  }
  Coordinates ofKeys(int64_t depth) {
    return {frame.batch, frame.key, frame.getColumn(depth)};
  }
  Value arrange(const Element &element, const Coordinates &coordinates,
                Type wanted = {});
  Value arrangeOperand(Element element, const Coordinates &coordinates);
  void replace(const Element &old, const Coordinates &coordinates, Value with);

  void start(Body &body, unsigned leading);
  /// The region has no op yet, from which a builder could take its context.
  OpBuilder enter(Body &body) {
    OpBuilder inside = builder;
    inside.setInsertionPointToEnd(&body.region.front());
    return inside;
  }
  Value readSide(Body &body, const Element &element);
  Value scalarize(Body &body, Value tensor);
  Value scalarize(Body &body, const Factor &factor);
  void finish(Body &body, SmallVector<Value> yielded, const Factor &factor);

  AttentionOp buildForward(Value values, const Factor &factor, bool zeroes);
  Value buildDelta(AttentionOp forward, Value outputGrad);
  void buildGradient(AttentionOp forward);
  bool formsCycle();

  FoundAttention &found;
  Frame &frame;
  Type type;
  OpBuilder builder;
  TensorBuilder b;
  Value queries, keys;
  Coverages within = findWithin(found).value_or(Coverages());
  bool hasFailed = false;
  llvm::MapVector<Value, Value> replacements;
};
} // namespace

Value Raiser::arrange(const Element &element, const Coordinates &coordinates,
                      Type wanted) {
  Element source = element;
  if (wanted)
    source.tensor = b.convert(element.tensor, wanted);
  std::optional<Rearrangement> views =
      Rearrangement::find(frame.space, source, coordinates);
  if (!found.dying.contains(element.tensor)) {
    if (views)
      return views->apply(b);
    // A gather is slow, so it is left to the last matcher.
    if (!frame.underWeights.empty())
      if (Value gathered = gatherElements(b, frame.space, source, coordinates))
        return gathered;
  }
  // Something of the right type lets the rest go on.
  hasFailed = true;
  Type stored = getElementTypeOrSelf(source.tensor);
  auto shape =
      llvm::map_to_vector(coordinates, std::mem_fn(&Coordinate::extent));
  return b.splat(RankedTensorType::get(shape, stored),
                 builder.getZeroAttr(stored));
}

/// Takes an operand as it was before it was widened.
Value Raiser::arrangeOperand(Element element, const Coordinates &coordinates) {
  SmallVector<Operation *> views;
  Value source = element.tensor;
  for (; source.getDefiningOp<ViewOpInterface>();
       source = views.back()->getOperand(0))
    views.push_back(source.getDefiningOp());
  auto widening = source.getDefiningOp<ConvertOp>();
  if (!getElementTypeOrSelf(source).isF32() || type.isF32() || !widening ||
      found.dying.contains(element.tensor))
    return arrange(element, coordinates, type);
  Value narrow = b.convert(widening.getOperand(), type);
  for (Operation *view : llvm::reverse(views)) {
    Operation *clone = builder.clone(*view);
    clone->setOperand(0, narrow);
    narrow = clone->getResult(0);
    narrow.setType(getTensorType(narrow).clone(type));
  }
  return arrange({narrow, element.position}, coordinates);
}

void Raiser::replace(const Element &old, const Coordinates &coordinates,
                     Value with) {
  std::optional<Rearrangement> views =
      Rearrangement::find(frame.space, old, coordinates);
  with = views ? views->invert(b, with) : nullptr;
  hasFailed |= !with;
  if (with)
    replacements[old.tensor] =
        b.convert(with, getElementTypeOrSelf(old.tensor));
}

//===----------------------------------------------------------------------===//
// Regions
//===----------------------------------------------------------------------===//

void Raiser::start(Body &body, unsigned leading) {
  Block &block = body.region.emplaceBlock();
  for (unsigned number = 0; number < leading; ++number)
    block.addArgument(RankedTensorType::get({}, builder.getF32Type()),
                      found.last.getLoc());
}

Value Raiser::readSide(Body &body, const Element &element) {
  OpBuilder inside = enter(body);
  auto scalar = RankedTensorType::get({}, getElementTypeOrSelf(element.tensor));
  auto [source, position] = skipViews(frame.space, element);
  if (Attribute splat = getSplatValue(source))
    return TensorBuilder(inside, source.getLoc()).splat(scalar, splat);
  Value &argument = body.arguments[{source.getAsOpaquePointer(), position}];
  if (!argument) {
    body.sides.push_back(arrange(element, ofScores()));
    argument = body.region.addArgument(scalar, source.getLoc());
  }
  return argument;
}

Value Raiser::scalarize(Body &body, Value tensor) {
  if (Value known = body.scalars.lookup(tensor))
    return known;
  Operation *op = tensor.getDefiningOp();
  OpBuilder inside = enter(body);
  TensorBuilder scalars(inside, op->getLoc());
  bool isProduct = tensor == frame.score.tensor;
  Value result;
  if (isProduct ||
      (found.gradient && found.gradient->scoresGrads.contains(tensor))) {
    result = scalars.convert(body.region.getArgument(isProduct ? 0 : 1),
                             getElementTypeOrSelf(tensor));
  } else {
    auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      return frame.squares.contains(operand)
                 ? scalarize(body, operand)
                 : readSide(body, {operand, frame.squares[tensor]});
    });
    result = isa<ViewOpInterface>(op) ? operands[0]
                                      : scalars.cloneElementwise(op, operands);
  }
  return body.scalars[tensor] = result;
}

/// In f32 throughout: a factor that is rounded by itself would bias all
/// weights.
Value Raiser::scalarize(Body &body, const Factor &factor) {
  Operation *op = factor.to.getDefiningOp();
  OpBuilder inside = enter(body);
  TensorBuilder scalars(inside, op->getLoc());
  if (factor.to == factor.from)
    return scalars.real(1);
  if (keepsValues(op))
    return scalarize(body, {factor.from, op->getOperand(0)});
  auto operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    if (frame.squares.contains(operand))
      return scalarize(body, {factor.from, operand});
    Value side = readSide(body, {operand, frame.squares[factor.to]});
    return isWideFloat(side) ? scalars.convert(side, builder.getF32Type())
                             : side;
  });
  return inside
      .create(op->getLoc(), op->getName().getIdentifier(), operands,
              operands.back().getType(), op->getAttrs())
      ->getResult(0);
}

void Raiser::finish(Body &body, SmallVector<Value> yielded,
                    const Factor &factor) {
  if (factor.from != factor.to)
    yielded.push_back(scalarize(body, factor));
  OpBuilder inside = enter(body);
  for (Value &value : yielded)
    value = TensorBuilder(inside, value.getLoc())
                .convert(value, builder.getF32Type());
  YieldOp::create(inside, found.last.getLoc(), yielded);
}

//===----------------------------------------------------------------------===//
// Ops
//===----------------------------------------------------------------------===//

AttentionOp Raiser::buildForward(Value values, const Factor &factor,
                                 bool zeroes) {
  Body body;
  start(body, 1);
  finish(body, {scalarize(body, found.scores.tensor)}, factor);
  auto op =
      AttentionOp::create(builder, found.last.getLoc(), queries, keys, values,
                          body.sides, choosePrecision(found), zeroes);
  op.getBody().takeBody(body.region);
  setCoverages(op, kWithinAttrName, within[0]);
  if (Attribute former = found.last->getAttr(kFormerWorkAttrName))
    op->setAttr(kFormerWorkAttrName, former);
  return op;
}

/// Each row's sum of output_grad * output.
Value Raiser::buildDelta(AttentionOp forward, Value outputGrad) {
  const FoundGradient &gradient = *found.gradient;
  Type f32 = builder.getF32Type();
  Value output;
  if (gradient.forward) {
    // The form in which the program keeps the output is in memory anyway.
    Element kept = gradient.forward->output;
    while (kept.tensor.hasOneUse() && keepsValues(*kept.tensor.user_begin())) {
      Operation *user = *kept.tensor.user_begin();
      std::optional<Index> next =
          getResultPosition(frame.space, user, kept.position);
      if (!next || isa<ReverseOp>(user) ||
          getElementBytes(user->getResult(0).getType()) < getElementBytes(type))
        break;
      kept = {user->getResult(0), *next};
    }
    output = arrange(kept, ofQueries(gradient.depth));
  } else {
    output = b.convert(forward.getOutput(), type);
  }
  Value delta = b.reduce<AddOp>(
      b.make<MulOp>(b.convert(outputGrad, f32), b.convert(output, f32)),
      b.real(0), 3);
  if (gradient.logSumExpGrad.tensor)
    delta =
        b.make<SubOp>(delta, arrange(gradient.logSumExpGrad, ofRows(), f32));
  Value logSum = forward.getLogSum();
  Value isEmpty = b.make<CompareOp>(logSum, b.realLike(logSum, -INFINITY),
                                    ComparisonDirection::EQ);
  return b.make<SelectOp>(isEmpty, b.realLike(delta, 0), delta);
}

void Raiser::buildGradient(AttentionOp forward) {
  const FoundGradient &gradient = *found.gradient;
  const std::optional<SquareDot> &linear =
      gradient.ofQueries ? gradient.ofQueries : gradient.ofKeys;
  Operation *first = nullptr;
  for (const auto &dot :
       {gradient.ofQueries, gradient.ofKeys, gradient.ofValues})
    if (dot && (!first || dot->op->isBeforeInBlock(first)))
      first = dot->op;
  if (first && (!forward || forward->isBeforeInBlock(first)))
    builder.setInsertionPoint(first);

  if (!forward) {
    auto shape = RankedTensorType::get(
        {frame.batch.extent, frame.key.extent, gradient.depth}, type);
    forward = buildForward(
        gradient.values.tensor
            ? arrangeOperand(gradient.values, ofKeys(gradient.depth))
            : b.splat(shape, builder.getZeroAttr(type)),
        gradient.factor, /*zeroes=*/true);
  }
  Value outputGrad =
      arrangeOperand(gradient.outputGrad, ofQueries(gradient.depth));
  Value delta = gradient.values.tensor ? buildDelta(forward, outputGrad)
                                       : b.realLike(forward.getLogSum(), 0);
  Body body;
  start(body, 2);
  finish(body,
         {scalarize(body, found.scores.tensor),
          linear ? scalarize(body, linear->square.tensor)
                 : body.region.getArgument(1)},
         gradient.factor);
  auto op = AttentionGradOp::create(builder, found.last.getLoc(), queries, keys,
                                    forward.getValues(), outputGrad,
                                    forward.getMaximum(), forward.getLogSum(),
                                    delta, body.sides, forward.getPrecision());
  op.getBody().takeBody(body.region);

  setCoverages(op, kWithinAttrName, within);
  int64_t depth = frame.product.depth;
  if (gradient.ofQueries)
    replace(gradient.ofQueries->result, ofQueries(depth), op.getQueriesGrad());
  if (gradient.ofKeys)
    replace(gradient.ofKeys->result, ofKeys(depth), op.getKeysGrad());
  if (gradient.ofValues)
    replace(gradient.ofValues->result, ofKeys(gradient.depth),
            op.getValuesGrad());
  for (Value tensor : gradient.scoresGrads)
    replace({tensor, frame.squares[tensor]}, ofScores(), op.getScoresGrad());
  if (!gradient.forward && found.outputs.empty())
    for (const Element &row : found.logSumExps)
      replace(row, ofRows(),
              b.make<AddOp>(forward.getMaximum(), forward.getLogSum()));
}

/// Whether a new op would read its own result, as it would if the values were
/// computed from the logsumexp.
bool Raiser::formsCycle() {
  enum class State : uint8_t { Open, Done };
  DenseMap<Operation *, State> states;
  SmallVector<std::pair<Operation *, unsigned>> stack;
  auto enter = [&](Value value) {
    Operation *op = value.getDefiningOp();
    // What stands before the softmax cannot depend on it.
    if (!op || op->isBeforeInBlock(found.maximum))
      return true;
    auto [entry, isNew] = states.try_emplace(op, State::Open);
    if (isNew)
      stack.emplace_back(op, 0);
    return isNew || entry->second == State::Done;
  };
  for (Value root : llvm::make_second_range(replacements)) {
    for (enter(root); !stack.empty();) {
      auto &[op, next] = stack.back();
      if (next == op->getNumOperands()) {
        states[stack.pop_back_val().first] = State::Done;
        continue;
      }
      Value operand = op->getOperand(next++);
      Value replacement = replacements.lookup(operand);
      if (!enter(replacement ? replacement : operand))
        return true;
    }
  }
  return false;
}

LogicalResult Raiser::run() {
  queries = arrangeOperand(frame.queryElement, ofQueries(frame.product.depth));
  keys = arrangeOperand(frame.keyElement, ofKeys(frame.product.depth));
  AttentionOp differentiated;
  for (const FoundOutput &output : found.outputs) {
    AttentionOp op =
        buildForward(arrangeOperand(output.dot.other, ofKeys(output.dot.depth)),
                     output.factor, output.zeroesEmptyRows);
    replace(output.output, ofQueries(output.dot.depth), op.getOutput());
    if (&output == found.outputs.begin())
      for (const Element &row : found.logSumExps)
        replace(row, ofRows(), b.make<AddOp>(op.getMaximum(), op.getLogSum()));
    if (found.gradient && found.gradient->forward == &output)
      differentiated = op;
  }
  if (found.gradient)
    buildGradient(differentiated);
  if (hasFailed || formsCycle())
    return failure();
  for (auto [old, with] : replacements)
    old.replaceAllUsesWith(with);
  sortTopologically(found.last->getBlock());
  return success();
}

std::string accy::findRefusal(const FoundAttention &found, Target target,
                              bool mayRound) {
  if (!found.refusal.empty())
    return found.refusal.str();
  if (!findWithin(found))
    return "it sums over a dynamic size other than its keys and queries";
  Type type = chooseType(found, mayRound);
  if (!type)
    return "its products are not of f32 or of narrower floats";
  int64_t depth = found.gradient ? found.gradient->depth : 0;
  for (const FoundOutput &output : found.outputs)
    depth = std::max(depth, output.dot.depth);
  return findLimit({type, choosePrecision(found), found.frame.product.depth,
                    depth, found.gradient.has_value()},
                   target);
}

static void raiseMatches(
    Block &block, Target target, bool mayRound, DecisionLog *log,
    function_ref<std::unique_ptr<FoundAttention>(DotGeneralOp)> match) {
  DenseSet<Operation *> raised;
  bool hasDeadOps = false;
  for (DotGeneralOp dot : llvm::to_vector(block.getOps<DotGeneralOp>())) {
    std::unique_ptr<FoundAttention> found = match(dot);
    if (!found || raised.contains(found->maximum) ||
        !findRefusal(*found, target, mayRound).empty())
      continue;
    hasDeadOps = true;
    Type type = chooseType(*found, mayRound);
    if (failed(Raiser(*found, type).run()))
      continue;
    raised.insert(found->maximum);
    if (log && llvm::any_of(found->outputs, [&](const FoundOutput &output) {
          return getElementBytes(output.dot.square.tensor.getType()) >
                 getElementBytes(type);
        }))
      log->add(found->last, "tensor-cores", true,
               "the attention's weights are rounded to the type of its values");
  }
  if (hasDeadOps)
    tile::eraseDeadOps(block.getParentOp());
}

void accy::raiseAttention(Block &block, Target target, bool mayRound,
                          DecisionLog *log) {
  for (auto *match : {matchAttention, matchFromWeights})
    raiseMatches(block, target, mayRound, log, match);
}
