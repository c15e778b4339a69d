//! Tests random chains of views, and copies between them, against a model that lists each element's position.

use proptest::prelude::*;

use super::{Dense, compute_now};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::kernels::{self, View, ViewMut};
use crate::layout::Layout;

/// A shape, and the position in the base array of each element in row-major order.
#[derive(Clone, Debug)]
struct Model {
    shape: Vec<i64>,
    positions: Vec<usize>,
}

impl Model {
    /// The model of `shape` whose element at each index is the element of `self` at `source(index)`.
    fn gather(&self, shape: Vec<i64>, source: impl Fn(Vec<i64>) -> Vec<i64>) -> Self {
        let indices = shape.iter().fold(vec![vec![]], |prefixes: Vec<Vec<i64>>, &extent| {
            prefixes.iter().flat_map(|prefix| (0..extent).map(move |i| [&prefix[..], &[i]].concat())).collect()
        });
        let flat = |index: Vec<i64>| index.iter().zip(&self.shape).fold(0, |flat, (i, extent)| flat * extent + i);
        let positions = indices.into_iter().map(|index| self.positions[flat(source(index)) as usize]).collect();
        Self { shape, positions }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Slice { axis: usize, skip: i64, step: i64 },
    Select { axis: usize, index: i64 },
    Swap(usize, usize),
    Repeat(i64),
    Reshape(Vec<i64>),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => (0..4_usize, 0..3_i64, prop::sample::select(&[-2, -1, 1, 2, 3][..]))
            .prop_map(|(axis, skip, step)| Step::Slice { axis, skip, step }),
        1 => (0..4_usize, 0..6_i64).prop_map(|(axis, index)| Step::Select { axis, index }),
        3 => (0..4_usize, 0..4_usize).prop_map(|(a, b)| Step::Swap(a, b)),
        1 => (1..3_i64).prop_map(Step::Repeat),
        3 => prop::collection::vec(1..4_i64, 0..3).prop_map(Step::Reshape),
    ]
}

/// Applies `step` to the array and to its model. `None` if the step does not fit their shape.
fn apply((array, model): &(Dense, Model), step: &Step) -> Option<(Dense, Model)> {
    let mut shape = model.shape.clone();
    let with = |mut index: Vec<i64>, change: &dyn Fn(&mut Vec<i64>)| {
        change(&mut index);
        index
    };
    Some(match *step {
        Step::Slice { axis, skip, step } => {
            let mut kept: Vec<_> = (0..*shape.get(axis)?).collect();
            if step < 0 {
                kept.reverse();
            }
            let kept: Vec<_> = kept.into_iter().skip(skip as usize).step_by(step.unsigned_abs() as usize).collect();
            shape[axis] = kept.len() as i64;
            let view = array.slice(axis, Some(if step > 0 { skip } else { -1 - skip }), None, step).unwrap();
            (view, model.gather(shape, |index| with(index, &|index| index[axis] = kept[index[axis] as usize])))
        }
        Step::Select { axis, index: at } => {
            let view = array.select(axis, at).ok()?;
            shape.remove(axis);
            (view, model.gather(shape, |index| with(index, &|index| index.insert(axis, at))))
        }
        Step::Swap(a, b) if a.max(b) < shape.len() => {
            let swap = |index| with(index, &|index| index.swap(a, b));
            (array.permute(&swap((0..shape.len() as i64).collect())).unwrap(), model.gather(swap(shape), swap))
        }
        Step::Swap(..) => return None,
        Step::Repeat(times) => {
            shape.insert(0, times);
            (array.broadcast_to(&shape).unwrap(), model.gather(shape, |index| index[1..].to_vec()))
        }
        Step::Reshape(ref extents) => {
            let view = array.reshape_by_request(&[&[-1], &extents[..]].concat(), false).ok()?;
            (view.clone(), Model { shape: view.shape().to_vec(), positions: model.positions.clone() })
        }
    })
}

/// The array's elements as bytes, in row-major order.
fn bytes_of(array: &Dense) -> Vec<u8> {
    let (scalar, layout) = (array.scalar().unwrap(), Layout::contiguous(array.shape()).unwrap());
    let mut bytes = vec![0_u8; layout.size() * scalar.size()];
    let read = |from: &[View], _: &[ViewMut]| {
        kernels::copy(&from[0], &ViewMut::from_slice(&mut bytes, scalar, &layout));
        Ok(())
    };
    compute_now(&[array], &[], read).unwrap();
    bytes
}

/// A contiguous array of bytes that rarely repeat, with its model and those bytes.
fn base(shape: &[i64], scalar: Scalar) -> ((Dense, Model), Vec<u8>) {
    let array = Dense::empty(shape, scalar, Context::CPU).unwrap();
    let size = array.layout().size();
    let bytes: Vec<_> = (0..size * scalar.size()).map(|i| (i.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let write = |_: &[View], to: &[ViewMut]| {
        kernels::copy(&View::from_slice(&bytes, scalar, array.layout()), &to[0]);
        Ok(())
    };
    compute_now(&[], &[&array], write).unwrap();
    ((array, Model { shape: shape.to_vec(), positions: (0..size).collect() }), bytes)
}

fn check(shape: &[i64], scalar: Scalar, steps: &[Step], source_steps: &[Step]) {
    let ((whole, before), width) = (base(shape, scalar), scalar.size());
    let follow = |steps: &[Step]| steps.iter().fold(whole.clone(), |view, step| apply(&view, step).unwrap_or(view));
    let element = |position: &usize| &before[position * width..][..width];

    let (view, model) = follow(steps);
    assert_eq!(view.shape(), model.shape);
    assert_eq!(bytes_of(&view), model.positions.iter().flat_map(element).copied().collect::<Vec<_>>());
    assert_eq!(view.layout().is_contiguous(), model.positions.windows(2).all(|pair| pair[1] == pair[0] + 1));
    let distinct: std::collections::HashSet<_> = model.positions.iter().collect();
    assert_eq!(view.check_writable().is_ok(), distinct.len() == model.positions.len());

    // Source and target are views of one storage and may overlap. The copy must act as if it read everything first.
    let (source, source_model) = follow(source_steps);
    let flat = source.reshape_or_copy(&[source.layout().size() as i64]).unwrap();
    let Ok(source) = flat.narrow(0, 0..model.positions.len() as i64) else { return };
    let mut expected = before.clone();
    if view.assign_now(&source).is_ok() {
        for (to, from) in model.positions.iter().zip(&source_model.positions) {
            expected[to * width..][..width].copy_from_slice(element(from));
        }
    } else {
        assert!(view.check_writable().is_err());
    }
    assert_eq!(bytes_of(&whole.0), expected);
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn views_and_copies_match_the_model(
        shape in prop::collection::vec(prop_oneof![1 => 0..2_i64, 12 => 2..7_i64], 0..5),
        scalar in prop::sample::select(Scalar::all().collect::<Vec<_>>()),
        steps in prop::collection::vec(step(), 0..6),
        source_steps in prop::collection::vec(step(), 0..3),
    ) {
        check(&shape, scalar, &steps, &source_steps);
    }
}

#[test]
fn copies_large_enough_for_tiles_and_threads_match_the_model() {
    let reverse = Step::Slice { axis: 1, skip: 1, step: -1 };
    check(&[3, 131, 101], Scalar::Complex128, &[Step::Swap(1, 2), reverse.clone()], &[]);
    check(&[3, 131, 101], Scalar::Complex128, &[reverse], &[Step::Swap(0, 2)]);
}
