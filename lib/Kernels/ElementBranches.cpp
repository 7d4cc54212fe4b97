//===- ElementBranches.cpp - Elements that are computed under a branch ----===//

#include "Accy/Analysis/SizeMask.h"
#include "Accy/Dialect/Accy/Symbolic.h"
#include "ElementEmitter.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace accy;

Values ElementEmitter::emitIn(Branch &branch, ValueRange otherwise,
                              function_ref<Values()> body) {
  if (matchPattern(branch.condition, m_One()))
    return body();
  auto outside = known;
  for (auto &[element, scalar] : branch.kept)
    bind(element.tensor, element.position, scalar);
  size_t first = branch.kept.size();
  auto computed = [&] { return llvm::drop_begin(branch.kept, first); };
  auto emitTaken = [&] {
    Values results = body();
    auto keep = [&](Value tensor) {
      for (auto &[position, scalar] : known[tensor])
        if (scalar && scalar.getParentBlock() == builder.getInsertionBlock()) {
          branch.kept.push_back({{tensor, position}, scalar});
          results.push_back(scalar);
        }
    };
    llvm::for_each(work.getInputArguments(), keep);
    for (Operation &op : work.getBody().front())
      llvm::for_each(op.getResults(), keep);
    return results;
  };
  Values results = builder.ifThenElse(branch.condition, emitTaken, [&] {
    Values skipped(otherwise);
    for (Value scalar : llvm::make_second_range(computed()))
      skipped.push_back(LLVM::isCompatibleType(scalar.getType())
                            ? LLVM::UndefOp::create(builder, scalar.getType())
                            : builder.getZero(scalar.getType()));
    return skipped;
  });
  for (auto [entry, result] :
       llvm::zip_equal(computed(), llvm::drop_begin(results, otherwise.size())))
    entry.second = result;
  known = std::move(outside);
  results.truncate(otherwise.size());
  return results;
}

/// Each element from one of two sources. Those of one condition take a branch
/// together, and the sources are given their numbers.
Values ElementEmitter::emitEither(ValueRange conditions, SomeElements onTrue,
                                  SomeElements onFalse) {
  llvm::MapVector<Value, SmallVector<size_t>> byCondition;
  for (auto [number, condition] : llvm::enumerate(conditions))
    byCondition[condition].push_back(number);
  Values values(conditions.size());
  for (auto &[condition, numbers] : byCondition) {
    Values results = avoidsBranches
                         ? onTrue(numbers)
                         : builder.ifThenElse(
                               condition, [&] { return onTrue(numbers); },
                               [&] { return onFalse(numbers); });
    if (avoidsBranches)
      for (auto [result, other] : llvm::zip_equal(results, onFalse(numbers)))
        result = builder.select(condition, result, other);
    for (auto [number, result] : llvm::zip_equal(numbers, results))
      values[number] = result;
  }
  return values;
}

template <typename Range>
static auto pick(const Range &all, ArrayRef<size_t> numbers) {
  return llvm::map_to_vector(numbers, [&](size_t each) { return all[each]; });
}

/// A concatenate of dynamic parts has become an update or a select. Its
/// elements are spared the part that they are not from. Any other op gives
/// none.
Values ElementEmitter::emitJoined(Operation *op, ArrayRef<Index> positions) {
  auto isSize = [](Value start) { return start.getDefiningOp<SizeOp>(); };
  auto from = [&](Value tensor, ArrayRef<Index> all) {
    return [=, this](ArrayRef<size_t> some) {
      return emit(tensor, pick(all, some));
    };
  };
  if (auto update = dyn_cast<DynamicUpdateSliceOp>(op);
      update && llvm::any_of(update.getStartIndices(), isSize)) {
    Indices inUpdate;
    Values conditions;
    for (const Index &position : positions) {
      Source source = locate(update.getUpdateMutable(), position);
      inUpdate.push_back(source.position);
      conditions.push_back(source.isRead);
    }
    return emitEither(conditions, from(update.getUpdate(), inUpdate),
                      from(update.getOperand(), positions));
  }
  std::optional<SizeChoice> choice = SizeChoice::match(op);
  if (!choice || !choice->later.getDefiningOp<GatherOp>() || avoidsBranches)
    return {};
  // Under the branch, the first part is known to have the element.
  ArrayRef<int64_t> sizes = getSizes(op->getResult(0));
  auto confine = [&](const Index &position) {
    Indices place = builder.space.delinearize(position, sizes);
    place[choice->dimension] = builder.confineBelow(
        place[choice->dimension], choice->size.getValue().getValue().max(0));
    return builder.space.linearize(place, sizes);
  };
  return emitEither(
      emit(op->getOperand(0), positions),
      [&](ArrayRef<size_t> some) {
        return emit(choice->earlier,
                    llvm::map_to_vector(pick(positions, some), confine));
      },
      from(choice->later, positions));
}

Values ElementEmitter::emitSomeOperands(ConcatenateOp concatenate,
                                        const llvm::SmallBitVector &wanted,
                                        ArrayRef<Index> positions,
                                        ValueRange others) {
  return emitOperands(concatenate->getOpOperands(), wanted, positions, others);
}

/// A binary search. Elements that take the same branches take them together.
Values ElementEmitter::emitOperands(MutableArrayRef<OpOperand> operands,
                                    const llvm::SmallBitVector &wanted,
                                    ArrayRef<Index> positions,
                                    ValueRange others) {
  if (llvm::none_of(operands, [&](OpOperand &operand) {
        return wanted[operand.getOperandNumber()];
      }))
    return others;
  if (operands.size() == 1)
    return emit(operands[0].get(),
                llvm::map_to_vector(positions, [&](const Index &position) {
                  return locate(operands[0], position).position;
                }));

  auto concatenate = cast<ConcatenateOp>(operands[0].getOwner());
  size_t half = operands.size() / 2;
  int64_t dimension = concatenate.getDimension(),
          middle = getOperandStart(operands[half]);
  Values conditions =
      llvm::map_to_vector(positions, [&](const Index &position) {
        Indices place =
            builder.space.delinearize(position, getSizes(concatenate));
        return builder.isLess(place[dimension], middle);
      });
  auto from = [&](MutableArrayRef<OpOperand> part) {
    return [&, part](ArrayRef<size_t> some) {
      return emitOperands(part, wanted, pick(positions, some),
                          pick(others, some));
    };
  };
  return emitEither(conditions, from(operands.take_front(half)),
                    from(operands.drop_front(half)));
}
