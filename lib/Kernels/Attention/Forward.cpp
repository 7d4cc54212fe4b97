//===- Forward.cpp - Softmax between two products, a tile at a time -------===//
//
// For each tile of keys, the running maximum of each row may rise; the sum of
// the weights and the output so far are then scaled down to match. The division
// comes last.
//
//===----------------------------------------------------------------------===//

#include "Generator.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace accy;

namespace {
class OutputGenerator : AttentionGenerator {
public:
  OutputGenerator(Kernel &kernel, const AttentionShape &shape,
                  const Index &number);
  void run();

private:
  Value computeScores(const Trip &trip, Value pending);
  Values weighTile(const Trip &trip, Value pending, ValueRange running);
  Values sweepOverlapped(ValueRange running);
  void storeResults(Value maximum, Value sum, Value sums);
  bool mayRemoveScale() const;
  Value removeScale(Value score, double &factor);
  Value decay(Value oldMaximum, Value maximum);
  Value weigh(Value score, Value maximum);

  Multiplier output;
  RankedTensorType rowType;
  /// The positive factor that is left out of the scores and their maxima.
  std::optional<double> scale;
  HeldOperand queries;
  Streamed keys, values;
};
} // namespace

OutputGenerator::OutputGenerator(Kernel &kernel, const AttentionShape &shape,
                                 const Index &number)
    : AttentionGenerator(kernel, shape, number),
      output(getAccumulator(view.valueDepth)),
      rowType(tile::getTileType({kernel.schedule.tileM, 1},
                                builder.getF32Type(),
                                scorer.layouts.sums.collapse(1))) {}

/// A maximum that is stored must be one of the scores exactly, as it is not
/// where a finite fill or a rounding is scaled back.
bool OutputGenerator::mayRemoveScale() const {
  if (!kernel.target.fastMath || view.op->getResult(1).use_empty())
    return kernel.target.fastMath;
  Value score = view.getScore();
  for (int scales = 0; Operation *op = score.getDefiningOp();) {
    auto computed = llvm::filter_to_vector(
        op->getOperands().drop_front(isa<SelectOp>(op)), [&](Value operand) {
          std::optional<double> number = getSplatNumber(operand);
          return !number || (isa<SelectOp>(op) && number != -INFINITY);
        });
    if (!isa<SelectOp, MulOp>(op) || computed.size() != 1 ||
        (scales += isa<MulOp>(op)) > 1)
      return false;
    score = computed[0];
  }
  return score == view.getProduct();
}

static std::optional<double> matchConstant(Value value) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    value = widened.getIn();
  FloatAttr constant;
  if (!matchPattern(value, m_Constant(&constant)))
    return std::nullopt;
  return constant.getValueAsDouble();
}

/// `score` as an f32, less a constant factor, by which `factor` is multiplied.
Value OutputGenerator::removeScale(Value score, double &factor) {
  Operation *op = score.getDefiningOp();
  if (isa_and_present<arith::ExtFOp>(op))
    return removeScale(op->getOperand(0), factor);
  bool divides = isa_and_present<arith::DivFOp>(op);
  bool scales = divides || isa_and_present<arith::MulFOp>(op);
  for (unsigned side = divides; scales && side < 2; ++side) {
    double constant = matchConstant(op->getOperand(side)).value_or(0);
    double total = factor * (divides ? 1 / constant : constant);
    if (total >= 0x1p-8 && total <= 0x1p8)
      return removeScale(op->getOperand(1 - side), factor = total);
  }
  // A mask is a choice between a score and a constant.
  for (unsigned side = 1; isa_and_present<arith::SelectOp>(op) && side < 3;
       ++side) {
    std::optional<double> hidden = matchConstant(op->getOperand(side));
    if (!hidden || *hidden > 0)
      continue;
    double outer = factor;
    Values operands = op->getOperands();
    operands[3 - side] = removeScale(operands[3 - side], factor);
    double unscaled = *hidden * outer / factor;
    operands[side] = getConstant(
        std::isinf(unscaled) ? unscaled : std::max<double>(unscaled, -FLT_MAX));
    return builder.select(operands[0], operands[1], operands[2]);
  }
  return buildScalarConvert(builder, score.getLoc(), score, score.getType(),
                            builder.getF32Type());
}

/// What the weights so far are multiplied by when a row's maximum rises.
Value OutputGenerator::decay(Value oldMaximum, Value maximum) {
  Value fall = subtract(oldMaximum, maximum);
  if (!mayApproximate())
    return math::ExpOp::create(builder, fall);
  return exp2(
      multiply(fall, getConstant(scale.value_or(1) * std::numbers::log2e)));
}

/// exp(score - maximum). Fast math takes one fma and one ex2 for each score.
Value OutputGenerator::weigh(Value score, Value maximum) {
  if (!scale)
    return decay(score, maximum);
  // The fma sees the rounding error of slope * maximum. Where that could
  // overflow a weight, scores are too far apart for the slope to matter, and a
  // power of two makes the product exact.
  double exact = *scale * std::numbers::log2e;
  Value isHuge = arith::CmpFOp::create(builder, arith::CmpFPredicate::OGT,
                                       math::AbsFOp::create(builder, maximum),
                                       getConstant(0x1p27 / exact));
  Value slope = builder.select(
      isHuge, getConstant(std::exp2(std::min(0, std::ilogb(exact)))),
      getConstant(exact));
  Value shift = multiply(arith::NegFOp::create(builder, maximum), slope);
  return exp2(math::FmaOp::create(builder, score, slope, shift));
}

Value OutputGenerator::computeScores(const Trip &trip, Value pending) {
  Value products = tile::AwaitOp::create(builder, pending);
  return mapScores(
      trip, 1, products, -INFINITY, [&](ValueRange product, RegionReader read) {
        kernel.elements.bindEverywhere(view.getProduct(), product[0]);
        Value score = read(view.getScore());
        if (!mayRemoveScale())
          return Values{score};
        double factor = 1;
        score = removeScale(score, factor);
        // Both loops must measure their scores in one unit.
        scale = scale.value_or(factor);
        return Values{factor == *scale
                          ? score
                          : multiply(score, getConstant(factor / *scale))};
      })[0];
}

/// Takes and gives each row's maximum, each thread's share of its sum of
/// weights, and its output. Before the output it gives the tile's weights,
/// which are not in that yet.
Values OutputGenerator::weighTile(const Trip &trip, Value pending,
                                  ValueRange running) {
  Value scores = computeScores(trip, pending);
  auto apply = [&](Value left, Value right,
                   Value (OutputGenerator::*body)(Value, Value)) {
    return tiles.map(left.getType(), {left, right}, [&](ValueRange both) {
      return (this->*body)(both[0], both[1]);
    });
  };
  Value greatest = tiles.reduce(scores, [&](Value left, Value right) {
    return takeMaximum(left, right);
  });
  Value maximum = apply(running[0], greatest, &OutputGenerator::takeMaximum);
  Value fall = apply(running[0], maximum, &OutputGenerator::decay);
  Value weights = apply(scores, maximum, &OutputGenerator::weigh);
  Value added = tiles.reduce(
      weights, [&](Value left, Value right) { return add(left, right); },
      /*partial=*/true);
  Value sum = apply(apply(running[1], fall, &OutputGenerator::multiply), added,
                    &OutputGenerator::add);
  Value sums = apply(tile::AwaitOp::create(builder, running.back()), fall,
                     &OutputGenerator::multiply);
  if (Value factor = view.getFactor())
    weights = mapScores(trip, 1, weights, 0,
                        [&](ValueRange weight, RegionReader read) {
                          return Values{multiply(weight[0], read(factor))};
                        })[0];
  return {maximum, sum, prepareWeights(output, weights), sums};
}

/// Each trip adds the values of the tile before it, while it takes its own
/// softmax. Loops of at most one trip start and end that.
Values OutputGenerator::sweepOverlapped(ValueRange running) {
  int64_t width = kernel.schedule.tileN;
  Values state{running[0], running[1],
               tiles.splat(output.getLeftType(width),
                           builder.getZeroAttr(output.types.left)),
               running[2]};
  auto start = [&](const Trip &trip, ValueRange carried) {
    return weighTile(trip, startProduct(queries, keys, trip), carried);
  };
  auto overlap = [&](const Trip &trip, ValueRange carried) {
    Value pending = startProduct(queries, keys, trip);
    Trip before{trip.origin + Point{0, -width}, false};
    Value sums = accumulate(output, carried[2], values, before, carried[3]);
    return weighTile(trip, pending, {carried[0], carried[1], sums});
  };
  auto finish = [&](const Trip &trip, ValueRange sums) {
    return Values{accumulate(output, state[2], values, trip, sums[0])};
  };
  state = sweepWhole(wholeBegin, builder.min(wholeBegin + 1, wholeEnd), state,
                     0, start);
  state = sweepWhole(wholeBegin + 1, wholeEnd, state, 0, overlap);
  Index last = builder.max(wholeEnd - 1, wholeBegin);
  return {state[0], state[1],
          sweepWhole(last, wholeEnd, state[3], 1, finish)[0]};
}

void OutputGenerator::storeResults(Value maximum, Value sum, Value sums) {
  auto isZero = [&](Value total) {
    return arith::CmpFOp::create(builder, arith::CmpFPredicate::OEQ, total,
                                 getConstant(0));
  };
  if (scale)
    maximum = tiles.map(rowType, {maximum, sum}, [&](ValueRange row) {
      return builder.select(isZero(row[1]), row[0],
                            multiply(row[0], getConstant(*scale)));
    });
  if (auto whole = dyn_cast<AttentionOp>(view.op)) {
    // A row of -inf has the sum 0, and so gives NaN unless the op guards it.
    sums = tiles.map(output.getSumsType(), {sums, sum}, [&](ValueRange row) {
      Value inverse = arith::DivFOp::create(builder, getConstant(1), row[1]);
      if (whole.getZeroEmptyRows())
        inverse = builder.select(isZero(row[1]), getConstant(0), inverse);
      else if (Size count = shape.streamed.count(); count.getLeast() == 0)
        inverse =
            builder.select(builder.isBelow(0, count), inverse, getConstant(0));
      return multiply(row[0], inverse);
    });
    sum = tiles.map(rowType, sum, [&](ValueRange total) {
      return math::LogOp::create(builder, total[0]);
    });
  }
  storeHeld(view.op->getResult(1), 1, maximum);
  storeHeld(view.op->getResult(2), 1, sum);
  storeHeld(view.op->getResult(0), view.valueDepth, sums);
}

void OutputGenerator::run() {
  keys = stream(view.getKeys(), /*contractsDepth=*/true);
  values = stream(view.getValues(), /*contractsDepth=*/false);
  queries = hold(view.getQueries());
  // With a finite maximum, a score of -inf weighs 0 even before any other.
  Values running{tiles.splat(rowType, builder.getF32FloatAttr(-FLT_MAX)),
                 tiles.splat(tile::ReduceOp::getResultType(scorer.getSumsType(),
                                                           /*partial=*/true),
                             builder.getF32FloatAttr(0)),
                 tiles.getZeros(output)};
  auto attend = [&](const Trip &trip, ValueRange carried) -> Values {
    Values next = weighTile(trip, startProduct(queries, keys, trip), carried);
    return {next[0], next[1],
            accumulate(output, next[2], values, trip, next[3])};
  };
  running = kernel.schedule.overlap
                ? sweepEdges(sweepOverlapped(running), 1, attend)
                : sweep(running, 1, attend);
  Value sum = tiles.reduce(
      running[1], [&](Value left, Value right) { return add(left, right); });
  storeResults(running[0], sum, running[2]);
}

void accy::emitOutput(Kernel &kernel, const AttentionShape &shape) {
  forEachHeldTile(kernel, shape, [&](const Index &number) {
    OutputGenerator(kernel, shape, number).run();
  });
}
