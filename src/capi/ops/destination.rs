//! Where an operator's results go: into the caller's arrays, or into new ones whose handles the caller gets.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use crate::capi::args::{self, Out, OutPtr};
use crate::capi::returned::with_result_buffer;
use crate::capi::tables::ARRAYS;
use crate::capi::types::NDArrayHandle;
use crate::error::{Result, ensure};
use crate::ndarray::{NDArray, StorageType};

type List<T> = SmallVec<[T; 4]>;

/// The lists that an operator last returned on a thread.
struct Returned {
    handles: List<NDArrayHandle>,
    storage_types: List<c_int>,
}

impl Returned {
    const EMPTY: Self = Self { handles: List::new_const(), storage_types: List::new_const() };
}

/// Frees the thread's lists when it ends, if they are on the heap.
struct FreeReturned;

impl Drop for FreeReturned {
    fn drop(&mut self) {
        RETURNED.with(|returned| drop(returned.replace(Returned::EMPTY)));
    }
}

thread_local! {
    // `RETURNED` has no destructor of its own, so that operators still work in `atexit` handlers and C++ destructors.
    static RETURNED: ManuallyDrop<RefCell<Returned>> = const { ManuallyDrop::new(RefCell::new(Returned::EMPTY)) };
    static FREE_RETURNED: FreeReturned = const { FreeReturned };
}

/// The arguments `num_outputs`, `outputs` and `out_stypes`, as `MXImperativeInvoke` describes them.
pub struct Destination<'call> {
    count: Out<'call, c_int>,
    list: Out<'call, *mut NDArrayHandle>,
    given: Option<&'call [NDArrayHandle]>,
    storage_types: Option<Out<'call, *const c_int>>,
}

impl<'call> Destination<'call> {
    /// # Safety
    ///
    /// Each pointer must be NULL or valid for `'call`, and `*outputs` must be NULL or hold `*num_outputs` handles.
    #[inline(always)]
    pub unsafe fn new(
        num_outputs: *mut c_int,
        outputs: *mut *mut NDArrayHandle,
        out_stypes: OutPtr<'call, *const c_int>,
    ) -> Result<Self> {
        // SAFETY: this function requires the same.
        unsafe {
            let (count, list) =
                (OutPtr::new(num_outputs).check("num_outputs")?, OutPtr::new(outputs).check("outputs")?);
            let given = args::pointer(outputs, "outputs")?.read();
            let given = (!given.is_null()).then(|| args::list(given, num_outputs.read_unaligned(), "*outputs"));
            Ok(Self { count, list, given: given.transpose()?, storage_types: out_stypes.optional() })
        }
    }

    /// The caller's only output, or NULL if it wants a new array. `None` if it gave another number of them, or NULL.
    pub fn single(&self) -> Option<NDArrayHandle> {
        match self.given {
            None => Some(std::ptr::null_mut()),
            Some(&[handle]) if !handle.is_null() => Some(handle),
            Some(_) => None,
        }
    }

    /// Reports that the only output is this dense array.
    pub fn report_dense(self, handle: NDArrayHandle) {
        self.report(&[handle], &[StorageType::Dense as c_int]);
    }

    /// `new` are the handles of the outputs, unless the caller gave those.
    fn report(self, new: &[NDArrayHandle], storage_types: &[c_int]) {
        let publish = |returned: &RefCell<Returned>| {
            let returned = &mut *returned.borrow_mut();
            returned.storage_types.clear();
            returned.storage_types.extend(storage_types.iter().copied());
            if returned.storage_types.spilled() {
                let _ = FREE_RETURNED.try_with(|_| ());
            }
            if self.given.is_none() {
                returned.handles.clear();
                returned.handles.extend(new.iter().copied());
                self.count.set(new.len() as c_int);
                self.list.set(returned.handles.as_mut_ptr());
            }
            self.storage_types.into_iter().for_each(|out| out.set(returned.storage_types.as_ptr()));
        };
        RETURNED.with(|returned| with_result_buffer(&**returned, || RefCell::new(Returned::EMPTY), publish));
    }

    /// Pins the arrays, has `run` write `count` outputs, of which new ones are none arrays, and reports them.
    pub fn fill(
        self,
        count: usize,
        inputs: &[NDArrayHandle],
        run: impl FnOnce(&[&NDArray], &[&NDArray]) -> Result<()>,
    ) -> Result<()> {
        let given = self.given;
        let found = given.map_or(count, <[_]>::len);
        ensure!(found == count, Value, "num_outputs is {found}, but the operator has {count}");
        let mut pinned = List::new();
        for (role, handles) in [("input", inputs), ("output", given.unwrap_or_default())] {
            for (index, &handle) in handles.iter().enumerate() {
                pinned.push(ARRAYS.get(handle).map_err(|error| error.about(format_args!("{role} {index}")))?);
            }
        }
        let mut fresh = SmallVec::<[_; 1]>::new();
        for _ in 0..if given.is_none() { count } else { 0 } {
            fresh.push((ARRAYS.reserve()?, NDArray::default()));
        }
        let mut arrays = List::new();
        pinned.iter().for_each(|array| arrays.push(&**array));
        fresh.iter().for_each(|(_, array)| arrays.push(array));
        let (inputs, outputs) = arrays.split_at(inputs.len());
        run(inputs, outputs)?;

        let storage_types: List<_> = outputs.iter().map(|output| output.storage_type() as c_int).collect();
        drop(arrays);
        let new: List<_> = fresh.drain(..).map(|(reservation, array)| reservation.fill(array).into()).collect();
        // A pin may be the last, and a producer's deleter may call an operator, which would replace the lists.
        drop(pinned);
        self.report(&new, &storage_types);
        Ok(())
    }

    /// Gives the caller new arrays, or copies them into the caller's own once all of those are checked.
    #[cfg(feature = "models")]
    pub fn deliver(self, results: Vec<crate::ndarray::Dense>) -> Result<()> {
        use crate::layout::Tuple;
        self.fill(results.len(), &[], |_, outputs| {
            for (index, (result, output)) in
                results.iter().zip(outputs).enumerate().filter(|(_, (_, it))| it.get().is_some())
            {
                let output = output.dense().and_then(|output| output.check_writable().map(|()| output))?;
                let [found, needed] =
                    [output, result].map(|it| format!("shape {} and dtype {}", Tuple(it.shape()), it.dtype()));
                ensure!(found == needed, Value, "output {index} has {found}, but the result has {needed}");
            }
            results.into_iter().zip(outputs).try_for_each(|(result, output)| {
                output
                    .fill(crate::ndarray::Array::Dense(result))
                    .or_else(|result| output.dense()?.copy_from(result.dense()?))
            })
        })
    }
}
