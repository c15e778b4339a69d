//! The functions that infer a symbol's shapes and dtypes.

use std::collections::{HashMap, HashSet};
use std::ffi::c_int;

use super::symbols::{SymbolHandle, graph_of};
use super::{shapes, texts};
use crate::capi::args::{OutPtr, StrPtr, list};
use crate::capi::errors::guard;
use crate::capi::returned::{keep, result_buffer};
use crate::capi::shape_mode::is_numpy_shape;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::graph::{Graph, Inferred, PartialShape};

/// Gives each variable the item that has its name or, if `keys` is NULL, its position among the arguments.
///
/// # Safety
///
/// `keys` must be NULL, or hold a text for each item.
unsafe fn by_variable<T: Clone>(graph: &Graph, keys: *const StrPtr, items: &[Option<T>]) -> Result<Vec<Option<T>>> {
    // SAFETY: `keys` is NULL or has a text for each item.
    let first_key = unsafe { list(keys, items.len().min(usize::from(!keys.is_null())), "keys") }?.first();
    // For arguments by position, the package of 1.9.1 passes a list that holds only NULL.
    if first_key.and_then(|key| key.optional()).is_none() {
        let (are_auxiliary, mut rest) = (graph.auxiliary_states(), items.iter());
        let given = are_auxiliary.iter().map(|&is_state| if is_state { None } else { rest.next()?.clone() }).collect();
        let (count, arguments) = (items.len(), items.len() - rest.len());
        ensure!(count == arguments, Value, "num_args is {count}, but the symbol has {arguments} arguments");
        return Ok(given);
    }
    // SAFETY: this function requires the same.
    let keys = unsafe { texts(keys, items.len() as u32, "keys") }?;
    let named: HashMap<_, _> = keys.iter().copied().zip(items).collect();
    let variables: HashSet<_> = graph.variables().map(|node| &node.name[..]).collect();
    keys.iter().filter(|key| !variables.contains(*key)).try_for_each(|key| graph.check_variable(key))?;
    Ok(graph.variables().map(|node| (*named.get(&node.name[..])?).clone()).collect())
}

/// The results for the arguments, the outputs and the auxiliary states.
fn by_role<T>(graph: &Graph, inferred: Inferred<T>) -> [Vec<Option<T>>; 3] {
    let (mut arguments, mut states) = (Vec::new(), Vec::new());
    for (found, is_auxiliary) in inferred.variables.into_iter().zip(graph.auxiliary_states()) {
        if is_auxiliary { &mut states } else { &mut arguments }.push(found);
    }
    [arguments, inferred.outputs, states]
}

/// The number of shapes, the number of axes of each, and the extents of each.
type ShapeResults<'call, Size, Extent> =
    (OutPtr<'call, Size>, OutPtr<'call, *const c_int>, OutPtr<'call, *mut *const Extent>);

/// # Safety
///
/// `keys` must be NULL, or hold a text for each shape.
unsafe fn infer_shapes<Size: TryFrom<usize>, Extent: TryFrom<i64> + 'static>(
    symbol: SymbolHandle,
    keys: *const StrPtr,
    given: &[PartialShape],
    results: [ShapeResults<Size, Extent>; 3],
    complete: OutPtr<c_int>,
) -> Result<()> {
    const RESULT: &str = "a pointer for a result";
    let checked = results
        .into_iter()
        .map(|(size, ranks, data)| Ok((size.check(RESULT)?, ranks.check(RESULT)?, data.check(RESULT)?)));
    let results = checked.collect::<Result<Vec<_>>>()?;
    let (complete, graph, is_numpy) = (complete.check("complete")?, graph_of(symbol)?, is_numpy_shape());
    // In the legacy mode, 0 is an unknown extent, and no axes are an unknown shape.
    let known = |shape: &PartialShape| match is_numpy {
        true => Some(shape.clone()),
        false => {
            (!shape.is_empty()).then(|| shape.iter().map(|&extent| if extent == 0 { -1 } else { extent }).collect())
        }
    };
    // SAFETY: this function requires the same.
    let given = unsafe { by_variable(&graph, keys, &Vec::from_iter(given.iter().map(known))) }?;
    let inferred = by_role(&graph, graph.infer_shapes(given)?);
    let too_large = |number: i64| error!(Value, "{number} does not fit in 32 bits; use MXSymbolInferShape64");
    let extent = |&extent: &i64| Extent::try_from(extent.max(-i64::from(is_numpy))).map_err(|_| too_large(extent));
    let lists = keep(result_buffer!(), |kept| {
        let lists = inferred.iter().map(|shapes| {
            let rank =
                |shape: &Option<PartialShape>| shape.as_ref().map_or(-c_int::from(is_numpy), |it| it.len() as c_int);
            let extents = shapes.iter().map(|shape| {
                Ok(kept.list(shape.iter().flatten().map(extent).collect::<Result<Vec<_>>>()?).cast_const())
            });
            let extents = extents.collect::<Result<Vec<_>>>()?;
            let size = Size::try_from(shapes.len()).map_err(|_| too_large(shapes.len() as i64))?;
            Ok((size, kept.list(shapes.iter().map(rank).collect()), kept.list(extents)))
        });
        lists.collect::<Result<Vec<_>>>()
    })?;
    for ((out_size, out_ranks, out_data), (size, ranks, data)) in results.into_iter().zip(lists) {
        out_size.set(size);
        out_ranks.set(ranks);
        out_data.set(data);
    }
    complete.set(inferred.iter().flatten().all(|shape| shape.as_ref().is_some_and(|it| !it.contains(&-1))).into());
    Ok(())
}

/// Infers the shapes of the arguments, the outputs and the auxiliary states from those of some variables.
///
/// Shape `i` is `arg_shape_data[arg_ind_ptr[i]]` up to `arg_ind_ptr[i + 1]`. It belongs to the variable `keys[i]`, or
/// to argument `i` if `keys` is NULL. `*complete` is 0 if anything stays unknown. In the legacy shape mode, an unknown
/// extent is 0 and an unknown shape has 0 axes; in NumPy's, both are -1. Shapes that contradict are an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShape64(
    sym: SymbolHandle,
    num_args: u32,
    keys: *mut StrPtr,
    arg_ind_ptr: *const i64,
    arg_shape_data: *const i64,
    in_shape_size: OutPtr<usize>,
    in_shape_ndim: OutPtr<*const c_int>,
    in_shape_data: OutPtr<*mut *const i64>,
    out_shape_size: OutPtr<usize>,
    out_shape_ndim: OutPtr<*const c_int>,
    out_shape_data: OutPtr<*mut *const i64>,
    aux_shape_size: OutPtr<usize>,
    aux_shape_ndim: OutPtr<*const c_int>,
    aux_shape_data: OutPtr<*mut *const i64>,
    complete: OutPtr<c_int>,
) -> c_int {
    let results = [
        (in_shape_size, in_shape_ndim, in_shape_data),
        (out_shape_size, out_shape_ndim, out_shape_data),
        (aux_shape_size, aux_shape_ndim, aux_shape_data),
    ];
    // SAFETY: the lists are as this function's description says.
    guard(|| unsafe {
        let given = shapes(num_args, (arg_ind_ptr, "arg_ind_ptr"), (arg_shape_data, "arg_shape_data"))?;
        infer_shapes(sym, keys, &given, results, complete)
    })
}

/// As `MXSymbolInferShape64`, and fails for an extent that does not fit in an int.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferShape(
    sym: SymbolHandle,
    num_args: u32,
    keys: *mut StrPtr,
    arg_ind_ptr: *const u32,
    arg_shape_data: *const c_int,
    in_shape_size: OutPtr<u32>,
    in_shape_ndim: OutPtr<*const c_int>,
    in_shape_data: OutPtr<*mut *const c_int>,
    out_shape_size: OutPtr<u32>,
    out_shape_ndim: OutPtr<*const c_int>,
    out_shape_data: OutPtr<*mut *const c_int>,
    aux_shape_size: OutPtr<u32>,
    aux_shape_ndim: OutPtr<*const c_int>,
    aux_shape_data: OutPtr<*mut *const c_int>,
    complete: OutPtr<c_int>,
) -> c_int {
    let results = [
        (in_shape_size, in_shape_ndim, in_shape_data),
        (out_shape_size, out_shape_ndim, out_shape_data),
        (aux_shape_size, aux_shape_ndim, aux_shape_data),
    ];
    // SAFETY: the lists are as this function's description says.
    guard(|| unsafe {
        let given = shapes(num_args, (arg_ind_ptr, "arg_ind_ptr"), (arg_shape_data, "arg_shape_data"))?;
        infer_shapes(sym, keys, &given, results, complete)
    })
}

/// As `MXSymbolInferShape64`, for dtypes. Each is an `MXDType`, or -1 if it is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolInferType(
    sym: SymbolHandle,
    num_args: u32,
    keys: *mut StrPtr,
    arg_type_data: *const c_int,
    in_type_size: OutPtr<u32>,
    in_type_data: OutPtr<*const c_int>,
    out_type_size: OutPtr<u32>,
    out_type_data: OutPtr<*const c_int>,
    aux_type_size: OutPtr<u32>,
    aux_type_data: OutPtr<*const c_int>,
    complete: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let results = [
            (in_type_size.check("in_type_size")?, in_type_data.check("in_type_data")?),
            (out_type_size.check("out_type_size")?, out_type_data.check("out_type_data")?),
            (aux_type_size.check("aux_type_size")?, aux_type_data.check("aux_type_data")?),
        ];
        let (complete, graph) = (complete.check("complete")?, graph_of(sym)?);
        // SAFETY: each list is NULL or has `num_args` items.
        let given = unsafe {
            let dtype = |&flag: &c_int| (flag != -1).then(|| Scalar::from_flag(flag)).transpose();
            let dtypes =
                list(arg_type_data, num_args, "arg_type_data")?.iter().map(dtype).collect::<Result<Vec<_>>>()?;
            by_variable(&graph, keys, &dtypes)?
        };
        let inferred = by_role(&graph, graph.infer_dtypes(given)?);
        keep(result_buffer!(), |kept| {
            for ((size, data), dtypes) in results.into_iter().zip(&inferred) {
                size.set(dtypes.len() as u32);
                data.set(kept.list(dtypes.iter().map(|dtype| dtype.map_or(-1, |dtype| dtype as c_int)).collect()));
            }
            complete.set(inferred.iter().flatten().all(Option::is_some).into());
            Ok(())
        })
    })
}
