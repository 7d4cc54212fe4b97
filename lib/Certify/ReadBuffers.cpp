//===- ReadBuffers.cpp - Arguments, allocations, views and aliases --------===//

#include "ModelBuilder.h"

#include "Accy/Support/AttributeNames.h"
#include "Accy/Support/Grid.h"

using namespace mlir;
using namespace accy::certify;

/// That of the array through which kernels reach dynamic shared memory.
static constexpr int64_t kSharedAlignment = 1024;
/// No GPU has more shared memory than this, and a block's starts at 0.
static constexpr int64_t kSharedAddresses = 228 << 10;
static constexpr unsigned kGlobalAddressBits = 62;

std::optional<int64_t> accy::certify::getBytes(Type type) {
  if (type.isIntOrFloat())
    return llvm::PowerOf2Ceil(
        llvm::divideCeil(type.getIntOrFloatBitWidth(), 8));
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || vector.isScalable())
    return std::nullopt;
  std::optional<int64_t> element = getBytes(vector.getElementType());
  if (!element)
    return std::nullopt;
  return llvm::PowerOf2Ceil(*element * vector.getNumElements());
}

const Buffer *ModelBuilder::getBuffer(Operation *op, Value memref) {
  auto found = buffers.find(memref.getAsOpaquePointer());
  if (found != buffers.end())
    return &found->second;
  giveUp(op, "the prover cannot trace the buffer to an argument or an "
             "allocation of a known size");
  return nullptr;
}

/// What the type says of a memref that is all of its memory.
std::optional<Buffer> ModelBuilder::describeRoot(Value memref) {
  auto type = dyn_cast<MemRefType>(memref.getType());
  if (!type || (!type.hasStaticShape() && !isa<BlockArgument>(memref)))
    return std::nullopt;
  Buffer root;
  root.elementBytes = getBytes(type.getElementType()).value_or(0);
  auto space = dyn_cast_if_present<IntegerAttr>(type.getMemorySpace());
  root.isShared = gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(type) ||
                  (space && space.getValue() == kSharedSpace);
  for (int64_t size : type.getShape())
    root.sizes.push_back(
        ShapedType::isStatic(size)
            ? Term(size)
            : terms.addVariable({Integer(0), getPowerOfTwo(indexBits - 2)},
                                Origin::Parameter));
  root.strides.resize(root.sizes.size());
  root.rootSize = 1;
  for (auto [size, stride] :
       llvm::reverse(llvm::zip_equal(root.sizes, root.strides)))
    root.rootSize = terms.multiply(stride = root.rootSize, size);
  if (type.getLayout().isIdentity())
    return root;

  SmallVector<int64_t> strides;
  int64_t offset = 0;
  if (!type.hasStaticShape() ||
      failed(type.getStridesAndOffset(strides, offset)) || offset < 0 ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  root.strides.assign(strides.begin(), strides.end());
  root.offset = offset;
  if (root.rootSize == Term())
    return root;
  root.rootSize = root.offset + 1;
  for (auto [size, stride] : llvm::zip_equal(root.sizes, strides))
    root.rootSize.add(size - 1, Integer(stride));
  return root;
}

/// Gives a root an address: any multiple of `alignment` at which it fits.
void ModelBuilder::placeRoot(Value memref, Buffer root, int64_t alignment) {
  Integer last = getPowerOfTwo(kGlobalAddressBits);
  Integer bytes = terms.getRange(root.rootSize).low * root.elementBytes;
  if (root.isShared && bytes <= kSharedAddresses)
    last = kSharedAddresses - bytes;
  Term variable = terms.addVariable(
      {Integer(0), std::max(last / alignment, Integer(1))}, Origin::Address);
  root.base = variable * Integer(alignment);
  AtomId id = variable.addends.front().atom;
  surroundings.bases.push_back(id);
  buffers[memref.getAsOpaquePointer()] = roots[id] = std::move(root);
}

void ModelBuilder::defineRoot(Value memref, Argument *argument) {
  std::optional<Buffer> root = describeRoot(memref);
  if (!root)
    return;
  root->argument = argument;
  if (size_t number = argument ? argument - model.arguments.data() : SIZE_MAX;
      number < coverages.size() && !coverages[number].isWhole() &&
      root->sizes.size() == 1 && root->strides[0] == Term(1) &&
      root->offset == Term()) {
    root->coverage = coverages[number];
    root->sizes[0] = root->rootSize = getSize(root->coverage.count());
  }
  if (argument && root->rootSize.isConstant())
    argument->size = root->rootSize.constant;
  placeRoot(memref, std::move(*root), 1);
}

void ModelBuilder::readView(memref::ViewOp view) {
  const Buffer *source = getBuffer(view, view.getSource());
  std::optional<Buffer> root = describeRoot(view);
  if (!source || source->isAlias || !root || !root->elementBytes)
    return giveUp(view, "the view's size or place is not known");
  Term shift = lookup(view.getByteShift());
  claimInside(view, shift, root->rootSize * Integer(root->elementBytes),
              source->rootSize, "bytes");
  root->argument = source->argument;
  root->isView = true;
  Integer alignment =
      gcd((source->base + shift).getStride(), abs(shift.constant));
  placeRoot(view, std::move(*root), static_cast<int64_t>(alignment));
}

/// A subview or a cast: the same root, under another shape.
void ModelBuilder::readAlias(Operation *op) {
  const Buffer *source = getBuffer(op, op->getOperand(0));
  if (!source)
    return;
  auto get = [&](OpFoldResult number) {
    auto value = dyn_cast<Value>(number);
    return value ? lookup(value) : Term(*getConstantIntValue(number));
  };
  Buffer alias = *source;
  if (auto subview = dyn_cast<memref::SubViewOp>(op)) {
    alias.sizes = alias.strides = {};
    llvm::SmallBitVector isDropped = subview.getDroppedDims();
    for (auto [dimension, stride, offset, size, step] :
         llvm::enumerate(source->strides, subview.getMixedOffsets(),
                         subview.getMixedSizes(), subview.getMixedStrides())) {
      alias.offset = alias.offset + terms.multiply(get(offset), stride);
      if (isDropped[dimension])
        continue;
      alias.sizes.push_back(get(size));
      alias.strides.push_back(terms.multiply(get(step), stride));
    }
    alias.isAlias = true;
  } else if (auto cast = dyn_cast<memref::ReinterpretCastOp>(op)) {
    alias.offset = get(cast.getMixedOffsets()[0]);
    alias.sizes = llvm::map_to_vector<1>(cast.getMixedSizes(), get);
    alias.strides = llvm::map_to_vector<1>(cast.getMixedStrides(), get);
    alias.isAlias = true;
  } else if (isa<memref::CollapseShapeOp, memref::ExpandShapeOp>(op)) {
    std::optional<Buffer> shape = describeRoot(op->getResult(0));
    if (!shape)
      return giveUp(op, "the result's layout is not static");
    alias.offset = shape->offset;
    alias.sizes = shape->sizes;
    alias.strides = shape->strides;
    alias.isAlias = true;
  } else if (isa<memref::CastOp>(op) &&
             (!isa<MemRefType>(op->getResult(0).getType()) ||
              !describeRoot(op->getOperand(0)) || source->isAlias ||
              !source->rootSize.isConstant())) {
    return giveUp(op, "the cast may claim a layout that its source lacks");
  }
  buffers[op->getResult(0).getAsOpaquePointer()] = std::move(alias);
}

bool ModelBuilder::readBufferOp(Operation *op) {
  if (isa<memref::AllocaOp, memref::GetGlobalOp>(op)) {
    defineRoot(op->getResult(0));
  } else if (isa<gpu::DynamicSharedMemoryOp>(op)) {
    Term size = getDynamicSharedBytes(kernel);
    placeRoot(
        op->getResult(0),
        {.sizes = {size}, .strides = {1}, .rootSize = size, .isShared = true},
        kSharedAlignment);
  } else if (auto view = dyn_cast<memref::ViewOp>(op)) {
    readView(view);
  } else if (isa<memref::SubViewOp, memref::ReinterpretCastOp, memref::CastOp,
                 memref::CollapseShapeOp, memref::ExpandShapeOp,
                 memref::AssumeAlignmentOp>(op)) {
    readAlias(op);
  } else if (auto query = dyn_cast<memref::DimOp>(op)) {
    const Buffer *buffer = getBuffer(op, query.getSource());
    std::optional<int64_t> dimension = query.getConstantIndex();
    if (buffer && dimension &&
        static_cast<size_t>(*dimension) < buffer->sizes.size())
      define(query, buffer->sizes[*dimension]);
  } else {
    return false;
  }
  return true;
}
