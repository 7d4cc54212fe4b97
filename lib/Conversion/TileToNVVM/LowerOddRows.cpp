//===- LowerOddRows.cpp - Rows that are not whole words load as words -----===//
//
// A thread's neighbouring elements, a *run*, may start at any byte. It loads
// the aligned *pieces* that hold them, which are one more than it would fill,
// and shifts those into place:
//
//   pieces   [. . . a] [b c d e] [f g h .]
//   run            [a b] [c d] [e f] [g h]
//
// That takes 3 loads for 8 halves or 16 bytes. A buffer may end within a piece.
// That *tail* is loaded once, by elements, and stands in for any piece past the
// whole ones. So no branch keeps ptxas from overlapping the loads.
//
//===----------------------------------------------------------------------===//

#include "Accy/Conversion/TileLowering.h"

#include "Accy/Support/Gpu.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace accy;
using namespace accy::tile;

static constexpr int64_t kWordBytes = 4, kMostPieceBytes = 8;

namespace {
struct Run {
  Point first;
  Index offset;
  /// Whether its line exists, and how many elements that has from here on.
  Value isInside;
  Index left;
};

/// The runs of one load.
struct OddRows {
  int64_t countPieceWords() const {
    return std::min(length * bytes, kMostPieceBytes) / kWordBytes;
  }
  int64_t countRunWords() const { return length * bytes / kWordBytes; }
  int64_t countLoadedWords() const {
    return countRunWords() + countPieceWords();
  }
  int64_t countPerWord() const { return kWordBytes / bytes; }
  int64_t countPerPiece() const { return countPieceWords() * countPerWord(); }

  int minor;
  /// Those of an element, and the elements of a run.
  int64_t bytes, length;
  SmallVector<Run, 0> runs;
};
} // namespace

static Value toWord(ThreadBuilder &builder, const Index &index) {
  Value value = builder.materialize(index);
  return builder.share("word", value, value, [&] {
    return arith::IndexCastOp::create(builder, builder.getI32Type(), value);
  });
}

/// Nothing unless the elements of each line are neighbours in the buffer.
static std::optional<Run> findRun(ThreadBuilder &builder, ViewOp view,
                                  const OddRows &rows, const Place &start,
                                  Point first) {
  IndexSpace &space = builder.space;
  int minor = rows.minor;
  Place place = start + first;
  Axes axes = getAxes(view);
  Size lines = axes[1 - minor].count();
  Coverage coverage = builder.getCoverage(view.getBuffer());
  // Pieces stay in the buffer anyway, and lines that need no clamp of their own
  // share one address and one shift.
  Index line = place[1 - minor];
  if (!axes[1 - minor].isPrefix() || !coverage.isPrefix())
    line = builder.expand(axes[1 - minor],
                          builder.confineBelow(line, lines.max(1)));
  auto getPosition = [&](const Index &along) {
    return getOffset(builder, view,
                     minor ? Place{line, along} : Place{along, line});
  };
  Index along = space.addPosition(view.getType().getShape()[minor]),
        offset = getPosition(0);
  if (getPosition(along) - offset != along)
    return std::nullopt;
  if (!coverage.isPrefix()) {
    if (space.dependsOn(
            space.floorDiv(offset + along, coverage.getRuns().back().extent),
            along))
      return std::nullopt;
    offset = builder.locate(view.getBuffer(), offset, /*clamps=*/false).offset;
  }
  for (const Index &each : {place.row, place.column, offset})
    if (space.getRange(each).low < 0)
      return std::nullopt;
  return Run{first, offset + place[minor],
             builder.isBelow(place[1 - minor], lines),
             builder.getSize(axes[minor].count()) - place[minor]};
}

/// The words of one run, from those that were loaded for it.
static Values alignRun(ThreadBuilder &builder, const OddRows &rows,
                       const Run &run, Values words) {
  IndexSpace &space = builder.space;
  int64_t perWord = rows.countPerWord(), bits = 8 * rows.bytes;
  auto constant = [&](int32_t value) {
    return builder.getConstant(builder.getI32IntegerAttr(value));
  };
  if (rows.countPieceWords() > 1) {
    Value isEarly = builder.isLess(space.mod(run.offset, 2 * perWord), perWord);
    for (size_t number = 0; number + 1 < words.size(); ++number)
      words[number] = builder.select(isEarly, words[number], words[number + 1]);
  }
  Value shift = toWord(builder, space.mod(run.offset, perWord) * bits);
  Values aligned;
  for (int64_t number : llvm::seq(rows.countRunWords())) {
    Value word =
        LLVM::FshrOp::create(builder, words[number + 1], words[number], shift);
    if (Index left = run.left - number * perWord;
        space.getRange(left).low < perWord) {
      Value kept =
          toWord(builder, builder.max(builder.min(left, perWord), 0) * bits);
      Value mask = builder.share("mask", kept, kept, [&] {
        return LLVM::CallIntrinsicOp::create(
                   builder, builder.getI32Type(),
                   builder.getStringAttr("llvm.nvvm.fshl.clamp"),
                   ValueRange{constant(0), constant(-1), kept})
            .getResult(0);
      });
      word = arith::AndIOp::create(builder, word, mask);
    }
    if (!matchPattern(run.isInside, m_One()))
      word = arith::AndIOp::create(
          builder, word, builder.share("line", run.isInside, run.isInside, [&] {
            return builder.select(run.isInside, constant(-1), constant(0));
          }));
    aligned.push_back(word);
  }
  return aligned;
}

static Values loadPiece(ThreadBuilder &builder, Value buffer,
                        const OddRows &rows, const Index &first) {
  int64_t count = rows.countPieceWords();
  Value piece = vector::LoadOp::create(
      builder,
      VectorType::get(rows.countPerPiece(),
                      cast<MemRefType>(buffer.getType()).getElementType()),
      buffer, builder.materialize(first), /*nontemporal=*/false,
      llvm::Align(count * kWordBytes));
  piece = vector::BitCastOp::create(
      builder, VectorType::get(count, builder.getI32Type()), piece);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t lane) -> Value {
    return vector::ExtractOp::create(builder, piece, lane);
  });
}

/// Its words, from before all loops. Those past the buffer's end are anything.
static Values loadTail(ThreadBuilder &builder, Value buffer, const Size &count,
                       const OddRows &rows) {
  auto getIndex = [&](const Size &size) {
    return size.isConstant()
               ? builder.materialize(size.getConstant())
               : builder.getSizeValue(size, builder.getIndexType());
  };
  Operation *top = &*builder.getInsertionPoint();
  while (!isa<gpu::GPUFuncOp, RoleOp>(top->getParentOp()))
    top = top->getParentOp();
  ImplicitLocOpBuilder early(builder.getLoc(), top);
  int64_t perPiece = rows.countPerPiece();
  Type bits = builder.getIntegerType(8 * rows.bytes);
  auto type = VectorType::get(rows.countPieceWords(), builder.getI32Type());
  auto load = [&](OpBuilder &nested, Location location) {
    Values lanes;
    for (int64_t lane : llvm::seq(perPiece - 1))
      lanes.push_back(nested.createOrFold<arith::BitcastOp>(
          location, bits,
          memref::LoadOp::create(
              nested, location, buffer,
              getIndex((count.floorDiv(perPiece) * perPiece + lane)
                           .min(count - 1)))));
    lanes.push_back(lanes.back());
    Value piece = vector::FromElementsOp::create(
        nested, location, VectorType::get(perPiece, bits), lanes);
    return vector::BitCastOp::create(nested, location, type, piece).getResult();
  };
  if (count.getLeast() > 0)
    return vector::ToElementsOp::create(early, load(early, early.getLoc()))
        .getResults();
  Value hasElements = arith::CmpIOp::create(early, arith::CmpIPredicate::sgt,
                                            getIndex(count), getIndex(0));
  Value piece =
      scf::IfOp::create(
          early, hasElements,
          [&](OpBuilder &nested, Location location) {
            scf::YieldOp::create(nested, location, load(nested, location));
          },
          [&](OpBuilder &nested, Location location) {
            scf::YieldOp::create(nested, location, builder.getZero(type));
          })
          .getResult(0);
  return vector::ToElementsOp::create(early, piece).getResults();
}

bool TileLowering::loadOddRows(LoadOp load, const Place &origin) {
  auto view = load.getMatrix().getDefiningOp<ViewOp>();
  if (!view || !hasOddRows(builder, view, origin) || !load->hasOneUse() ||
      !isa<StoreOp>(*load->user_begin()))
    return false;
  LayoutAttr layout = getLayout(load.getType());
  Type element = view.getType().getElementType();
  OddRows rows{getMinorDimension(builder, view), getElementBytes(element)};
  rows.length =
      std::min(getRunLength(layout, rows.minor), kVectorBytes / rows.bytes);
  if (rows.countRunWords() == 0)
    return false;
  Place start = origin + getThreadPlace(layout.getThreadSteps());
  for (Point point : layout.getRegisterPoints(getShape(load.getType()))) {
    if (point[rows.minor] % rows.length != 0)
      continue;
    std::optional<Run> run = findRun(builder, view, rows, start, point);
    if (!run)
      return false;
    rows.runs.push_back(*run);
  }

  Value buffer = view.getBuffer();
  Coverage coverage = builder.getCoverage(buffer);
  Size count = coverage.isWhole() ? countElements(buffer) : coverage.count();
  int64_t perPiece = rows.countPerPiece(),
          pieces = rows.countLoadedWords() / rows.countPieceWords();
  Size whole = count.floorDiv(perPiece);
  Values &tail = tails[{buffer, perPiece}];
  if (whole * perPiece != count &&
      (tail.empty() || !builder.isVisible(tail[0])))
    tail = loadTail(builder, buffer, count, rows);
  auto getPiece = [this, perPiece](const Run &run, int64_t number) {
    return builder.space.floorDiv(run.offset, perPiece) + number;
  };
  auto loadPieces = [&] {
    Values words;
    for (const Run &run : rows.runs)
      for (int64_t number : llvm::seq(pieces))
        words.append(loadPiece(
            builder, buffer, rows,
            builder.min(getPiece(run, number), builder.getSize(whole) - 1) *
                perPiece));
    return words;
  };
  Values words = builder.ifThenElse(builder.isBelow(0, whole), loadPieces, [&] {
    return Values(rows.runs.size() * rows.countLoadedWords(),
                  builder.getZero(builder.getI32Type()));
  });

  // The shifts wait for the loads, so they stand with the store.
  define(load).fetch = [=, this](Registers &tile, Point) {
    const Value *next = words.begin();
    for (const Run &run : rows.runs) {
      Values own;
      for (int64_t number : llvm::seq(pieces))
        for (int64_t word : llvm::seq(rows.countPieceWords()))
          own.push_back(tail.empty()
                            ? *next++
                            : builder.select(
                                  builder.isBelow(getPiece(run, number), whole),
                                  *next++, tail[word]));
      Values aligned = alignRun(builder, rows, run, own);
      for (int64_t step : llvm::seq(rows.length))
        tile.elements[run.first + Point::along(rows.minor, step)] = {
            aligned[step / rows.countPerWord()],
            static_cast<int>(step % rows.countPerWord())};
    }
  };
  return true;
}
