//! Replaces both of `gemm`'s crates for complex numbers, which it has no feature to leave out. mxbridge multiplies only
//! real matrices, and compiling those crates takes a fifth of a build.

pub mod gemm {
    /// The type of `gemm`'s products, for elements of type `T` and its own type `P` for parallelism.
    #[rustfmt::skip]
    pub type Product<T, P> = unsafe fn(
        usize, usize, usize, *mut T, isize, isize, bool, *const T, isize, isize, *const T, isize, isize,
        T, T, bool, bool, bool, P,
    );

    pub mod f32 {
        pub fn get_gemm_fn<T, P>() -> super::Product<T, P> {
            unreachable!("this build of gemm has no complex products")
        }
    }

    pub use self::f32 as f64;
}
