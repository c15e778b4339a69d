//! The array half of Apache MXNet's C ABI.
