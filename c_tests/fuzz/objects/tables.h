// Embedding tables and their look-ups, against a map from ids to rows.
#ifndef MXBRIDGE_FUZZ_OBJECTS_TABLES_H_
#define MXBRIDGE_FUZZ_OBJECTS_TABLES_H_

#include <cmath>
#include <map>
#include <optional>

#include "values.h"

namespace tables {

constexpr int64_t kPadding = 3, kBound = 40;

struct Row {
  Floats weight, momentum;
};

// What a checkpoint holds. The optimizer is SGD with a momentum of 0 or 1, so that nothing is rounded.
struct Contents {
  int64_t dim;
  bool has_padding, has_momentum = false;
  int rate = 1;
  uint64_t steps = 0;
  std::map<int64_t, Row> rows = {};

  bool is_padding(int64_t id) const { return has_padding && id == kPadding; }
  Row &row(int64_t id) { return rows.try_emplace(id, Row{Floats(dim), Floats(dim)}).first->second; }
};

struct Table {
  TableHandle handle;
  bool is_bounded;
  Contents contents;

  bool accepts(const Dims &ids) const {
    for (int64_t id : ids) {
      if (is_bounded && (id < 0 || id >= kBound)) return false;
    }
    return true;
  }
};

// One id's share in one row of a look-up's result.
struct Term {
  int64_t id, bag;
  float factor;
};

struct Lookup {
  TableLookupHandle handle;
  TableHandle table;
  Dims shape;
  std::vector<Term> terms;
};

struct State {
  std::vector<Table> tables;
  std::vector<Lookup> lookups;
  TableLookupHandle freed = nullptr;
  std::optional<Contents> saved;
  // Most tables of an episode have one width, so that one can load another's rows.
  int64_t usual_dim = one_in(4) ? between(15, 33) : between(1, 4);

  size_t count() const { return tables.size() + lookups.size(); }
};

inline Dims random_ids(int64_t count) {
  Dims ids(count);
  for (int64_t &id : ids) id = one_in(60) ? int64_t(generator()) : between(0, one_in(2) ? 5 : kBound - 1);
  return ids;
}

inline void choose_optimizer(Table &table) {
  Contents &contents = table.contents;
  Settings settings;
  settings.add("learning_rate", std::to_string(contents.rate = between(1, 2)));
  if (one_in(2)) settings.add("momentum", std::to_string(contents.has_momentum = one_in(2)));
  OK(MXTableSetOptimizer(table.handle, "sgd", settings.keys.size(), settings.keys.data(), settings.values.data()));
  if (contents.has_momentum) return;
  for (auto &[id, row] : contents.rows) row.momentum = Floats(contents.dim);
}

inline void create(State &state) {
  Table table{nullptr, one_in(3), {one_in(8) ? between(1, 4) : state.usual_dim, one_in(3)}};
  Settings options;
  options.add("init_std", "0");
  if (table.is_bounded) options.add("num_ids", std::to_string(kBound));
  if (table.contents.has_padding) options.add("padding_id", std::to_string(kPadding));
  OK(MXTableCreate(table.contents.dim, false, options.keys.size(), options.keys.data(), options.values.data(),
                   &table.handle));
  choose_optimizer(state.tables.emplace_back(table));
}

inline Table &any(State &state) {
  if (state.tables.empty()) create(state);
  return pick(state.tables);
}

inline void set_optimizer(State &state) {
  Table &table = any(state);
  const char *keys[] = {"learning_rate", "colour"}, *values[] = {"64", "1"};
  FAILS(MXTableSetOptimizer(table.handle, "sgd", 2, keys, values), "colour");
  if (!one_in(3)) choose_optimizer(table);
}

inline void free_table(State &state) {
  if (!state.tables.empty()) OK(MXTableFree(take_any(state.tables).handle));
}

inline void free_lookup(State &state) {
  if (!state.lookups.empty()) OK(MXTableLookupFree(state.freed = take_any(state.lookups).handle));
}

inline void look_up(State &state) {
  Table &table = any(state);
  const Contents &contents = table.contents;
  int pooling = between(MXPooling_None, MXPooling_Mean);
  const int64_t bags = between(0, 4), dim = contents.dim;
  const bool is_weighted = pooling == MXPooling_Sum && one_in(2);
  Lookup lookup{nullptr, table.handle, {bags, dim}, {}};
  Dims ids, offsets, sizes(bags);
  Floats weights;
  for (int64_t bag = 0; bag < bags; bag++) {
    offsets.push_back(ids.size());
    for (int64_t id : random_ids(pooling == MXPooling_None ? 1 : between(0, 4))) {
      ids.push_back(id);
      weights.push_back(is_weighted ? between(-2, 2) : 1);
      if (contents.is_padding(id) && pooling != MXPooling_None) continue;
      lookup.terms.push_back({id, bag, weights.back()});
      sizes[bag]++;
    }
  }
  // A third would be rounded.
  if (pooling == MXPooling_Mean && std::count(sizes.begin(), sizes.end(), 3)) pooling = MXPooling_Sum;

  const Floats before = random_floats(bags * dim);
  Floats expected(bags * dim);
  for (Term &term : lookup.terms) {
    if (pooling == MXPooling_Mean) term.factor /= sizes[term.bag];
    if (!contents.rows.count(term.id)) continue;
    for (int64_t i = 0; i < dim; i++) expected[term.bag * dim + i] += term.factor * contents.rows.at(term.id).weight[i];
  }
  const Dims count{int64_t(ids.size())};
  const Temporary id_array(count, ids.data(), MXDType_Int64), offset_array({bags}, offsets.data(), MXDType_Int64);
  const Temporary weight_array(count, weights.data()), out(lookup.shape, before.data());
  const int status = MXTableLookup(
      table.handle, id_array.handle, pooling == MXPooling_None ? nullptr : offset_array.handle,
      is_weighted ? weight_array.handle : nullptr, pooling, out.handle, one_in(4) ? nullptr : &lookup.handle);
  CHECK_EQ(status, -!table.accepts(ids));
  CHECK(values_of(out.handle) == (status == 0 ? expected : before));
  if (lookup.handle) state.lookups.push_back(lookup);
}

inline void take_step(Contents &contents, const std::map<int64_t, Floats> &gradients) {
  contents.steps++;
  for (const auto &[id, gradient] : gradients) {
    if (contents.is_padding(id)) continue;
    Row &row = contents.row(id);
    if (std::isinf(std::accumulate(gradient.begin(), gradient.end(), 0.0))) continue;
    for (int64_t i = 0; i < contents.dim; i++) {
      const float change = row.momentum[i] - contents.rate * gradient[i];
      row.weight[i] += change;
      if (contents.has_momentum) row.momentum[i] = change;
    }
  }
}

// Whether an infinite gradient stays infinite. It must not become NaN, which Valgrind's AVX takes for finite.
inline bool keeps_signs(const Lookup &lookup) {
  return std::all_of(lookup.terms.begin(), lookup.terms.end(), [](const Term &term) { return term.factor > 0; });
}

// A look-up may be used any number of times, also after its table was loaded anew or freed.
inline void update(State &state) {
  Table &table = any(state);
  const int64_t dim = table.contents.dim;
  const char *refusal = nullptr;
  Handles lookups, gradients;
  std::map<int64_t, Floats> sums;
  for (int left = between(1, 6); left > 0 && !state.lookups.empty() && !refusal; left--) {
    const Lookup &lookup = pick(state.lookups);
    if (lookup.table != table.handle && !one_in(20)) continue;
    const bool is_too_long = one_in(30), is_freed = state.freed && one_in(30);
    const Dims shape{lookup.shape[0] + is_too_long, lookup.shape[1]};
    Floats gradient = random_floats(size_of(shape));
    if (!gradient.empty() && keeps_signs(lookup) && one_in(10)) pick(gradient) = INFINITY;
    lookups.push_back(is_freed ? state.freed : lookup.handle);
    gradients.push_back(new_array(shape, gradient.data()));
    refusal = is_freed ? "stale" : lookup.table != table.handle ? "another table" : is_too_long ? "shape" : nullptr;
    if (refusal) break;
    for (const Term &term : lookup.terms) {
      Floats &sum = sums.try_emplace(term.id, dim).first->second;
      for (int64_t i = 0; i < dim; i++) sum[i] += term.factor * gradient[term.bag * dim + i];
    }
  }
  const int status = MXTableUpdate(table.handle, lookups.size(), lookups.data(), gradients.data());
  if (refusal) {
    FAILS(status, refusal);
  } else {
    OK(status);
    take_step(table.contents, sums);
  }
  for (NDArrayHandle gradient : gradients) OK(MXNDArrayFree(gradient));
}

inline void set_rows(State &state) {
  Table &table = any(state);
  const int64_t count = between(0, one_in(5) ? 40 : 4), dim = table.contents.dim;
  const Dims ids = random_ids(count);
  const Floats rows = random_floats(count * dim);
  const Temporary id_array({count}, ids.data(), MXDType_Int64), row_array({count, dim}, rows.data());
  CHECK_EQ(MXTableSetRows(table.handle, id_array.handle, row_array.handle), -!table.accepts(ids));
  if (!table.accepts(ids)) return;
  for (int64_t i = 0; i < count; i++) table.contents.row(ids[i]).weight.assign(&rows[i * dim], &rows[i * dim] + dim);
}

// A load succeeds exactly where the contents fit the table.
inline void check_load(int status, Table &table, const Contents &contents) {
  Dims ids;
  for (const auto &[id, row] : contents.rows) ids.push_back(id);
  const bool is_alike = contents.dim == table.contents.dim && contents.has_padding == table.contents.has_padding;
  CHECK_EQ(status, -!(is_alike && table.accepts(ids)));
  if (status == 0) table.contents = contents;
}

inline void save(State &state) {
  const Table &table = any(state);
  OK(MXTableSaveCheckpoint(table.handle, "table"));
  state.saved = table.contents;
}

inline void load(State &state) {
  Table &table = any(state);
  if (state.saved) check_load(MXTableLoadCheckpoint(table.handle, "table"), table, *state.saved);
  if (!state.saved) FAILS(MXTableLoadCheckpoint(table.handle, "table"), "No such file");
}

inline void export_and_import(State &state) {
  const Table &source = any(state);
  Table &target = any(state);
  const char *description;
  Temporary ids, rows, momenta;
  OK(MXTableExport(source.handle, &description, &ids.handle, &rows.handle, &momenta.handle));
  check_load(MXTableImport(target.handle, description, ids.handle, rows.handle, momenta.handle), target,
             source.contents);
}

inline void check_contents(const Table &table) {
  const Contents &contents = table.contents;
  MXTableInfo info;
  OK(MXTableGetInfo(table.handle, &info));
  CHECK(info.dim == contents.dim && info.num_rows == contents.rows.size() && info.steps == contents.steps);
  const char *description;
  Temporary id_array, rows, momenta;
  OK(MXTableExport(table.handle, &description, &id_array.handle, &rows.handle, &momenta.handle));
  Dims ids(contents.rows.size());
  OK(MXNDArraySyncCopyToCPU(id_array.handle, ids.data(), ids.size()));
  Floats expected_rows, expected_momenta;
  for (int64_t id : ids) {
    CHECK(contents.rows.count(id) == 1 && std::count(ids.begin(), ids.end(), id) == 1);
    const Row &row = contents.rows.at(id);
    expected_rows.insert(expected_rows.end(), row.weight.begin(), row.weight.end());
    if (contents.has_momentum)
      expected_momenta.insert(expected_momenta.end(), row.momentum.begin(), row.momentum.end());
  }
  CHECK(values_of(rows.handle) == expected_rows && values_of(momenta.handle) == expected_momenta);
}

inline void inspect(State &state) { check_contents(any(state)); }

const Action<State> kActions[] = {
    ACTION(create, 2),      ACTION(free_table, 1.5), ACTION(set_optimizer, 3),     ACTION(look_up, 12),
    ACTION(free_lookup, 6), ACTION(update, 12),      ACTION(set_rows, 3),          ACTION(save, 0.5),
    ACTION(load, 2),        ACTION(inspect, 3),      ACTION(export_and_import, 2),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  take_steps(state, kActions, kSteps);
  for (const Table &table : state.tables) check_contents(table);
  if (state.saved) CHECK(unlink("table") == 0);
  free_all(state, {free_table, free_lookup});
}

}  // namespace tables

#endif
