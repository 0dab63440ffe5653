//! What generated code is made of: one marker type for each Avro type, composed like the schema.
//!
//! A Rust type alone does not fix an encoding: a `DateTime` may be in milliseconds or microseconds,
//! and the null of an `Option` at any index.

use std::collections::BTreeMap;
use std::marker::PhantomData;

pub use super::binary::{Reader, Writer, bad_index};
pub use super::decimals::decimals;
use super::error::AvroError;
pub use super::error::Result;
pub use super::logical::*;

/// One Avro type's encoding of a Rust type.
pub trait Codec {
    /// The Rust type.
    type Value;

    /// Writes a value.
    fn write(value: &Self::Value, out: &mut Writer) -> Result<()>;

    /// Reads a value.
    fn read(input: &mut Reader<'_>) -> Result<Self::Value>;
}

/// Declares a marker whose `write` cannot fail.
macro_rules! codec {
    ($name:ident $(<$parameter:ident: $kind:ty>)?, $type:ty,
     |$value:pat_param, $out:pat_param| $write:expr, |$input:pat_param| $read:expr) => {
        /// The encoding of one Avro type.
        pub struct $name $(<const $parameter: $kind>)?;

        impl $(<const $parameter: $kind>)? Codec for $name $(<$parameter>)? {
            type Value = $type;

            #[inline]
            fn write($value: &$type, $out: &mut Writer) -> Result<()> {
                let () = $write;
                Ok(())
            }

            #[inline]
            fn read($input: &mut Reader<'_>) -> Result<$type> {
                $read
            }
        }
    };
}
pub(super) use codec;

codec!(Null, (), |_, _| {}, |_| Ok(()));
codec!(Boolean, bool, |value, out| out.raw(&[u8::from(*value)]), |input| match input.array()? {
    [byte @ (0 | 1)] => Ok(byte == 1),
    _ => Err(AvroError::Malformed("a boolean is neither 0 nor 1")),
});
codec!(Int, i32, |value, out| out.long((*value).into()), |input| input.int());
codec!(Long, i64, |value, out| out.long(*value), |input| input.long());
codec!(Float, f32, |value, out| out.raw(&value.to_le_bytes()), |input| input
    .array()
    .map(f32::from_le_bytes));
codec!(Double, f64, |value, out| out.raw(&value.to_le_bytes()), |input| input
    .array()
    .map(f64::from_le_bytes));
codec!(Bytes, Vec<u8>, |value, out| out.bytes(value), |input| input.bytes().map(Vec::from));
codec!(Text, String, |value, out| out.bytes(value.as_bytes()), |input| input
    .text()
    .map(String::from));
codec!(Fixed<N: usize>, [u8; N], |value, out| out.raw(value), |input| input.array());

/// An array.
pub struct Array<C>(PhantomData<C>);

impl<C: Codec> Codec for Array<C> {
    type Value = Vec<C::Value>;

    fn write(value: &Self::Value, out: &mut Writer) -> Result<()> {
        out.items(value.iter(), C::write)
    }

    fn read(input: &mut Reader<'_>) -> Result<Self::Value> {
        let mut items = Vec::new();
        input.items(|input| C::read(input).map(|item| items.push(item)))?;
        Ok(items)
    }
}

/// A map, kept sorted so that equal events have equal bytes.
pub struct Map<C>(PhantomData<C>);

impl<C: Codec> Codec for Map<C> {
    type Value = BTreeMap<String, C::Value>;

    fn write(value: &Self::Value, out: &mut Writer) -> Result<()> {
        out.items(value.iter(), |(key, value), out| {
            out.bytes(key.as_bytes());
            C::write(value, out)
        })
    }

    fn read(input: &mut Reader<'_>) -> Result<Self::Value> {
        let mut entries = BTreeMap::new();
        input.items(|input| {
            entries.insert(Text::read(input)?, C::read(input)?);
            Ok(())
        })?;
        Ok(entries)
    }
}

/// A record that contains itself.
pub struct Boxed<C>(PhantomData<C>);

impl<C: Codec> Codec for Boxed<C> {
    type Value = Box<C::Value>;

    fn write(value: &Self::Value, out: &mut Writer) -> Result<()> {
        C::write(value, out)
    }

    fn read(input: &mut Reader<'_>) -> Result<Self::Value> {
        C::read(input).map(Box::new)
    }
}

/// A union's only branch besides null.
pub struct Branch<C, const INDEX: i64>(PhantomData<C>);

impl<C: Codec, const INDEX: i64> Codec for Branch<C, INDEX> {
    type Value = C::Value;

    fn write(value: &Self::Value, out: &mut Writer) -> Result<()> {
        out.long(INDEX);
        C::write(value, out)
    }

    fn read(input: &mut Reader<'_>) -> Result<Self::Value> {
        if input.long()? == INDEX { C::read(input) } else { Err(bad_index()) }
    }
}

/// A union with null at index `NULL`. `C` handles the other branches, index included.
pub struct Nullable<C, const NULL: i64>(PhantomData<C>);

impl<C: Codec, const NULL: i64> Codec for Nullable<C, NULL> {
    type Value = Option<C::Value>;

    fn write(value: &Self::Value, out: &mut Writer) -> Result<()> {
        match value {
            Some(value) => C::write(value, out),
            None => Branch::<Null, NULL>::write(&(), out),
        }
    }

    fn read(input: &mut Reader<'_>) -> Result<Self::Value> {
        if input.clone().long()? == NULL {
            input.long().map(|_| None)
        } else {
            C::read(input).map(Some)
        }
    }
}

/// A field's default, from the bytes that the generator made of it.
pub fn default_value<C: Codec>(datum: &[u8]) -> C::Value {
    Reader::whole(datum, C::read).expect("the generator checked this default")
}

/// Serde for byte arrays of any length; its own impls stop at 32.
pub mod fixed {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    /// Writes the bytes as a `Vec<u8>` would be.
    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(bytes)
    }

    /// Reads exactly `N` bytes.
    pub fn deserialize<'de, D: Deserializer<'de>, const N: usize>(
        from: D,
    ) -> Result<[u8; N], D::Error> {
        let wrong = |bytes: Vec<u8>| Error::invalid_length(bytes.len(), &&*format!("{N} bytes"));
        Vec::deserialize(from)?.try_into().map_err(wrong)
    }
}
