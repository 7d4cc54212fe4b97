//===- JoinedReport.cpp - What the report says of a joined kernel ---------===//

#include "JoinedReport.h"

#include "Accy/Support/AttributeNames.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace accy;

JoinedReport::JoinedReport(ModuleOp module)
    : kernels(module, "kernels"), certificates(module, "certificates") {
  NamedAttrList report(module->getAttrOfType<DictionaryAttr>(kReportAttrName));
  for (auto [name, entries] :
       {std::pair("kernels", &described), {"certificates", &certified}})
    if (auto section = dyn_cast_if_present<ArrayAttr>(report.get(name)))
      for (auto entry : section.getAsRange<DictionaryAttr>())
        (*entries)[entry.get("kernel")] = entry;
}

/// Adds the integers among `fields` to those of `total`.
static void addCounts(NamedAttrList &total, ArrayRef<NamedAttribute> fields) {
  auto getCount = [](Attribute value) {
    auto count = dyn_cast_if_present<IntegerAttr>(value);
    return count ? count.getValue().getLimitedValue(INT64_MAX) : 0;
  };
  for (NamedAttribute field : fields) {
    uint64_t sum =
        getCount(total.get(field.getName())) + getCount(field.getValue());
    total.set(field.getName(), Builder(field.getName().getContext())
                                   .getI64IntegerAttr(static_cast<int64_t>(
                                       std::min<uint64_t>(sum, INT64_MAX))));
  }
}

static void addCounts(NamedAttrList &total, DictionaryAttr entry,
                      ArrayRef<StringRef> names) {
  for (StringRef name : names)
    if (std::optional<NamedAttribute> field = entry.getNamed(name))
      addCounts(total, *field);
}

void JoinedReport::add(StringAttr kernel, ArrayRef<StringAttr> members,
                       int64_t inputs) {
  MLIRContext *context = kernel.getContext();
  Builder builder(context);
  auto areAllIn = [&](const Entries &entries) {
    return llvm::all_of(
        members, [&](StringAttr member) { return entries.contains(member); });
  };
  if (areAllIn(described)) {
    NamedAttrList entry, ops;
    for (StringRef name : {"kind", "location", "schedule"})
      if (Attribute ofFirst = described[members[0]].get(name))
        entry.set(name, ofFirst);
    for (StringAttr member : members) {
      addCounts(entry, described[member], {"flops", "bytes"});
      if (auto own = described[member].getAs<DictionaryAttr>("ops"))
        addCounts(ops, own.getValue());
    }
    entry.set("kernel", kernel);
    entry.set("members",
              builder.getArrayAttr(llvm::to_vector_of<Attribute>(members)));
    entry.set("inputs", builder.getI64IntegerAttr(inputs));
    entry.set("ops", ops.getDictionary(context));
    kernels.add(entry);
  }
  if (!areAllIn(certified))
    return;
  // No call runs two members that write one buffer, so their verdicts hold.
  NamedAttrList entry, reasons;
  for (StringAttr member : members) {
    DictionaryAttr own = certified[member];
    for (StringRef name : {"in_bounds", "disjoint", "complete"})
      entry.set(name, builder.getBoolAttr(
                          own.get(name) == builder.getBoolAttr(true) &&
                          entry.get(name) != builder.getBoolAttr(false)));
    for (NamedAttribute reason :
         NamedAttrList(own.getAs<DictionaryAttr>("reasons")))
      reasons.set(reason.getName(), reason.getValue());
    addCounts(entry, own, {"accesses", "steps"});
  }
  entry.set("kernel", kernel);
  entry.set("reasons", reasons.getDictionary(context));
  certificates.add(entry);
}
