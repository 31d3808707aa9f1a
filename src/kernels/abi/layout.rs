// SPDX-License-Identifier: MPL-2.0
//! Declares the structures that the device reads, and holds each to the device's own.

/// Starts with the kernel whose source declares structures of these names. Each gets a test.
macro_rules! device_structs {
    ($kernel:literal: $($(#[$attribute:meta])* $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub struct $name {
            $(pub $field: $type),*
        }

        impl Default for $name {
            fn default() -> Self {
                bytemuck::Zeroable::zeroed()
            }
        }

        #[cfg(test)]
        #[test]
        #[allow(non_snake_case)]
        fn $name() {
            let mark = |name: &str| if name.contains("f32") || name.contains("f64") { "f" } else { "" };
            let fields = [$(format!("{}@{}{}", stringify!($field), std::mem::offset_of!($name, $field), mark(stringify!($type)))),*];
            let host = format!("{} {}", fields.join(" "), size_of::<$name>());
            // `tools/make-ptx` writes down how the compiler laid them out.
            let mut lines = include_str!(concat!(env!("OUT_DIR"), "/", $kernel, ".ptx")).lines();
            let device = lines.find_map(|line| line.strip_prefix(concat!("// layout ", stringify!($name), " ")));
            assert_eq!(Some(&host[..]), device);
        }
    )*};
}
pub(super) use device_structs;
