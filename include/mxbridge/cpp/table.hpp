// SPDX-License-Identifier: Apache-2.0

// Embedding tables. Include <mxbridge/mxbridge.hpp>, not this file.

#ifndef MXBRIDGE_CPP_TABLE_HPP_
#define MXBRIDGE_CPP_TABLE_HPP_

#include <mxbridge/cpp/operator.hpp>

#include <string>
#include <vector>

namespace mxbridge {

/// How a look-up pools its ids. Without `offsets`, the last axis of the ids is a bag. It does not own its arrays.
struct Bags {
  MXPooling pooling = MXPooling_None;
  NDArrayHandle offsets = nullptr;
  NDArrayHandle weights = nullptr;

  static Bags sum() { return {MXPooling_Sum}; }
  static Bags mean() { return {MXPooling_Mean}; }
  Bags starting_at(ArrayRef starts) const { return {pooling, starts.get(), weights}; }
  Bags weighted_by(ArrayRef factors) const { return {pooling, offsets, factors.get()}; }
};

/// What an update needs to know of a look-up. The destructor frees it.
class Lookup {
 public:
  TableLookupHandle get() const noexcept { return handle_.get(); }

 private:
  friend class Table;

  explicit Lookup(TableLookupHandle handle) : handle_(handle) {}

  detail::Owned<MXTableLookupFree> handle_;
};

/// A look-up, and the gradient of its result.
struct LookupGradient {
  const Lookup &lookup;
  ArrayRef values;
};

/// An embedding table that the destructor frees.
class Table {
 public:
  enum Sharding { kWhole, kSharded };

  /// As in `Table table(64, {{"seed", "7"}}, Table::kSharded)`.
  explicit Table(int64_t dim, List<Param> options = {}, Sharding sharding = kWhole) {
    detail::ParamLists lists(options);
    handle_.reset(detail::result_of<TableHandle>(MXTableCreate, dim, sharding == kSharded,
                                                 static_cast<uint32_t>(lists.size), lists.keys, lists.values));
  }

  TableHandle get() const noexcept { return handle_.get(); }
  MXTableInfo info() const { return detail::result_of<MXTableInfo>(MXTableGetInfo, get()); }

  /// Setting the same optimizer again keeps its state, and the settings that `params` omits.
  void set_optimizer(const char *name, List<Param> params = {}) {
    detail::ParamLists lists(params);
    check(MXTableSetOptimizer(get(), name, static_cast<uint32_t>(lists.size), lists.keys, lists.values));
  }

  /// Writes the rows of `ids`, or their bags, to `out`.
  void lookup(ArrayRef ids, ArrayRef out, Bags bags = {}) const {
    check(MXTableLookup(get(), ids.get(), bags.offsets, bags.weights, bags.pooling, out.get(), nullptr));
  }

  /// As `lookup`, and also gives what `update` needs.
  [[nodiscard]] Lookup forward(ArrayRef ids, ArrayRef out, Bags bags = {}) const {
    return Lookup(detail::result_of<TableLookupHandle>(MXTableLookup, get(), ids.get(), bags.offsets, bags.weights,
                                                       bags.pooling, out.get()));
  }

  void update(const Lookup &lookup, ArrayRef gradient) { update({{lookup, gradient}}); }

  /// One step on the sum of several gradients, as in `update({{users, user_gradient}, {items, item_gradient}})`.
  void update(const std::vector<LookupGradient> &gradients) {
    std::vector<void *> lookups, values;
    for (const LookupGradient &gradient : gradients) {
      lookups.push_back(gradient.lookup.get());
      values.push_back(gradient.values.get());
    }
    check(MXTableUpdate(get(), static_cast<uint32_t>(lookups.size()), lookups.data(), values.data()));
  }

  void set_rows(ArrayRef ids, ArrayRef rows) { check(MXTableSetRows(get(), ids.get(), rows.get())); }
  void save_checkpoint(const std::string &path) const { check(MXTableSaveCheckpoint(get(), path.c_str())); }
  void load_checkpoint(const std::string &path) { check(MXTableLoadCheckpoint(get(), path.c_str())); }

 private:
  detail::Owned<MXTableFree> handle_;
};

}  // namespace mxbridge

#endif
