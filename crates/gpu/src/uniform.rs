//! The arguments of a dispatch, checked field by field against the shader's own declaration.

use bytemuck::Pod;
use wgpu::naga::{Handle, Module, ScalarKind, Type, TypeInner};

/// A field's name, its bytes within the whole, and the kind of its scalars.
pub type Field = (String, std::ops::Range<usize>, Option<ScalarKind>);

/// A 32-bit scalar, an array of them, or a struct that [`uniform!`](crate::uniform!) declares.
pub trait Uniform: Pod {
    /// `None` for a struct.
    const KIND: Option<ScalarKind> = None;

    /// A type that is no struct has one field, with no name.
    fn fields() -> Vec<Field> {
        vec![(String::new(), 0..size_of::<Self>(), Self::KIND)]
    }
}

impl Uniform for u32 {
    const KIND: Option<ScalarKind> = Some(ScalarKind::Uint);
}

impl Uniform for f32 {
    const KIND: Option<ScalarKind> = Some(ScalarKind::Float);
}

impl<T: Uniform, const N: usize> Uniform for [T; N] {
    const KIND: Option<ScalarKind> = T::KIND;
}

/// Declares the Rust twin of a shader's struct of arguments.
#[macro_export]
macro_rules! uniform {
    ($(#[$about:meta])* $visibility:vis struct $name:ident {
        $($(#[$own:meta])* $field_visibility:vis $field:ident: $type:ty,)+
    }) => {
        $(#[$about])*
        #[repr(C)]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        $visibility struct $name {
            $($(#[$own])* $field_visibility $field: $type,)+
        }

        impl $crate::Uniform for $name {
            fn fields() -> Vec<$crate::Field> {
                vec![$({
                    let start = std::mem::offset_of!($name, $field);
                    let kind = <$type as $crate::Uniform>::KIND;
                    (stringify!($field).to_owned(), start..start + size_of::<$type>(), kind)
                }),+]
            }
        }
    };
}

/// The fields of a type in a shader.
pub(crate) fn declared(module: &Module, whole: Handle<Type>) -> Vec<Field> {
    let field = |name: Option<String>, start: usize, own: Handle<Type>| {
        let inner = &module.types[own].inner;
        let end = start + inner.size(module.to_ctx()) as usize;
        (name.unwrap_or_default(), start..end, inner.scalar_kind())
    };
    match &module.types[whole].inner {
        TypeInner::Struct { members, .. } => (members.iter())
            .map(|own| field(own.name.clone(), own.offset as usize, own.ty))
            .collect(),
        _ => vec![field(None, 0, whole)],
    }
}
