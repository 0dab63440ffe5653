//! Events as bytes: Avro's single-object encoding, for the types that `gavotte-build` generates.
//!
//! Whatever [`encode`] accepts, [`decode`] reads. Any other bytes give an error, in time and
//! memory linear in their length.

mod binary;
#[doc(hidden)]
pub mod codec;
mod decimals;
mod error;
mod json;
mod logical;
mod resolve;
mod schemas;

pub use bigdecimal::BigDecimal;
pub use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
pub use error::AvroError;
pub use logical::Duration;
pub use schemas::{EventSchema, Schemas};
#[doc(hidden)]
pub use serde;
pub use uuid::Uuid;

use binary::{Reader, Writer};

const MAGIC: [u8; 2] = [0xC3, 0x01];

/// An Avro record. `gavotte-build` implements it for every record type.
pub trait Event: codec::Codec<Value = Self> + Sized + Send + Sync + 'static {
    /// The schema that it is written with.
    fn schema() -> &'static EventSchema;

    /// The length of the top-level array field with this Avro name, if there is one.
    fn len_of(&self, field: &str) -> Option<usize>;
}

/// Includes the code that `gavotte_build::compile` wrote in this crate's build script.
#[macro_export]
macro_rules! include_sagas {
    () => {
        ::std::include!(::std::concat!(::std::env!("OUT_DIR"), "/gavotte_sagas.rs"));
    };
}

/// Writes `event` as `C3 01`, its schema's fingerprint, and the datum.
pub fn encode<E: Event>(event: &E) -> Result<Vec<u8>, AvroError> {
    let mut writer = Writer::new();
    writer.raw(&MAGIC);
    writer.raw(&E::schema().fingerprint().to_le_bytes());
    let header = writer.out.len();
    E::write(event, &mut writer)?;
    writer.finish(header)
}

/// Reads an event. One that was written with another schema is resolved from that schema, which
/// must be in `schemas`.
pub fn decode<E: Event>(bytes: &[u8], schemas: &Schemas) -> Result<E, AvroError> {
    let (fingerprint, datum) = split(bytes)?;
    let own = E::schema();
    if fingerprint == own.fingerprint() {
        return Reader::whole(datum, E::read);
    }
    let written = schemas.get(fingerprint)?;
    Reader::whole(&resolve::rewrite(datum, &written, own)?, E::read)
}

/// Reads any event whose schema is in `schemas`, for people: gives its full name and its value,
/// with unions unwrapped, logical types as text and bytes in hexadecimal.
pub fn to_json(bytes: &[u8], schemas: &Schemas) -> Result<(String, serde_json::Value), AvroError> {
    let (fingerprint, datum) = split(bytes)?;
    let written = schemas.get(fingerprint)?;
    let value = Reader::whole(datum, |input| json::read(&written.types, &written.root, input))?;
    Ok((written.name().to_owned(), value))
}

/// The fingerprint of the schema that `bytes` were written with, if they are an event.
pub fn fingerprint_of(bytes: &[u8]) -> Option<u64> {
    split(bytes).ok().map(|(fingerprint, _)| fingerprint)
}

#[inline]
fn split(bytes: &[u8]) -> Result<(u64, &[u8]), AvroError> {
    match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk) {
        Some((fingerprint, datum)) => Ok((u64::from_le_bytes(*fingerprint), datum)),
        None => Err(AvroError::NotAnEvent),
    }
}
