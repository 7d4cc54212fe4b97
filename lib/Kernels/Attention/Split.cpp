//===- Split.cpp - The parts of the keys, then their merge ----------------===//

#include "Attention.h"

#include "Splitter.h"

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Accy/Dialect/Accy/TensorBuilder.h"
#include "Accy/Support/AttributeNames.h"

#include <cfloat>

using namespace mlir;
using namespace accy;

/// Reduces the parts' maxima, and `sums` scaled down to the greatest of them.
static ValueRange merge(OpBuilder &builder, Location location,
                        const Coverage &parts, Value maxima, ValueRange sums) {
  TensorBuilder b(builder, location);
  SmallVector<Value> inputs{maxima}, inits{b.real(-FLT_MAX)};
  for (Value sum : sums) {
    inputs.push_back(sum);
    inits.push_back(b.real(0));
  }
  auto reduce =
      ReduceOp::create(builder, location, inputs, inits, ArrayRef<int64_t>{0});
  setCoverages(reduce, kWithinAttrName, parts);
  Block &combiner = addCombinerBlock(reduce.getBody(),
                                     ValueRange(inputs).getTypes(), location);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&combiner);
  ValueRange left = combiner.getArguments().take_front(inputs.size()),
             right = combiner.getArguments().take_back(inputs.size());
  SmallVector<Value> merged{b.make<MaxOp>(left[0], right[0])};
  Value leftFall = b.make<ExpOp>(b.make<SubOp>(left[0], merged[0]));
  Value rightFall = b.make<ExpOp>(b.make<SubOp>(right[0], merged[0]));
  for (size_t number = 1; number < inputs.size(); ++number) {
    Value scaled = b.make<MulOp>(left[number], leftFall);
    merged.push_back(
        b.make<AddOp>(scaled, b.make<MulOp>(right[number], rightFall)));
  }
  YieldOp::create(builder, location, merged);
  return reduce.getResults();
}

void AttentionShape::split(Splitter &splitter) const {
  auto op = cast<AttentionOp>(view.op);
  ImplicitLocOpBuilder &builder = splitter.builder;
  builder.setInsertionPoint(op);
  TensorBuilder b(builder, op.getLoc());
  auto parts = AttentionPartsOp::create(
      builder, op.getQueries(), op.getKeys(), op.getValues(), op.getSides(),
      op.getPrecision(), splitter.schedule.splits);
  Coverage used(splitter.schedule.splits, countCoveredParts(splitter.schedule));
  setCoverages(parts, kWithinAttrName, {streamed, used});
  parts.getBody().takeBody(op.getBody());
  ValueRange stored =
      splitter.launchBulk(WorkKind::Attention, parts.getResults()).getResults();

  auto spread = [&](Value ofRows) {
    return b.broadcast(ofRows, getSizes(stored[0]), {0, 1, 2, 3});
  };
  Value maxima = spread(stored[1]);
  ValueRange wide =
      merge(builder, op.getLoc(), used, maxima, {spread(stored[2]), stored[0]});
  Value divisor = wide[1];
  if (op.getZeroEmptyRows()) {
    Value isEmpty = b.make<CompareOp>(divisor, b.realLike(divisor, 0),
                                      ComparisonDirection::EQ);
    divisor = b.make<SelectOp>(isEmpty, b.realLike(divisor, 1), divisor);
  } else {
    divisor = guardSums(builder, op, divisor);
  }
  Value output = b.make<DivOp>(wide[2], divisor);
  ValueRange narrow = merge(builder, op.getLoc(), used, stored[1], stored[2]);
  Value logSum = b.make<LogOp>(narrow[1]);

  // Outputs share a launch if each of their elements needs the same merge.
  IndexSpace space;
  Index element = space.addPosition(countElements(output)),
        row = space.addPosition(countElements(logSum));
  std::map<std::pair<bool, Index>, SmallVector<size_t>> launches;
  for (OpResult result : op->getResults()) {
    bool isOfRows = result.getResultNumber() > 0;
    auto traced = traceForward(space, {result, isOfRows ? row : element});
    for (auto [number, each] : llvm::enumerate(splitter.outputs))
      if (traced.contains(each))
        launches[{isOfRows, traced[each]}].push_back(number);
  }
  splitter.replace(op, {output, narrow[0], logSum});
  for (ArrayRef<size_t> numbers : llvm::make_second_range(launches)) {
    WorkOp last = splitter.launch(
        WorkKind::Reduction, llvm::map_to_vector(numbers, [&](size_t number) {
          return splitter.outputs[number];
        }));
    for (auto [number, result] : llvm::zip_equal(numbers, last.getResults()))
      splitter.outputs[number] = result;
  }
}
