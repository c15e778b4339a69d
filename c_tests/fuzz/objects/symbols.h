// Symbols, against graphs of plain nodes that are shared exactly where the library must share its own.
#ifndef MXBRIDGE_FUZZ_OBJECTS_SYMBOLS_H_
#define MXBRIDGE_FUZZ_OBJECTS_SYMBOLS_H_

#include <deque>
#include <map>

#include "values.h"

namespace symbols {

struct Node {
  bool is_variable;
  std::string name;
  // The attribute `__note__`, or empty.
  std::string note;
  std::vector<Node *> inputs;
};

using Nodes = std::vector<Node *>;

struct Symbol {
  SymbolHandle handle;
  Nodes outputs;
};

struct State {
  std::deque<Node> nodes;
  std::vector<Symbol> symbols;
  SymbolHandle freed = nullptr;

  size_t count() const { return symbols.size(); }
  std::string new_name() const { return "n" + std::to_string(nodes.size()); }
  Node *add(const Node &node) { return &nodes.emplace_back(node); }
};

inline void add_once(Nodes &list, Node *node) {
  if (!std::count(list.begin(), list.end(), node)) list.push_back(node);
}

// Each node once, after its inputs.
inline Nodes all_nodes(const Nodes &outputs, Nodes found = {}) {
  for (Node *node : outputs) {
    if (!std::count(found.begin(), found.end(), node)) add_once(found = all_nodes(node->inputs, found), node);
  }
  return found;
}

inline Nodes variables(const Nodes &outputs) {
  Nodes found;
  for (Node *node : all_nodes(outputs)) {
    if (node->is_variable) found.push_back(node);
  }
  return found;
}

// Copies every node, except those for which `copies` has a replacement.
inline Nodes copied(State &state, Nodes outputs, std::map<Node *, Node *> copies = {}) {
  for (Node *node : all_nodes(outputs)) {
    if (copies.count(node)) continue;
    for (Node *&input : (copies[node] = state.add(*node))->inputs) input = copies.at(input);
  }
  for (Node *&output : outputs) output = copies.at(output);
  return outputs;
}

// The node that gives all outputs, or NULL for a group.
inline Node *only_node(const Nodes &outputs) {
  const bool is_one =
      !outputs.empty() && size_t(std::count(outputs.begin(), outputs.end(), outputs[0])) == outputs.size();
  return is_one ? outputs[0] : nullptr;
}

// Holds a new symbol, or frees it if it is large, since copies and groups could grow without bound.
inline void keep(State &state, SymbolHandle handle, const Nodes &outputs) {
  if (outputs.size() + all_nodes(outputs).size() <= 40) return state.symbols.push_back({handle, outputs});
  OK(MXSymbolFree(handle));
}

inline void create_variable(State &state) {
  SymbolHandle handle;
  OK(MXSymbolCreateVariable(state.new_name().c_str(), &handle));
  keep(state, handle, {state.add({true, state.new_name(), "", {}})});
}

inline Symbol any(State &state) {
  if (state.symbols.empty()) create_variable(state);
  return pick(state.symbols);
}

inline void free_symbol(State &state) {
  if (!state.symbols.empty()) OK(MXSymbolFree(state.freed = take_any(state.symbols).handle));
}

// An input that is left out becomes a new variable. A refused call leaves the operator ready for another.
inline void apply_operator(State &state) {
  const bool is_binary = !one_in(3);
  const Strings input_names = is_binary ? Strings{"lhs", "rhs"} : Strings{"data"};
  OpHandle op;
  SymbolHandle handle;
  OK(NNGetOpHandle(is_binary ? "elemwise_add" : "relu", &op));
  OK(MXSymbolCreateAtomicSymbol(op, 0, nullptr, nullptr, &handle));
  Node *node = state.add({false, state.new_name(), "", {}});
  std::vector<const char *> keys;
  Handles inputs;
  for (const std::string &key : input_names) {
    Symbol input = any(state);
    if (input.outputs.size() != 1) FAILS(MXSymbolCompose(handle, "refused", 1, nullptr, &input.handle), "outputs");
    if (input.outputs.size() != 1 || one_in(6)) {
      node->inputs.push_back(state.add({true, node->name + "_" + key, "", {}}));
      continue;
    }
    keys.push_back(key.c_str()), inputs.push_back(input.handle), node->inputs.push_back(input.outputs[0]);
  }
  if (state.freed && one_in(5)) FAILS(MXSymbolCompose(handle, "refused", 1, nullptr, &state.freed), "stale");
  const bool is_by_position = keys.size() == input_names.size() && one_in(2);
  OK(MXSymbolCompose(handle, node->name.c_str(), inputs.size(), is_by_position ? nullptr : keys.data(), inputs.data()));
  keep(state, handle, {node});
}

// Only the composed handle changes, even if it is its own argument.
inline void replace_a_variable(State &state) {
  Symbol argument = any(state);
  Symbol &symbol = pick(state.symbols);
  Nodes old = variables(symbol.outputs);
  if (old.empty() || all_nodes(argument.outputs).size() > 10) return;
  const char *key = one_in(8) ? "absent" : pick(old)->name.c_str();
  const int status = MXSymbolCompose(symbol.handle, nullptr, 1, &key, &argument.handle);
  CHECK_EQ(status, -(argument.outputs.size() != 1 || strcmp(key, "absent") == 0));
  if (status != 0) return;
  std::map<Node *, Node *> replacements;
  for (Node *variable : old) replacements[variable] = variable->name == key ? argument.outputs[0] : variable;
  symbol.outputs = copied(state, symbol.outputs, replacements);
}

inline void group(State &state) {
  const Symbol first = any(state), second = any(state);
  const bool is_stale = state.freed && one_in(6);
  SymbolHandle parts[] = {first.handle, is_stale ? state.freed : second.handle}, handle;
  CHECK_EQ(MXSymbolCreateGroup(2, parts, &handle), -is_stale);
  Nodes outputs = first.outputs;
  outputs.insert(outputs.end(), second.outputs.begin(), second.outputs.end());
  if (!is_stale) keep(state, handle, outputs);
}

inline void take_an_output(State &state) {
  const Symbol symbol = any(state);
  const size_t index = between(0, symbol.outputs.size());
  SymbolHandle handle;
  CHECK_EQ(MXSymbolGetOutput(symbol.handle, index, &handle), -(index == symbol.outputs.size()));
  if (index < symbol.outputs.size()) keep(state, handle, {symbol.outputs[index]});
}

inline void take_inner_nodes(State &state) {
  const Symbol symbol = any(state);
  Nodes parents, children;
  for (Node *output : symbol.outputs) add_once(parents, output);
  for (Node *parent : parents) children.insert(children.end(), parent->inputs.begin(), parent->inputs.end());
  const int choice = between(0, 3);
  SymbolHandle handle;
  int (*const calls[])(SymbolHandle, SymbolHandle *) = {MXSymbolGetInternals, MXSymbolGetInputs, MXSymbolGetChildren,
                                                        MXShallowCopySymbol};
  const Nodes results[] = {all_nodes(symbol.outputs), variables(symbol.outputs), children, symbol.outputs};
  OK(calls[choice](symbol.handle, &handle));
  keep(state, handle, results[choice]);
}

inline void copy(State &state) {
  const Symbol symbol = any(state);
  SymbolHandle handle;
  const char *json;
  OK(MXSymbolSaveToJSON(symbol.handle, &json));
  if (symbol.outputs.empty()) FAILS(MXSymbolCreateFromJSON(json, &handle), "no outputs");
  const bool is_loaded = !symbol.outputs.empty() && one_in(2);
  OK(is_loaded ? MXSymbolCreateFromJSON(json, &handle) : MXSymbolCopy(symbol.handle, &handle));
  keep(state, handle, copied(state, symbol.outputs));
}

inline void set_attribute(State &state) {
  const Symbol symbol = any(state);
  const std::string note = std::to_string(between(0, 999));
  Node *node = only_node(symbol.outputs);
  CHECK_EQ(MXSymbolSetAttr(symbol.handle, "__note__", note.c_str()), -!node);
  if (node) node->note = note;
}

// Every operator keeps its inputs' shape.
inline void infer_shapes(State &state) {
  const Symbol symbol = any(state);
  const Dims shape{between(1, 5), between(1, 5)};
  const size_t count = variables(symbol.outputs).size();
  Dims starts{0}, extents;
  for (size_t i = 0; i < count; i++)
    extents.insert(extents.end(), shape.begin(), shape.end()), starts.push_back(2 * i + 2);
  size_t sizes[3];
  const int *ranks[3];
  const int64_t **shapes[3];
  int is_complete;
  OK(MXSymbolInferShape64(symbol.handle, count, nullptr, starts.data(), extents.data(), &sizes[0], &ranks[0],
                          &shapes[0], &sizes[1], &ranks[1], &shapes[1], &sizes[2], &ranks[2], &shapes[2],
                          &is_complete));
  CHECK(is_complete && sizes[0] == count && sizes[1] == symbol.outputs.size() && sizes[2] == 0);
  for (size_t i = 0; i < sizes[1]; i++) CHECK(Dims(shapes[1][i], shapes[1][i] + ranks[1][i]) == shape);
}

inline void check_names(const Symbol &symbol) {
  Strings arguments, outputs, notes;
  for (Node *node : variables(symbol.outputs)) arguments.push_back(node->name);
  for (Node *node : symbol.outputs) outputs.push_back(node->is_variable ? node->name : node->name + "_output");
  for (Node *node : all_nodes(symbol.outputs)) {
    if (!node->note.empty()) notes.insert(notes.end(), {node->name + "$__note__", node->note});
  }
  uint32_t count;
  const char **names, *name;
  OK(MXSymbolListArguments(symbol.handle, &count, &names));
  CHECK(Strings(names, names + count) == arguments);
  OK(MXSymbolListOutputs(symbol.handle, &count, &names));
  CHECK(Strings(names, names + count) == outputs);
  OK(MXSymbolListAttr(symbol.handle, &count, &names));
  CHECK(Strings(names, names + 2 * count) == notes);
  int has_name;
  OK(MXSymbolGetName(symbol.handle, &name, &has_name));
  const Node *node = only_node(symbol.outputs);
  CHECK(node ? has_name && name == node->name : !has_name);
}

inline void inspect(State &state) { check_names(any(state)); }

const Action<State> kActions[] = {
    ACTION(create_variable, 2),
    ACTION(free_symbol, 14),
    ACTION(apply_operator, 10),
    ACTION(replace_a_variable, 3),
    ACTION(group, 2),
    ACTION(take_an_output, 3),
    ACTION(copy, 2),
    ACTION(set_attribute, 4),
    ACTION(take_inner_nodes, 3),
    ACTION(infer_shapes, 1),
    ACTION(inspect, 4),
};
constexpr int kSteps = 100;

inline void play() {
  State state;
  take_steps(state, kActions, kSteps);
  for (const Symbol &symbol : state.symbols) check_names(symbol);
  free_all(state, {free_symbol});
}

}  // namespace symbols

#endif
