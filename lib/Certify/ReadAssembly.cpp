//===- ReadAssembly.cpp - What inline PTX accesses ------------------------===//
//
// Each instruction must be on a list here: it touches no memory, or one shared
// address, or it is a branch within the text or a wgmma.
//
//===----------------------------------------------------------------------===//

#include "ModelBuilder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace accy::certify;

/// A descriptor's fields have 14 bits, and count units of 16 bytes.
static constexpr int64_t kFieldValues = 1 << 14, kFieldUnit = 16;
/// One wgmma takes this many bytes along K from each of 64 rows of A.
static constexpr int64_t kDepthBytes = 32, kWarpgroupRows = 64;

/// Each list holds how its instructions start, in whole words.
static constexpr StringLiteral kComputing[] = {
    "abs",   "activemask", "add",   "addc",      "and",   "bfe",      "bfi",
    "bfind", "bmsk",       "brev",  "clz",       "cnot",  "copysign", "cos",
    "cvt",   "div",        "dp2a",  "dp4a",      "elect", "ex2",      "fma",
    "lg2",   "lop3",       "mad",   "mad24",     "madc",  "match",    "max",
    "min",   "mma",        "mov",   "movmatrix", "mul",   "mul24",    "neg",
    "not",   "or",         "popc",  "prmt",      "rcp",   "redux",    "rem",
    "rsqrt", "sad",        "selp",  "set",       "setp",  "shf",      "shfl",
    "shl",   "shr",        "sin",   "slct",      "sqrt",  "sub",      "subc",
    "szext", "tanh",       "testp", "vote",      "xor"};
static constexpr StringLiteral kOrdering[] = {"bar",
                                              "barrier",
                                              "cp.async.bulk.commit_group",
                                              "cp.async.bulk.wait_group",
                                              "cp.async.commit_group",
                                              "cp.async.wait_all",
                                              "cp.async.wait_group",
                                              "fence",
                                              "griddepcontrol",
                                              "membar",
                                              "nanosleep",
                                              "setmaxnreg",
                                              "wgmma.commit_group",
                                              "wgmma.fence",
                                              "wgmma.wait_group"};
static constexpr StringLiteral kOnBarriers[] = {
    "cp.async.mbarrier.arrive", "mbarrier.arrive",    "mbarrier.arrive_drop",
    "mbarrier.complete_tx",     "mbarrier.expect_tx", "mbarrier.init",
    "mbarrier.inval",           "mbarrier.test_wait", "mbarrier.try_wait"};
static constexpr StringLiteral kOnMatrixRows[] = {"ldmatrix", "stmatrix"};

namespace {
struct Instruction {
  /// Such as "!p", or empty.
  StringRef guard;
  /// Such as "mbarrier.init.shared::cta.b64", and its words.
  StringRef name;
  SmallVector<StringRef> words;
  SmallVector<StringRef> operands;

  bool has(StringRef word) const { return llvm::is_contained(words, word); }
  bool isAmong(ArrayRef<StringLiteral> starts) const {
    return llvm::any_of(starts, [&](StringRef start) {
      StringRef rest = name;
      return rest.consume_front(start) && (rest.empty() || rest[0] == '.');
    });
  }
};
} // namespace

/// Splits at the commas that no brackets enclose.
static SmallVector<StringRef> splitOperands(StringRef text) {
  SmallVector<StringRef> operands;
  int depth = 0;
  size_t start = 0;
  for (auto [place, letter] : llvm::enumerate(text)) {
    depth +=
        StringRef("{[(").contains(letter) - StringRef("}])").contains(letter);
    if (letter == ',' && depth == 0)
      operands.push_back(
          text.slice(std::exchange(start, place + 1), place).trim());
  }
  if (StringRef last = text.substr(start).trim(); !last.empty())
    operands.push_back(last);
  return operands;
}

static StringRef takeWord(StringRef &text) {
  StringRef word = text.take_while([](char letter) {
    return llvm::isAlnum(letter) || StringRef("_$%.:@!").contains(letter);
  });
  text = text.drop_front(word.size()).ltrim();
  return word;
}

namespace accy::certify {

class AssemblyReader {
public:
  AssemblyReader(ModelBuilder &builder, LLVM::InlineAsmOp assembly)
      : builder(builder), terms(builder.terms), assembly(assembly) {}

  /// False if it cannot tell what `culprit` does.
  bool read();
  StringRef culprit;

private:
  Value getInput(StringRef operand) const;
  std::optional<Term> getNumber(StringRef operand, unsigned width) const;
  const Scope *getScope(StringRef guard);
  bool readStatement(StringRef text);
  bool readInstruction(const Instruction &instruction);
  bool readResults(StringRef operand);
  bool readAddress(StringRef operand, int64_t bytes);
  bool readWgmma(const Instruction &instruction);
  bool readDescriptor(StringRef name, int64_t rows, bool isTransposed);

  ModelBuilder &builder;
  Terms &terms;
  LLVM::InlineAsmOp assembly;
  size_t outputCount = 0;
  llvm::StringSet<> labels;
  /// The registers of the text's own that hold a descriptor.
  llvm::StringMap<Term> descriptors;
};

} // namespace accy::certify

/// The value that `$N` stands for, unless it is an output.
Value AssemblyReader::getInput(StringRef operand) const {
  size_t number = 0;
  if (!operand.consume_front("$") || operand.getAsInteger(10, number) ||
      number < outputCount ||
      number - outputCount >= assembly->getNumOperands())
    return nullptr;
  return assembly->getOperand(number - outputCount);
}

/// An input or a literal of that width, as an unsigned number.
std::optional<Term> AssemblyReader::getNumber(StringRef operand,
                                              unsigned width) const {
  if (Value input = getInput(operand);
      input && input.getType().isInteger(width))
    return builder.getUnsigned(input);
  if (int64_t literal = 0; !operand.getAsInteger(0, literal))
    return mod(Integer(literal), getPowerOfTwo(width));
  return std::nullopt;
}

/// `[$N]` or `[$N+8]`, in shared memory.
bool AssemblyReader::readAddress(StringRef operand, int64_t bytes) {
  if (!operand.consume_front("[") || !operand.consume_back("]"))
    return false;
  auto [name, added] = operand.split('+');
  int32_t offset = 0;
  Value address = getInput(name.trim());
  if (!address || !ModelBuilder::isNumber(address) ||
      builder.getWidth(address) < 32 ||
      (!added.empty() && added.trim().getAsInteger(0, offset)))
    return false;
  builder.readShared(assembly, builder.lookup(address) + offset, bytes);
  return true;
}

/// The layouts are those of the PTX ISA's "Shared Memory Matrix Layout".
bool AssemblyReader::readDescriptor(StringRef name, int64_t rows,
                                    bool isTransposed) {
  auto found = descriptors.find(name);
  std::optional<Term> descriptor =
      found == descriptors.end() ? getNumber(name, 64) : found->second;
  if (!descriptor)
    return false;
  const Term &low = *descriptor;
  Term upper = terms.divide(low, getPowerOfTwo(32));
  if (!upper.isConstant())
    return false;
  auto high = static_cast<uint32_t>(static_cast<int64_t>(upper.constant));
  auto getField = [&](const Term &bits) {
    return terms.modulo(bits, Integer(kFieldValues)) * Integer(kFieldUnit);
  };
  Term leading = getField(terms.divide(low, Integer(1 << 16))),
       stride = getField(int64_t{high});
  unsigned mode = high >> 30;
  int64_t line = mode == 0 ? kFieldUnit : 256 >> mode;

  // From the start to the end of the farthest group of 8 lines.
  Term bytes;
  if (mode == 0) {
    bytes = stride * Integer(rows / 8 - 1) + leading + 8 * line;
  } else if (!isTransposed) {
    bytes = stride * Integer(rows / 8 - 1) + 7 * line + kDepthBytes;
  } else {
    // Rows of 2 bytes run along the lines, and on into further panels.
    int64_t last = (2 * rows - 1) / line;
    bytes = leading * Integer(last) + (2 * rows - last * line);
    if (last > 0)
      bytes = terms.max(bytes, leading * Integer(last - 1) + line);
    bytes = bytes + stride + 7 * line;
  }
  builder.readShared(assembly, getField(low), bytes, line);
  return true;
}

bool AssemblyReader::readWgmma(const Instruction &instruction) {
  ArrayRef<StringRef> operands = instruction.operands;
  const auto *shape = llvm::find_if(instruction.words, [](StringRef word) {
    return word.starts_with("m64n");
  });
  uint16_t columns = 0;
  if (instruction.has("sp") || operands.size() < 4 ||
      shape == instruction.words.end() ||
      shape->drop_front(4).split('k').first.getAsInteger(10, columns) ||
      columns == 0 || columns % 8 != 0)
    return false;

  // Only 16-bit operands can be transposed. The flags are the last operands.
  bool describesLeft = !operands[1].starts_with("{");
  ArrayRef<StringRef> flags =
      operands.drop_front(std::min<size_t>(6, operands.size()));
  if ((!flags.empty() && flags.size() != 1U + describesLeft) ||
      llvm::any_of(flags,
                   [](StringRef flag) { return flag != "0" && flag != "1"; }))
    return false;
  return readDescriptor(operands[2], columns,
                        !flags.empty() && flags.back() == "1") &&
         (!describesLeft ||
          readDescriptor(operands[1], kWarpgroupRows,
                         !flags.empty() && flags.front() == "1"));
}

/// What an instruction with one shared address takes there, or else 0.
static int64_t getSharedBytes(const Instruction &instruction) {
  if (!instruction.has("shared") && !instruction.has("shared::cta"))
    return 0;
  if (instruction.isAmong(kOnBarriers))
    return kBarrierBytes;
  return instruction.isAmong(kOnMatrixRows) ? kFieldUnit : 0;
}

bool AssemblyReader::readResults(StringRef operand) {
  SmallVector<StringRef> written;
  llvm::SplitString(operand, written, "{},| \t\n");
  for (StringRef name : written)
    descriptors.erase(name);
  // LLVM's own registers, whose names start with %, are not the text's.
  return llvm::none_of(written, [&](StringRef name) {
    return getInput(name) || name.starts_with("%");
  });
}

bool AssemblyReader::readInstruction(const Instruction &instruction) {
  StringRef opcode = instruction.words[0];
  ArrayRef<StringRef> operands = instruction.operands;
  if (opcode == "bra")
    return operands.size() == 1 && labels.contains(operands[0]);
  auto isAddress = [](StringRef operand) { return operand.contains('['); };
  int64_t bytes = getSharedBytes(instruction);
  if (llvm::count_if(operands, isAddress) != (bytes > 0) ||
      (bytes > 0 && !readAddress(*llvm::find_if(operands, isAddress), bytes)))
    return false;
  if (instruction.isAmong(StringLiteral("wgmma.mma_async")))
    return readWgmma(instruction) && readResults(operands[0]);
  if (instruction.isAmong(kOrdering))
    return !instruction.has("red") ||
           (!operands.empty() && readResults(operands[0]));
  if ((bytes == 0 && !instruction.isAmong(kComputing)) || operands.empty())
    return false;
  if (isAddress(operands[0]))
    return true;
  if (!readResults(operands[0]))
    return false;
  if (opcode != "mov" || !instruction.guard.empty() || operands.size() != 2 ||
      !operands[1].starts_with("{") || !instruction.has("b64"))
    return true;
  SmallVector<StringRef> halves = splitOperands(operands[1].trim("{}"));
  if (halves.size() != 2)
    return true;
  auto low = getNumber(halves[0], 32), high = getNumber(halves[1], 32);
  if (low && high)
    descriptors[operands[0]] = *low + *high * getPowerOfTwo(32);
  return true;
}

/// A predicate of the text's own may have either value.
const Scope *AssemblyReader::getScope(StringRef guard) {
  if (guard.empty())
    return builder.scope;
  bool isNegated = guard.consume_front("!");
  Value input = getInput(guard);
  Term holds =
      input && input.getType().isInteger(1)
          ? builder.getUnsigned(input)
          : terms.addVariable({Integer(0), Integer(1)}, Origin::Opaque);
  Scope &inner = builder.addScope();
  addConstraint(terms, inner.guards, isNegated ? Term() - holds : holds - 1);
  return &inner;
}

bool AssemblyReader::readStatement(StringRef text) {
  culprit = text.trim();
  Instruction instruction;
  for (StringRef word; word.empty();) {
    // A scope may hide a register, and a label joins paths.
    if (text = text.ltrim();
        text.consume_front("{") || text.consume_front("}")) {
      descriptors.clear();
      continue;
    }
    // A guard at the end would fall on whatever LLVM prints next.
    if (text.empty())
      return instruction.guard.empty();
    word = takeWord(text);
    if (word.empty())
      return false;
    if (word.ends_with(":")) {
      labels.insert(std::exchange(word, "").drop_back());
      descriptors.clear();
    } else if (word.starts_with("@")) {
      instruction.guard = std::exchange(word, "").drop_front();
      if (instruction.guard.empty())
        return false;
    } else if (word == ".reg") {
      descriptors.clear();
      return true;
    } else {
      instruction.name = word;
      word.split(instruction.words, '.');
    }
  }
  instruction.operands = splitOperands(text);
  llvm::SaveAndRestore enter(builder.scope, getScope(instruction.guard));
  // An operand may be spliced into the opcode.
  return llvm::none_of(instruction.words,
                       [](StringRef word) { return word.contains('$'); }) &&
         !text.contains(':') && readInstruction(instruction);
}

bool AssemblyReader::read() {
  StringRef text = culprit = assembly.getAsmString();
  // An indirect operand is memory, and a comment could hide a statement's
  // start.
  if (assembly.getConstraints().contains('*') || text.contains('/'))
    return false;
  // An unfinished instruction would go on in whatever LLVM prints next.
  if (StringRef tail = text.substr(text.rfind(';') + 1).trim("{} \t\r\n");
      !tail.empty() && !tail.ends_with(":"))
    return false;
  for (StringRef constraint : llvm::split(assembly.getConstraints(), ','))
    outputCount += constraint.starts_with("=");
  return llvm::all_of(llvm::split(text, ';'), [&](StringRef statement) {
    return readStatement(statement);
  });
}

void ModelBuilder::readAssembly(LLVM::InlineAsmOp assembly) {
  if (isGuessing)
    return;
  if (AssemblyReader reader(*this, assembly); !reader.read())
    giveUp(assembly, "the prover does not know what the inline PTX '" +
                         reader.culprit + "' accesses");
}
