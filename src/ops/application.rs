//! An elementwise function of arrays and numbers, with the dtypes of NumPy or of `mx.np`.

use std::cmp::Ordering::{Equal, Greater, Less};

use smallvec::SmallVec;

use super::brief::Formula;
use super::call::{Call, new_array};
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::Dialect;
use super::promotion::{
    Kind, Number, compare_with_range, convert_in_range, default_float, least_float, promote, saturate,
};
use super::{launch, sparse, staging};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{Constants, DTypes, Element, Function, Gives};
use crate::layout::{Dims, broadcast_shapes};
use crate::ndarray::Dense;

#[derive(Clone, Copy)]
pub struct Application {
    pub function: Function,
    /// Each argument that is a number. The others are the call's inputs, in order.
    pub numbers: [Option<Number>; 3],
}

/// What the kernel gets.
struct Resolved {
    function: Function,
    constants: Constants,
    result: Scalar,
}

/// What an argument needs before the kernel can take it.
enum Preparation {
    /// The kernel computes in a type that holds all its operands, which may be too coarse for this condition.
    ConditionToBool,
    CheckExponents,
    CompareAcrossSigns,
}

impl Resolved {
    /// `scalars` are the dtypes of the first and the last array.
    fn preparation(&self, dialect: Dialect, scalars @ [first, last]: [Scalar; 2]) -> Option<Preparation> {
        let &Self { function, ref constants, result } = self;
        if function == Function::Where && constants[0].is_none() && ![Scalar::Bool, result].contains(&first) {
            Some(Preparation::ConditionToBool)
        } else if refuses_negative_exponents(function, dialect, result) && constants[1].is_none() && last.is_signed() {
            Some(Preparation::CheckExponents)
        } else {
            (function.compares() && have_no_common_integer(scalars)).then_some(Preparation::CompareAcrossSigns)
        }
    }
}

impl Application {
    pub fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (arity, given) = (self.function.arity(), inputs.len() + self.numbers.iter().flatten().count());
        ensure!(given == arity, Value, "there are {given} inputs and numbers, but the function takes {arity}");
        let mut shape = Dims::from_slice(inputs.get(0).shape);
        for input in (1..inputs.len()).map(|index| inputs.get(index)) {
            if !shape.iter().eq(input.shape) {
                shape = broadcast_shapes(&shape, input.shape)?;
            }
        }
        Ok(ArrayType { shape, scalar: self.resolve(inputs.dialect(), |index| inputs.get(index))?.result })
    }

    /// The arguments' common dtype. For a function that gives floats, it is a float.
    fn common_dtype<'a>(&self, dialect: Dialect, input: impl Fn(usize) -> InputType<'a>) -> Result<Scalar> {
        let takes_bits = self.function.declaration().dtypes == DTypes::Integers;
        let (mut typed, mut python, mut inputs) = (SmallVec::<[_; 3]>::new(), SmallVec::<[_; 3]>::new(), 0);
        for (position, number) in self.numbers[..self.function.arity()].iter().enumerate() {
            match number {
                Some(_) if self.is_condition(position) => {}
                Some(Number { value, kind: Kind::Typed }) => typed.push(value.scalar()),
                Some(number) => python.push(*number),
                None => {
                    let input = input(inputs);
                    let scalar = if takes_bits { input.integral() } else { input.computable() }?.scalar;
                    typed.extend((!self.is_condition(position)).then_some(scalar));
                    inputs += 1;
                }
            }
        }
        let as_float = |scalar| if self.gives() == Gives::Float { least_float(dialect, scalar) } else { scalar };
        let common = typed.into_iter().reduce(|a, b| promote(dialect, as_float(a), as_float(b)));
        // `mx.np` passes True as 1.
        if dialect == Dialect::Np && takes_bits && common == Some(Scalar::Bool) {
            return Ok(Scalar::Bool);
        }
        if let Some(common) = common.filter(|_| self.gives() == Gives::Quotient) {
            return Ok(default_float(dialect, common));
        }
        let common = python.iter().fold(common, |common, number| Some(number.promote_with(common)));
        Ok(as_float(common.expect("an argument that is no condition")))
    }

    /// The dtype of all the arrays, if it is a float and no number has a dtype of its own. This usual case needs no
    /// promotion, which would be a sixth of a small call's time.
    #[inline(always)]
    fn only_float<'a>(&self, input: impl Fn(usize) -> InputType<'a>) -> Option<Scalar> {
        let (numbers, first) = (self.numbers.iter().flatten(), input(0).scalar);
        let arrays = self.function.arity() - numbers.clone().count();
        let is_only = (1..arrays).all(|index| input(index).scalar == first)
            && numbers.clone().all(|number| number.kind != Kind::Typed);
        (is_only && first.is_float() && !self.is_condition(0)).then_some(first)
    }

    fn gives(&self) -> Gives {
        let declaration = self.function.declaration();
        if declaration.dtypes == DTypes::Floats { Gives::Float } else { declaration.operators.gives }
    }

    fn is_condition(&self, position: usize) -> bool {
        self.function == Function::Where && position == 0
    }

    #[inline(always)]
    fn resolve<'a>(&self, dialect: Dialect, input: impl Fn(usize) -> InputType<'a>) -> Result<Resolved> {
        let takes_floats = self.function.declaration().dtypes != DTypes::Integers;
        let common = match self.only_float(&input) {
            Some(only) if takes_floats => only,
            _ => self.common_dtype(dialect, &input)?,
        };
        ensure!(takes_floats || !common.is_float(), Type, "the arguments' common dtype is {common}, which has no bits");
        let (computed_in, result) = match (self.gives(), common) {
            (Gives::Bool, _) => (common, Scalar::Bool),
            (Gives::CommonFromInt8, Scalar::Bool) => (Scalar::Int8, Scalar::Int8),
            (gives, _) => {
                let is_refused = gives == Gives::CommonButNotBool && common == Scalar::Bool;
                ensure!(!is_refused, Type, "bool has no sign and no difference; use ~ or ^, or cast it first");
                (common, common)
            }
        };

        if self.numbers.iter().all(Option::is_none) {
            let is_not = self.function == Function::Invert && common == Scalar::Bool;
            let function = if is_not { Function::LogicalNot } else { self.function };
            return Ok(Resolved { function, constants: [None; 3], result });
        }
        self.resolve_numbers(dialect, input(0).scalar, [common, computed_in, result])
    }

    /// The rest of [`Self::resolve`], where an argument is a number. `first` is the dtype of the first array.
    fn resolve_numbers(&self, dialect: Dialect, first: Scalar, dtypes: [Scalar; 3]) -> Result<Resolved> {
        let ([common, computed_in, result], mut constants) = (dtypes, [None; 3]);
        for (position, (constant, number)) in constants.iter_mut().zip(self.numbers).enumerate() {
            let Some(number @ Number { value, .. }) = number else { continue };
            *constant = Some(match self.function {
                _ if self.is_condition(position) => value.cast(Scalar::Bool),
                // A lower bound below the dtype's range is no bound, and neither is an upper one above it.
                Function::Clip if matches!((position, compare_with_range(value, common)), (1, Less) | (2, Greater)) => {
                    saturate(value, common)
                }
                _ if self.gives() == Gives::Bool && number.is_integer() && !first.is_float() => by_value(value, first),
                _ => convert_in_range(value, computed_in)?,
            });
        }

        let exponent = constants[1].filter(|_| self.function == Function::Power).map(Element::get::<f64>);
        let function = match (self.function, exponent) {
            // These give NumPy's results too, and are many times faster than `pow`.
            (Function::Power, Some(2.0)) => Function::Square,
            (Function::Power, Some(0.5)) => Function::Sqrt,
            (function, _) => function,
        };
        if let Some(exponent) = exponent.filter(|_| refuses_negative_exponents(function, dialect, result)) {
            check_exponent(exponent as i64)?;
        }
        Ok(Resolved { function, constants, result })
    }

    pub fn formula(&self, inputs: &Inputs) -> Option<Formula> {
        let resolved = self.resolve(inputs.dialect(), |index| inputs.get(index)).ok()?;
        let scalars = [inputs.get(0).scalar, inputs.get(inputs.len() - 1).scalar];
        let needs_none = resolved.preparation(inputs.dialect(), scalars).is_none();
        needs_none.then_some(Formula::Map(resolved.function, resolved.constants))
    }

    pub fn run(self, call: &Call) -> Result<()> {
        let resolved @ Resolved { function, constants, .. } =
            self.resolve(call.dialect(), |index| call.input_type(index))?;
        let mut replacement = None;
        let mut arrays = (0..call.inputs.len()).map(|index| call.dense(index)).collect::<Result<SmallVec<[_; 3]>>>()?;
        let (first, last) = (arrays[0], arrays[arrays.len() - 1]);
        match resolved.preparation(call.dialect(), [first.scalar()?, last.scalar()?]) {
            Some(Preparation::ConditionToBool) => {
                arrays[0] = replacement.insert(staging::converted(first, Scalar::Bool)?);
            }
            Some(Preparation::CheckExponents) => {
                let check = |checked: &Dense| staging::copy_checked(last, checked, check_exponent);
                let checked = new_array(last.shape(), last.scalar()?, last.context(), check)?;
                *arrays.last_mut().expect("an input") = replacement.insert(checked);
            }
            Some(Preparation::CompareAcrossSigns) => {
                return call.write(|out| compare_across_signs(function, [first, last], out));
            }
            None => {}
        }
        call.write(|out| launch::map_with_constants(function, constants, &arrays, out))
    }

    /// The result is sparse if it is 0 wherever the sparse arguments store nothing.
    pub fn run_sparse(self, call: &Call) -> Result<()> {
        use sparse::elementwise::{gives_zero_for_zero, sparse_where_possible, unary};
        match (self.function, call.inputs.len()) {
            // As in MXNet and SciPy, scaling leaves alone what is not stored, whatever the factor.
            (Function::Mul, 1) => unary(call, true),
            (Function::Div, 1) if self.numbers[0].is_none() => unary(call, true),
            (_, 1) => unary(call, gives_zero_for_zero(call)?),
            (function, _) if function.arity() == 2 => sparse_where_possible(call, function),
            _ => sparse::run_on_dense_copies(call),
        }
    }
}

/// An integer to compare an integer or bool array with. One outside the dtype's range is as good as infinite.
fn by_value(value: Element, scalar: Scalar) -> Element {
    match compare_with_range(value, scalar) {
        Less => Element::new(f32::NEG_INFINITY),
        Equal => saturate(value, scalar),
        Greater => Element::new(f32::INFINITY),
    }
}

fn refuses_negative_exponents(function: Function, dialect: Dialect, result: Scalar) -> bool {
    function == Function::Power && dialect == Dialect::NumPy && !result.is_float()
}

fn check_exponent(exponent: i64) -> Result<()> {
    ensure!(exponent >= 0, Value, "an integer to the power {exponent} is no integer; cast the base to a float first");
    Ok(())
}

/// Whether one dtype is uint64 and the other a signed integer, so that no working type holds both.
fn have_no_common_integer(scalars: [Scalar; 2]) -> bool {
    scalars.contains(&Scalar::Uint64) && scalars.iter().any(|scalar| scalar.is_integer() && scalar.is_signed())
}

/// Compares as uint64, except where the signed element is negative, and so the lesser.
fn compare_across_signs(function: Function, arrays: [&Dense; 2], out: &Dense) -> Result<()> {
    let position = usize::from(arrays[0].scalar()? == Scalar::Uint64);
    let (signed, context) = (arrays[position], out.context());
    let (mut unsigned, wrapped, mut example) = (arrays, staging::converted(signed, Scalar::Uint64)?, [0.0; 2]);
    (unsigned[position], example[position]) = (&wrapped, -1.0);
    let compared = new_array(out.shape(), Scalar::Bool, context, |to| launch::map(function, &unsigned, to))?;
    let is_negative = new_array(signed.shape(), Scalar::Bool, context, |to| {
        launch::map_with_constants(Function::Lesser, [None, Some(Element::new(0)), None], &[signed], to)
    })?;
    let if_negative = Element::new(function.evaluate(&example)).cast(Scalar::Bool);
    launch::map_with_constants(Function::Where, [None, Some(if_negative), None], &[&is_negative, &compared], out)
}
