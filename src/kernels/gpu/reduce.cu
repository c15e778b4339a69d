// One pass of a reduction, with the arithmetic of ../reduction.rs. A thread reduces one segment of one result: every
// `segments`-th item, so that neighbouring threads read neighbouring items.
#include "convert.cuh"
#include "operands.cuh"

struct Partial {
  u64 bits;      // in the accumulator's type
  u64 position;  // of the best element, for a reduction that selects one
};

struct ReduceParams {
  Operands operands;    // the input and the output, with the reduced axes innermost
  const Partial *from;  // the items of each result in turn, or NULL in the first pass, whose items are the elements
  Partial *to;          // NULL in the last pass, which writes the output
  u64 results;
  u64 count;  // the elements of each result
  u64 items;
  u64 segments;
  u64 identity;
  u32 reduction;
  u32 merging;  // the reduction of partial results
  u32 input;
  u32 output;
  u32 accumulator;
  u32 are_results_adjacent;  // in the input, so that neighbouring threads should take neighbouring results
};

template <typename T>
__device__ __forceinline__ void accumulate(u32 reduction, T &total, u64 &best_position, T x, u64 position) {
  // With no default, a reduction that has no case fails the build of the simulated driver.
  switch ((Reduction)reduction) {
    case NAN_SUM:
      if (math::is_nan(x)) break;
      [[fallthrough]];
    case SUM:
    case MEAN:
      total = math::add(total, x);
      break;
    case NORM1:
      total = math::add(total, math::abs(x));
      break;
    case SQUARE_SUM:
    case NORM2:
      total = math::add(total, math::mul(x, x));
      break;
    case NAN_PROD:
      if (math::is_nan(x)) break;
      [[fallthrough]];
    case PROD:
      total = math::mul(total, x);
      break;
    case ANY:
      if (x != 0) total = 1;
      break;
    case ALL:
      if (x == 0) total = 0;
      break;
    case MAX:
    case MIN:
    case ARG_MAX:
    case ARG_MIN:
      // NaN beats every number, and the first of equals stays.
      bool is_better = reduction == MAX || reduction == ARG_MAX ? x > total : x < total;
      bool is_equal = x == total || (math::is_nan(x) && math::is_nan(total));
      if (is_equal ? position < best_position : is_better || math::is_nan(x)) total = x, best_position = position;
      break;
  }
}

template <typename T>
__device__ __forceinline__ void reduce_segment(const ReduceParams &p, u64 result, u64 segment) {
  char *addresses[OPERANDS];
  T total = reinterpret<T>(p.identity);
  u64 best_position = ~0ull;
  for (u64 item = segment; item < p.items; item += p.segments) {
    if (p.from) {
      Partial partial = p.from[result * p.items + item];
      accumulate(p.merging, total, best_position, reinterpret<T>(partial.bits), partial.position);
    } else {
      locate(p.operands, result * p.count + item, addresses);
      accumulate(p.reduction, total, best_position, widen<T>(load_bits(addresses[0], width_of(p.input)), p.input),
                 item);
    }
  }
  if (p.to) {
    p.to[result * p.segments + segment] = {reinterpret<u64>(total), best_position};
    return;
  }
  if (p.reduction == MEAN) total = math::div(total, (T)p.count);
  if (p.reduction == NORM2) total = math::sqrt(total);
  bool finds_position = p.reduction == ARG_MAX || p.reduction == ARG_MIN;
  u64 bits = finds_position ? convert(best_position, p.output) : convert(total, p.output);
  locate(p.operands, p.count ? result * p.count : result, addresses);
  store_bits(addresses[1], width_of(p.output), bits);
}

extern "C" __global__ void reduce_elements(const ReduceParams p) {
  FOR_EACH_INDEX(index, p.results * p.segments) {
    bool by_results = p.are_results_adjacent && !p.from;
    u64 outer = index, inner = next_coordinate(&outer, by_results ? p.results : p.segments);
    u64 result = by_results ? inner : outer, segment = by_results ? outer : inner;
    if (p.accumulator == FLOAT64) {
      reduce_segment<double>(p, result, segment);
    } else if (p.accumulator == UINT64) {
      reduce_segment<u64>(p, result, segment);
    } else {
      reduce_segment<i64>(p, result, segment);
    }
  }
}
