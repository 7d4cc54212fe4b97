//===- Match.cpp - Finds two dots with elementwise work between -----------===//

#include "Accy/Dialect/Accy/Symbolic.h"
#include "Ffn.h"

using namespace mlir;
using namespace accy;

/// The expansion that gives the hidden element at `row` and `column` from its
/// own element there, in whichever orientation does.
static std::optional<Product>
matchExpansion(IndexSpace &space, const Read &read, const Product &contraction,
               const Index &batch, const Index &row, const Index &column) {
  auto dot = read.tensor.getDefiningOp<DotGeneralOp>();
  for (bool swapped : {false, true}) {
    Product product(dot, swapped);
    if (dot && read.isExact && product.batch == contraction.batch &&
        product.rows == contraction.rows &&
        product.columns == contraction.depth &&
        product.getResult(space, batch, row, column).position == read.position)
      return product;
  }
  return std::nullopt;
}

static Match<Ffn> matchOriented(const Product &contraction,
                                function_ref<bool(Operation *)> taken) {
  IndexSpace space;
  Index batch = space.addPosition(contraction.batch);
  Index row = space.addPosition(contraction.rows);
  Index column = space.addPosition(contraction.depth);
  Ffn ffn{{}, contraction};
  SmallVector<Operation *> sources;
  DenseMap<Value, int> reads;
  int budget = kMostPatternOps;
  forEachRead(space, contraction.getLeft(space, batch, row, column),
              [&](const Read &read) {
                reads[read.tensor] += read.isExact ? 1 : 2;
                std::optional<Product> expansion = matchExpansion(
                    space, read, contraction, batch, row, column);
                if (expansion && !taken(expansion->op)) {
                  ffn.expansions.push_back(*expansion);
                  sources.push_back(expansion->op);
                }
                return --budget > 0;
              });
  if (sources.empty())
    return {};
  if (budget <= 0)
    return {{},
            "the work between the two dots is past the limit of " +
                std::to_string(kMostPatternOps) + " ops"};

  Index k = space.addPosition(ffn.expansions[0].depth);
  auto inputs = llvm::map_range(ffn.expansions, [&](const Product &expansion) {
    return std::pair(expansion.depth,
                     skipViews(space, expansion.getLeft(space, batch, row, k)));
  });
  if (ffn.expansions.size() > 2 || !llvm::all_equal(inputs))
    return {{}, "the hidden tensor is not one or two products of one input"};

  std::optional<OpSet> inner = findEnclosedOps(contraction.op, sources);
  if (!inner || inner->contains(contraction.right.getDefiningOp()) ||
      llvm::any_of(*inner, [&](Operation *op) {
        return op->getNumResults() != 1 || !reads.contains(op->getResult(0));
      }))
    return {{}, "the hidden tensor is also used outside the FFN"};
  if (llvm::any_of(*inner,
                   [&](Operation *op) {
                     return reads[op->getResult(0)] != 1 ||
                            (isHero(op) && !llvm::is_contained(sources, op));
                   }) ||
      llvm::any_of(sources, [&](Operation *source) {
        return llvm::any_of(source->getOperands(), [&](Value operand) {
          return inner->contains(operand.getDefiningOp());
        });
      }))
    return {{}, "the work between the two dots is not elementwise"};
  if (hasWithin(contraction.op) || llvm::any_of(sources, hasWithin))
    return {{}, "its width or its hidden size is dynamic"};
  ffn.inner = std::move(*inner);
  return {std::move(ffn)};
}

Match<Ffn> Ffn::match(DotGeneralOp contraction,
                      function_ref<bool(Operation *)> taken) {
  Product product(contraction);
  Match<Ffn> match = matchOriented(product, taken);
  return match.pattern || !match.refusal.empty()
             ? match
             : matchOriented(Product(contraction, /*swapped=*/true), taken);
}
