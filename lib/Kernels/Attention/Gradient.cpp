//===- Gradient.cpp - The gradients of attention, a tile at a time --------===//
//
// Each trip computes a tile of weights again, from the scores and each row's
// maximum and sum, and from that a tile of the products' gradient. A block adds
// those up for the queries or the keys that it holds. No two blocks add to one
// result, so there are no atomics, and every run gives the same bits.
//
//===----------------------------------------------------------------------===//

#include "Generator.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>
#include <numbers>

using namespace mlir;
using namespace accy;

namespace {
class GradientGenerator : AttentionGenerator {
public:
  GradientGenerator(Kernel &kernel, const AttentionShape &shape,
                    const Index &number)
      : AttentionGenerator(kernel, shape, number),
        op(cast<AttentionGradOp>(view.op)) {}
  void run();

private:
  /// One result, as the sum of a tile times a streamed tensor.
  struct Accumulated {
    Value result;
    Multiplier multiplier;
    Streamed matrix;
    bool takesWeights;
  };
  bool needsScoresGrad() const { return shape.goal != Goal::ValuesGrad; }
  Values loadRows(const Index &first);
  Value weigh(Value score, ValueRange row);
  Values differentiate(const Trip &trip, Values rows);

  AttentionGradOp op;
  /// The operands of the scores' product, then of the weights' gradient.
  SmallVector<std::pair<HeldOperand, Streamed>, 2> pairs;
};
} // namespace

/// For some rows: what their scores are shifted by, in one or two steps, and
/// their delta.
Values GradientGenerator::loadRows(const Index &first) {
  int ofRows = shape.holdsKeys() ? 1 : 0;
  Type type = tile::getTileType(Point::along(ofRows, scorer.shape[ofRows], 1),
                                builder.getF32Type(),
                                scorer.layouts.sums.collapse(1 - ofRows));
  return tiles.map(
      SmallVector<Type>(1 + !shape.takesLogSumExp + needsScoresGrad(), type),
      ofRows ? Place{0, first} : Place{first, 0},
      Point::along(ofRows, shape.rows, 1), {}, {},
      [&](const Place &place, ValueRange) {
        auto read = [&](Value tensor) {
          return kernel.elements.emit(
              tensor,
              shape.locateRow(builder.space, batch, place[ofRows], 0, 1))[0];
        };
        Value logSum = takeMaximum(read(op.getLogSum()), getConstant(0));
        Values row{read(op.getMaximum()), logSum};
        if (shape.takesLogSumExp)
          row = {add(row[0], logSum)};
        if (needsScoresGrad())
          row.push_back(read(op.getDelta()));
        return row;
      });
}

/// What depends on the row alone is computed once for all its scores.
Value GradientGenerator::weigh(Value score, ValueRange row) {
  Value rest = row[0];
  if (!shape.takesLogSumExp) {
    score = subtract(score, row[0]);
    rest = row[1];
  }
  if (!mayApproximate())
    return math::ExpOp::create(builder, subtract(score, rest));
  Value slope = getConstant(std::numbers::log2e);
  if (shape.takesLogSumExp && !kernel.target.fastMath)
    return exp2(multiply(subtract(score, rest), slope));
  // An empty row's maximum is the least f32, which has no finite multiple.
  Value shift = multiply(takeMaximum(rest, getConstant(-FLT_MAX / 2)),
                         getConstant(-std::numbers::log2e));
  return exp2(math::FmaOp::create(builder, score, slope, shift));
}

/// The weights, and then the gradient of the products or of the scores. Without
/// `rows`, they are the streamed ones, and load while the products run.
Values GradientGenerator::differentiate(const Trip &trip, Values rows) {
  Values inputs;
  for (auto &[held, streamed] : pairs)
    inputs.push_back(startProduct(held, streamed, trip));
  if (rows.empty())
    rows = loadRows(trip.origin.column);
  for (Value &product : inputs)
    product = tile::AwaitOp::create(builder, product);
  llvm::append_range(inputs, rows);
  return mapScores(
      trip, pairs.size(), inputs, 0, [&](ValueRange all, RegionReader read) {
        ValueRange row = all.drop_front(pairs.size());
        kernel.elements.bindEverywhere(view.getProduct(), all[0]);
        Value weight = weigh(read(view.getScore()), row);
        auto applyFactor = [&](Value value) {
          return view.getFactor() ? multiply(value, read(view.getFactor()))
                                  : value;
        };
        Values results{applyFactor(weight)};
        if (!needsScoresGrad())
          return results;
        Value grad =
            multiply(weight, subtract(applyFactor(all[1]), row.back()));
        kernel.elements.bindEverywhere(view.getBody().getArgument(1), grad);
        results.push_back(shape.goal == Goal::ScoresGrad
                              ? grad
                              : read(view.getBody().back().getOperand(1)));
        return results;
      });
}

void GradientGenerator::run() {
  SmallVector<std::pair<Value, Value>> operands{
      {op.getQueries(), op.getKeys()}};
  if (needsScoresGrad())
    operands.emplace_back(op.getOutputGrad(), op.getValues());
  for (auto &[held, streamed] : operands) {
    if (shape.holdsKeys())
      std::swap(held, streamed);
    pairs.emplace_back().second = stream(streamed, /*contractsDepth=*/true);
  }
  SmallVector<Accumulated, 2> sums;
  Values running;
  for (auto [result, tensor] :
       {std::pair<Value, Value>(op.getValuesGrad(), op.getOutputGrad()),
        {op.getKeysGrad(), op.getQueries()},
        {op.getQueriesGrad(), op.getKeys()}}) {
    if (result.use_empty())
      continue;
    sums.push_back({result, getAccumulator(getSizes(tensor).back()),
                    stream(tensor, /*contractsDepth=*/false),
                    result == op.getValuesGrad()});
    running.push_back(tiles.getZeros(sums.back().multiplier));
  }
  for (auto [pair, tensors] : llvm::zip_equal(pairs, operands))
    pair.first = hold(tensors.first);
  Values heldRows = shape.holdsKeys() ? Values() : loadRows(firstHeld);

  // Each block has one tile. A loop that stored it could not load ahead.
  if (shape.goal == Goal::ScoresGrad) {
    Value grad =
        sweep({tiles.getZeros(scorer)}, 0, [&](const Trip &trip, ValueRange) {
          return Values{differentiate(trip, heldRows).back()};
        })[0];
    return tiles.storeResult(
        bounds,
        [&](const Index &row, const Index &key) -> Element {
          return {op.getScoresGrad(),
                  shape.locateRow(builder.space, batch, row, key, view.keys)};
        },
        {firstHeld, part * kernel.schedule.tileN}, grad);
  }

  running =
      sweep(running, sums.size(), [&](const Trip &trip, ValueRange carried) {
        Values computed = differentiate(trip, heldRows);
        Values next = llvm::map_to_vector(sums, [&](const Accumulated &each) {
          return prepareWeights(each.multiplier, each.takesWeights
                                                     ? computed.front()
                                                     : computed.back());
        });
        for (auto [each, value, sum] : llvm::zip_equal(sums, next, carried))
          value = accumulate(each.multiplier, value, each.matrix, trip, sum);
        return next;
      });
  for (auto [each, sum] : llvm::zip_equal(sums, running))
    storeHeld(each.result, getSizes(each.result).back(), sum);
}

void accy::emitGradient(Kernel &kernel, const AttentionShape &shape) {
  forEachHeldTile(kernel, shape, [&](const Index &number) {
    GradientGenerator(kernel, shape, number).run();
  });
}
