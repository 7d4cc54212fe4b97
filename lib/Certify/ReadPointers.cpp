//===- ReadPointers.cpp - Accesses through addresses, and TMA boxes -------===//
//
// A pointer is a term like any other: its buffer's unknown base plus a number
// of bytes. So it may be selected, carried by a loop, or made an integer. The
// base in an address says which buffer the access must stay in. How much it
// takes is read off the op that makes it, never off the span that accy.pointer
// states.
//
//===----------------------------------------------------------------------===//

#include "ModelBuilder.h"

#include "Accy/Dialect/Accy/AccyOps.h"
#include "Accy/Dialect/Tile/TileOps.h"
#include "Accy/Support/AttributeNames.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy::certify;

/// Each thread of an ldmatrix or stmatrix names one row of this many bytes.
static constexpr int64_t kMatrixRowBytes = 16;
static constexpr unsigned kGlobalSpace = 1;
static constexpr unsigned kCoordinateBits = 32;

static unsigned getSpace(Value pointer) {
  return cast<LLVM::LLVMPointerType>(pointer.getType()).getAddressSpace();
}

const Buffer *ModelBuilder::findRoot(Operation *op, const Term &address,
                                     bool isShared) {
  for (AtomId atom : terms.getAtoms(address))
    if (auto found = roots.find(atom);
        found != roots.end() && found->second.isShared == isShared)
      return &found->second;
  giveUp(op, "the prover cannot trace the address to an accy.pointer");
  return nullptr;
}

void ModelBuilder::readPointer(Operation *op, Value pointer, const Term &bytes,
                               Use use) {
  const Buffer *root =
      findRoot(op, lookup(pointer), getSpace(pointer) == kSharedSpace);
  if (!root)
    return;
  Term offset = lookup(pointer) - root->base;
  Integer element(root->elementBytes);
  Coordinates coordinates;
  if (Integer most = terms.getRange(bytes).high;
      !root->coverage.isWhole() && most <= kMaxElements &&
      terms.modulo(offset, element) == Term())
    coordinates = claimBelow(op, terms.divide(offset, element),
                             static_cast<int64_t>(ceilDiv(most, element)),
                             root->coverage.count(), root->coverage);
  else
    claimInside(op, offset, bytes, root->rootSize * element, "bytes");
  noteUse(op, *root, use,
          {scope, terms.divide(offset, element),
           static_cast<int64_t>(bytes.constant / element), coordinates});
  if (root->argument && use == Use::Write &&
      (!bytes.isConstant() || bytes.constant % element != 0 ||
       terms.modulo(offset, element) != Term()))
    root->argument->otherWrites = "is written in parts of elements";
}

/// A swizzle of that many bytes moves an address anywhere in its aligned line.
void ModelBuilder::readShared(Operation *op, const Term &address,
                              const Term &bytes, int64_t swizzle) {
  const Buffer *root = findRoot(op, address, /*isShared=*/true);
  if (!root)
    return;
  Integer line(swizzle);
  if (root->base.getStride() % line != 0)
    return giveUp(op, "the buffer is not aligned to its swizzle");
  Term size = root->rootSize * Integer(root->elementBytes);
  claimInside(op, address - root->base, bytes, terms.divide(size, line) * line,
              "bytes");
  ++model.accessCount;
}

/// The hardware clips a box to its map, so it is the map that must lie in the
/// buffer. In shared memory the whole box counts.
template <typename CopyOp>
void ModelBuilder::readBox(CopyOp copy, Use use) {
  const Buffer *buffer = getBuffer(copy, copy.getBuffer());
  auto isPositive = [](int64_t number) { return number > 0; };
  auto swizzle = static_cast<int64_t>(copy.getSwizzle());
  if (!buffer || buffer->isAlias || !buffer->elementBytes ||
      buffer->offset != Term() || !isNumber(copy.getShared()) ||
      !llvm::all_of(copy.getBox(), isPositive) ||
      !llvm::all_of(copy.getSizes(), isPositive) ||
      llvm::any_of(copy.getStrides(), [](int64_t step) { return step < 0; }) ||
      !llvm::is_contained({0, 32, 64, 128}, swizzle))
    return giveUp(copy, "the tensor map is not well formed");

  // The sizes, and then the strides.
  size_t rank = copy.getSizes().size();
  Sizes map = readSizes(copy->getAttr(kMapSizesAttrName)).value_or(Sizes());
  if (map.size() != 2 * rank)
    map = llvm::to_vector_of<Size>(
        llvm::concat<const int64_t>(copy.getSizes(), copy.getStrides()));
  bool isStatic = llvm::all_of(map, std::mem_fn(&Size::isConstant));

  Scope &elements = addScope();
  Term first = static_cast<int64_t>(copy.getOffset()), offset = first;
  Integer extent(1);
  SmallVector<Term> positions;
  for (auto [coordinate, size, stride, count] :
       llvm::zip(copy.getCoordinates(), map, ArrayRef(map).drop_front(rank),
                 copy.getBox())) {
    if (stride.getLeast() < 0)
      return giveUp(copy, "a stride of the tensor map may be negative");
    claimFits(copy, lookup(coordinate), kCoordinateBits);
    Term position = lookup(coordinate) + addCounter(elements, Integer(count));
    addConstraint(terms, elements.guards, position);
    addConstraint(terms, elements.guards, getSize(size) - 1 - position);
    offset = offset + terms.multiply(position, getSize(stride));
    extent += Integer(size.getBound() - 1) * stride.getBound();
    positions.push_back(position);
  }
  Store store{&elements, offset, 1};
  Size count = buffer->coverage.isWhole()
                   ? static_cast<int64_t>(buffer->rootSize.constant)
                   : buffer->coverage.count();
  if (isStatic) {
    claimInside(copy, first, extent, buffer->rootSize,
                "elements, with its tensor map");
  } else {
    // The lengths cancel in the polynomial, where the search could not.
    Size end = static_cast<int64_t>(copy.getOffset()) + 1;
    for (auto [size, stride] : llvm::zip(map, ArrayRef(map).drop_front(rank)))
      end = end + (size - 1) * stride;
    if (!end.isAtMost(count))
      claimInside(copy, first, getSize(end) - first, buffer->rootSize,
                  "elements, with its tensor map");
    if (first == Term())
      store.coordinates = findCoordinates(positions, map, count);
  }
  noteUse(copy, *buffer, use, store);

  Integer bytes = std::max(Integer(copy.getBox()[0]) * buffer->elementBytes,
                           Integer(swizzle));
  for (int64_t count : copy.getBox().drop_front())
    bytes *= count;
  readShared(copy, lookup(copy.getShared()), bytes,
             std::max<int64_t>(swizzle, 1));
}

bool ModelBuilder::readStep(LLVM::GEPOp step) {
  std::optional<int64_t> bytes = getBytes(step.getElemType());
  if (!bytes || step.getIndices().size() != 1 || !isNumber(step) ||
      !llvm::all_of(step->getOperands(), isNumber))
    return false;
  Term count = step.getDynamicIndices().empty()
                   ? Term(step.getRawConstantIndices()[0])
                   : getSigned(step.getDynamicIndices()[0]);
  Term from = lookup(step.getBase()), to = from + count * Integer(*bytes);
  define(step, to);

  // No address within a buffer wraps.
  LLVM::GEPNoWrapFlags flags = step.getNoWrapFlags();
  if (flags == LLVM::GEPNoWrapFlags::none)
    return true;
  if (bitEnumContainsAny(flags, LLVM::GEPNoWrapFlags::nuw))
    checkPromise(step, "nuw", count);
  const Buffer *root = findRoot(step, from, getSpace(step) == kSharedSpace);
  if (!root)
    return true;
  Term end = root->base + root->rootSize * Integer(root->elementBytes);
  for (const Term &address : {from, to}) {
    checkPromise(step, "inbounds", address - root->base);
    checkPromise(step, "inbounds", end - address);
  }
  return true;
}

/// A type with padding, such as vector<3xf32>, does not write all its bytes.
static bool isDense(Type type, int64_t bytes) {
  auto vector = dyn_cast<VectorType>(type);
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth() *
             (vector ? vector.getNumElements() : 1) ==
         8 * bytes;
}

bool ModelBuilder::readPointerOp(Operation *op) {
  auto readTyped = [&](Value pointer, Type type, Use use) {
    std::optional<int64_t> bytes = getBytes(type);
    if (!bytes || (use == Use::Write && !isDense(type, *bytes)))
      return false;
    readPointer(op, pointer, *bytes, use);
    return true;
  };
  if (auto pointer = dyn_cast<PointerOp>(op)) {
    const Buffer *buffer = getBuffer(op, pointer.getMemref());
    if (buffer && buffer->elementBytes && buffer->strides[0] == Term(1))
      define(pointer,
             buffer->base + (buffer->offset + lookup(pointer.getIndex())) *
                                Integer(buffer->elementBytes));
  } else if (auto step = dyn_cast<LLVM::GEPOp>(op)) {
    return readStep(step);
  } else if (isa<LLVM::PtrToIntOp, LLVM::IntToPtrOp>(op)) {
    Value source = op->getOperand(0);
    bool isAddress = isa<LLVM::PtrToIntOp>(op);
    Value pointer = isAddress ? source : op->getResult(0);
    if (!isNumber(source))
      return false;
    // An address in one space means something else in another.
    if (!isAddress && getSpace(pointer) != kSharedSpace &&
        getSpace(pointer) != kGlobalSpace)
      return false;
    define(op->getResult(0), isAddress && getWidth(op->getResult(0)) <= 64
                                 ? lookup(source)
                                 : getUnsigned(source));
  } else if (auto load = dyn_cast<LLVM::LoadOp>(op)) {
    return readTyped(load.getAddr(), load.getType(), Use::Read);
  } else if (auto store = dyn_cast<LLVM::StoreOp>(op)) {
    return readTyped(store.getAddr(), store.getValue().getType(), Use::Write);
  } else if (auto copy = dyn_cast<NVVM::CpAsyncOp>(op)) {
    readPointer(op, copy.getDst(), copy.getSize(), Use::Write);
    Term bytes =
        copy.getCpSize() ? getUnsigned(copy.getCpSize()) : Term(copy.getSize());
    claimInside(op, 0, bytes, copy.getSize(), "bytes that the copy writes");
    // A copy of no bytes may point anywhere.
    Scope &reading = addScope();
    addConstraint(terms, reading.guards, bytes - 1);
    llvm::SaveAndRestore<const Scope *> enter(scope, &reading);
    readPointer(op, copy.getSrc(), bytes, Use::Read);
  } else if (auto load = dyn_cast<NVVM::LdMatrixOp>(op)) {
    readPointer(op, load.getPtr(), kMatrixRowBytes, Use::Read);
  } else if (auto store = dyn_cast<NVVM::StMatrixOp>(op)) {
    readPointer(op, store.getPtr(), kMatrixRowBytes, Use::Write);
  } else if (auto load = dyn_cast<tile::TmaLoadOp>(op)) {
    if (!isNumber(load.getBarrier()))
      return false;
    readBox(load, Use::Read);
    readShared(op, lookup(load.getBarrier()), kBarrierBytes);
  } else if (auto store = dyn_cast<tile::TmaStoreOp>(op)) {
    readBox(store, Use::Write);
  } else {
    return false;
  }
  return true;
}
