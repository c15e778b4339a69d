//! Reductions. Except in `mx.np`, a result with no axis left has shape `(1,)`.

use super::call::{Call, new_array};
use super::declaration::Declaration;
use super::infer::{ArrayType, InputType, Inputs, check_computable, check_float};
use super::operator::{DATA, Dialect};
use super::parameters::{Parameters, parameters};
use super::promotion::{default_float, of_total};
use super::{Registry, launch, sparse, staging};
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::kernels::{Element, Function, Reduction, working_type};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

pub fn declare(ops: &mut Registry) {
    declare_totals(ops);
    declare_choices(ops);

    let norm = ops.declare("norm _npx_norm _sparse_norm", "The L1 or L2 norm.", &[DATA]);
    finish(norm.also("_numpy_norm").python("norm").python_fixes("out_dtype", "None"), Norm::plan);
    let norm = ops.declare("_npi_norm", "The L1 or L2 norm.", &[DATA]).form_of("norm");
    finish(norm.packed("_npi.norm(@, ord, axis, keepdims, flag)"), |NpNorm { norm, flag }, data| {
        let plan = norm.plan(data)?;
        let is_of_vectors = (0..data.1.shape.len()).filter(|axis| plan.axes >> axis & 1 == 1).count() <= 1;
        let is_served = matches!(flag, -2 | 1) || *flag == -1 && is_of_vectors;
        ensure!(is_served, Unsupported, "of the norms of a matrix, mxbridge has only Frobenius's");
        Ok(plan)
    });

    let about = "The number of elements that a csr array stores: in all, or with `axis=1` in each row.";
    ops.declare("_contrib_getnnz", about, &[DATA])
        .takes_sparse()
        .runs_on_host()
        .infer(|&GetNnz { axis }, inputs| match (inputs.get(0).shape, axis) {
            ([_, _], None) => Ok(ArrayType::new(&[1], Scalar::Int64)),
            (&[rows, _], Some(1)) => Ok(ArrayType::new(&[rows], Scalar::Int64)),
            _ => bail!(Value, "data must be a matrix, and axis must be None or 1"),
        })
        .run(|_, call| sparse::reduction::count_stored(call));

    for (names, about, takes_root) in [
        (["_npi_var", "_numpy_var", "var"], "The variance.", false),
        (["_npi_std", "_numpy_std", "std"], "The standard deviation.", true),
    ] {
        ops.declare(names[0], about, &[DATA])
            .packed(format!("_npi.{}(@, axis, dtype, ddof, keepdims, out)", names[2]))
            .also(names[1])
            .python(names[2])
            .infer(|variance: &Variance, inputs| {
                let result = variance.plan((inputs.dialect(), inputs.get(0)))?.infer(inputs)?;
                check_float(result.scalar, "the output").map(|_| result)
            })
            .run(move |variance, call| variance.run(call, takes_root));
    }
}

fn declare_totals(ops: &mut Registry) {
    for (names, about, kind) in [
        ("sum sum_axis _sparse_sum", "The sum.", Reduction::Sum),
        ("mean _sparse_mean", "The mean.", Reduction::Mean),
        ("prod", "The product.", Reduction::Prod),
        ("nansum", "The sum of the elements that are not NaN.", Reduction::NanSum),
        ("nanprod", "The product of the elements that are not NaN.", Reduction::NanProd),
        ("_square_sum", "The sum of the squares.", Reduction::SquareSum),
    ] {
        finish(ops.declare(names, about, &[DATA]), move |over: &OverAxes, data| over.plan(kind, data));
    }
    for ([python, np, numpy], packed, about, kind) in [
        (["sum", "_npi_sum", "_numpy_sum"], "dtype, keepdims, initial", "The sum.", Reduction::Sum),
        (["mean", "_npi_mean", "_numpy_mean"], "dtype|float, keepdims", "The mean.", Reduction::Mean),
        (["prod", "_npi_prod _np_product", "_numpy_prod"], "dtype, keepdims, initial", "The product.", Reduction::Prod),
    ] {
        let total = ops.declare(np, about, &[DATA]).form_of(python);
        let total = total.packed(format!("_npi.{python}(@, axis, {packed}, out)")).also(numpy).python(python);
        finish(total, move |total: &Total, data| Ok(Plan { dtype: total.dtype, ..total.over.plan(kind, data)? }));
    }
}

fn declare_choices(ops: &mut Registry) {
    let packed = |name: &str| format!("_npi.{name}(@, axis, keepdims, out)");
    for ([nd, np, numpy, python], about, kind) in [
        (["max max_axis", "_npi_max _npi_amax", "_numpy_max", "max"], "The greatest element.", Reduction::Max),
        (["min min_axis", "_npi_min _npi_amin", "_numpy_min", "min"], "The least element.", Reduction::Min),
    ] {
        let choice = ops.declare(nd, about, &[DATA]).also(np).packed(packed(python));
        let choice = choice.packed(packed(&format!("a{python}"))).also(numpy).python(python);
        finish(choice, move |over: &OverAxes, data| over.plan(kind, data));
    }
    for ([np, numpy, python], about, kind) in [
        (["_npi_any _np_sometrue", "_numpy_any", "any"], "Whether any element is true.", Reduction::Any),
        (["_npi_all", "_numpy_all", "all"], "Whether every element is true.", Reduction::All),
    ] {
        let truth = ops.declare(np, about, &[DATA]).packed(packed(python)).also(numpy).python(python);
        finish(truth, move |over: &OverAxes, data| over.plan(kind, data));
    }
    for ([nd, np, numpy], about, kind) in [
        (["argmax", "_npi_argmax", "_numpy_argmax"], "The index of the first greatest element.", Reduction::ArgMax),
        (["argmin", "_npi_argmin", "_numpy_argmin"], "The index of the first least element.", Reduction::ArgMin),
    ] {
        let search = ops.declare(nd, about, &[DATA]).also(np).packed(packed(nd)).also(numpy).python(nd);
        finish(search, move |search: &Search, data| {
            Plan::new(kind, data, search.axis.as_ref().map(std::slice::from_ref), false, search.keepdims)
        });
    }
    finish(ops.declare("argmax_channel", "`argmax` along axis 1.", &[DATA]), |(), data| {
        Plan::new(Reduction::ArgMax, data, Some(&[1]), false, false)
    });
}

parameters! {
    struct OverAxes {
        /// The axes to reduce. None is all.
        axis: Option<Dims> = "None",
        /// Keep each reduced axis, with extent 1.
        keepdims: bool = "0",
        /// Reduce the axes that axis does not name.
        exclude: bool = "0",
    }

    struct Total {
        over: OverAxes,
        /// The dtype of the result. None follows from the input's.
        dtype: Option<Scalar> = "None",
    }

    struct Variance {
        /// The axes to reduce. None is all.
        axis: Option<Dims> = "None",
        /// The dtype of the result. None follows from the input's.
        dtype: Option<Scalar> = "None",
        /// Keep each reduced axis, with extent 1.
        keepdims: bool = "0",
        /// The divisor is the number of elements, less this.
        ddof: f64 as "int" = "0",
    }

    struct Norm {
        /// 1 sums the magnitudes, and 2 is the root of the sum of squares.
        ord: i64 = "2",
        /// The axes to reduce. None is all.
        axis: Option<Dims> = "None",
        /// The dtype of the result. None follows from the input's.
        out_dtype: Option<Scalar> = "None",
        /// Keep each reduced axis, with extent 1.
        keepdims: bool = "0",
    }

    struct NpNorm {
        norm: Norm,
        /// With -2 or 1, a matrix counts as a vector of its elements. Any other asks for a norm of its own.
        flag: i64 = "-1",
    }

    struct GetNnz {
        /// None counts all, and 1 those of each row.
        axis: Option<i64> = "None",
    }

    struct Search {
        /// The axis to search. None flattens the input.
        axis: Option<i64> = "None",
        /// Keep the searched axis, with extent 1.
        keepdims: bool = "0",
    }
}

/// A reduction's input, and the dialect of its operator.
type Data<'a> = (Dialect, InputType<'a>);

/// What a reduction's parameters ask for, for one input.
struct Plan {
    kind: Reduction,
    /// A bit for each reduced axis.
    axes: u64,
    keepdims: bool,
    /// `None` for the dialect's own choice.
    dtype: Option<Scalar>,
}

/// Ends the declaration of a reduction, whose rules all follow from `plan`.
fn finish<P: Parameters + 'static>(
    declaration: Declaration<P>,
    plan: impl Fn(&P, Data) -> Result<Plan> + Copy + Send + Sync + 'static,
) {
    declaration
        .takes_sparse()
        .infer(move |parameters, inputs| plan(parameters, (inputs.dialect(), inputs.get(0)))?.infer(inputs))
        .run(move |parameters, call| plan(parameters, (call.dialect(), call.input_type(0)))?.run(call));
}

impl OverAxes {
    fn plan(&self, kind: Reduction, data: Data) -> Result<Plan> {
        Plan::new(kind, data, self.axis.as_deref(), self.exclude, self.keepdims)
    }
}

impl Norm {
    fn plan(&self, data: Data) -> Result<Plan> {
        ensure!(matches!(self.ord, 1 | 2), Value, "ord is {}, but it must be 1 or 2", self.ord);
        let kind = if self.ord == 1 { Reduction::Norm1 } else { Reduction::Norm2 };
        Ok(Plan { dtype: self.out_dtype, ..Plan::new(kind, data, self.axis.as_deref(), false, self.keepdims)? })
    }
}

impl Plan {
    /// Reduces `axes`, or with `exclude` the other axes. `None` is every axis, and in `mx.nd` so is an empty list.
    fn new(
        kind: Reduction,
        (dialect, data): Data,
        axes: Option<&[i64]>,
        exclude: bool,
        keepdims: bool,
    ) -> Result<Self> {
        let named = data.axis_set(axes.unwrap_or_default())?;
        let is_all = axes.is_none() || named == 0 && dialect == Dialect::Nd;
        Ok(Self { kind, axes: if exclude || is_all { !named } else { named }, keepdims, dtype: None })
    }

    /// The number of elements behind each result.
    fn count(&self, shape: &[i64]) -> i64 {
        shape.iter().enumerate().filter(|(axis, _)| self.axes >> axis & 1 == 1).map(|(_, extent)| extent).product()
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, dialect, mut shape) = (inputs.get(0).computable()?, inputs.dialect(), Dims::new());
        for (axis, &extent) in data.shape.iter().enumerate() {
            if self.axes >> axis & 1 == 0 {
                shape.push(extent);
                continue;
            }
            ensure!(
                extent > 0 || !self.kind.selects(),
                Value,
                "axis {axis} of shape {} is empty, so there is no element to choose",
                Tuple(data.shape)
            );
            if self.keepdims {
                shape.push(1);
            }
        }
        if shape.is_empty() && !self.keepdims && dialect != Dialect::Np {
            shape.push(1);
        }
        let scalar = match (self.kind, dialect) {
            (Reduction::ArgMax | Reduction::ArgMin, Dialect::Nd) => inputs.index_dtype(None, data.scalar)?,
            (Reduction::ArgMax | Reduction::ArgMin, _) => inputs.index_dtype(None, Scalar::Int64)?,
            (Reduction::Any | Reduction::All, _) => Scalar::Bool,
            (Reduction::Max | Reduction::Min, _) | (_, Dialect::Nd) => data.scalar,
            (Reduction::Sum | Reduction::Prod, _) => of_total(dialect, data.scalar),
            _ => default_float(dialect, data.scalar),
        };
        Ok(ArrayType { shape, scalar: check_computable(self.dtype.unwrap_or(scalar), "the output")? })
    }

    fn run(&self, call: &Call) -> Result<()> {
        if self.kind.finds_position() {
            return staging::with_exact_indices(call, self.count(call.input_type(0).shape), |call| self.reduce(call));
        }
        self.reduce(call)
    }

    fn reduce(&self, call: &Call) -> Result<()> {
        // NumPy casts each element to the dtype that it is asked for. Only a cast from a float changes the total.
        let (from, is_numpys) = (call.input_type(0).scalar, call.dialect() != Dialect::Nd);
        let cast_first =
            self.dtype.filter(|to| is_numpys && (from.is_float() && !to.is_float() || *to == Scalar::Bool));
        match (call.has_sparse(), cast_first) {
            (true, None) => sparse::reduction::reduce(call, self.kind, self.axes),
            (true, Some(_)) => sparse::run_on_dense_copies(call),
            (false, _) => {
                let data = staging::in_dtype(call.dense(0)?, cast_first.unwrap_or(from))?;
                call.write(|out| launch::reduce(self.kind, &data, self.axes, out))
            }
        }
    }
}

impl Variance {
    fn plan(&self, data: Data) -> Result<Plan> {
        let plan = Plan::new(Reduction::SquareSum, data, self.axis.as_deref(), false, self.keepdims)?;
        Ok(Plan { dtype: self.dtype, ..plan })
    }

    /// Sums the squared distances from the mean, which keeps its digits where the mean is large.
    fn run(&self, call: &Call, takes_root: bool) -> Result<()> {
        let (data, context) = (call.dense(0)?, call.context());
        let plan = self.plan((call.dialect(), call.input_type(0)))?;
        let kept = |(axis, extent): (usize, &i64)| if plan.axes >> axis & 1 == 1 { 1 } else { *extent };
        let mean_shape: Dims = data.shape().iter().enumerate().map(kept).collect();
        let in_float64 = |shape: &[i64], kind, data: &Dense| {
            new_array(shape, Scalar::Float64, context, |to| launch::reduce(kind, data, plan.axes, to))
        };
        let mean = in_float64(&mean_shape, Reduction::Mean, data)?;
        let distances = new_array(data.shape(), working_type(call.results[0].scalar), context, |to| {
            launch::map(Function::Sub, &[data, &mean], to)
        })?;
        let squares = in_float64(&call.results[0].shape, Reduction::SquareSum, &distances)?;
        let divisor = [None, Some(Element::new((plan.count(data.shape()) as f64 - self.ddof).max(0.0))), None];
        call.write(|out| {
            launch::map_with_constants(Function::Div, divisor, &[&squares], if takes_root { &squares } else { out })?;
            if takes_root { launch::map(Function::Sqrt, &[&squares], out) } else { Ok(()) }
        })
    }
}
