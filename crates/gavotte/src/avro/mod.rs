//! Events as bytes: Avro's single-object encoding, for the types that `gavotte-build` generates.
//!
//! Whatever [`encode`] accepts, [`decode`] reads. Any other bytes give an error, in time and
//! memory linear in their length.

mod binary;
#[doc(hidden)]
pub mod codec;
mod decimals;
mod error;
mod from_json;
mod json;
mod logical;
mod resolve;
mod schemas;
mod sensitive;

pub use bigdecimal::BigDecimal;
pub use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
pub use error::AvroError;
pub use logical::Duration;
pub use schemas::{EventSchema, Schemas};
#[doc(hidden)]
pub use serde;
pub use uuid::Uuid;

pub(crate) use sensitive::Secrets;

use binary::{Reader, Writer};
use from_json::Guide;
use json::Form;

const MAGIC: [u8; 2] = [0xC3, 0x01];
pub(crate) const HEADER_BYTES: usize = 10;

/// An Avro record. `gavotte-build` implements it for every record type.
pub trait Event: codec::Codec<Value = Self> + Sized + Send + Sync + 'static {
    /// The schema that it is written with.
    fn schema() -> &'static EventSchema;

    /// The length of the top-level array field with this Avro name, if there is one.
    fn len_of(&self, field: &str) -> Option<usize>;
}

/// Includes the code that `gavotte_build::compile` wrote in this crate's build script. Given a
/// contract crate's `links` name, it includes what `compile_shared` wrote for that.
#[macro_export]
macro_rules! include_sagas {
    () => {
        ::std::include!(::std::concat!(::std::env!("OUT_DIR"), "/gavotte_sagas.rs"));
    };
    ($links:literal) => {
        ::std::include!(::std::concat!(::std::env!("OUT_DIR"), "/gavotte_sagas_", $links, ".rs"));
    };
}

/// Writes `event` as `C3 01`, its schema's fingerprint, and the datum.
pub fn encode<E: Event>(event: &E) -> Result<Vec<u8>, AvroError> {
    single_object(E::schema(), |out| E::write(event, out))
}

#[inline]
fn single_object(
    schema: &EventSchema,
    datum: impl FnOnce(&mut Writer) -> Result<(), AvroError>,
) -> Result<Vec<u8>, AvroError> {
    let mut writer = Writer::new();
    writer.raw(&header(schema.fingerprint()));
    datum(&mut writer)?;
    writer.finish(HEADER_BYTES)
}

/// What comes before the datum of an event whose schema has this fingerprint.
#[inline]
pub(crate) fn header(fingerprint: u64) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..2].copy_from_slice(&MAGIC);
    header[2..].copy_from_slice(&fingerprint.to_le_bytes());
    header
}

/// Writes JSON text of at most 16 MiB as an event of `schema`, like [`encode`].
///
/// It reads what serde makes of the generated type, and what [`to_json`] gives if no union in that
/// is ambiguous. A missing field takes its default. An unknown one is ignored, unless it looks like
/// a misspelling of a missing one.
pub fn from_json(json: &[u8], schema: &EventSchema) -> Result<Vec<u8>, AvroError> {
    from_json_value(&from_json::parse(json)?, schema)
}

/// Like [`from_json()`], for JSON that is already parsed.
#[doc(hidden)]
pub fn from_json_value(
    json: &serde_json::Value,
    schema: &EventSchema,
) -> Result<Vec<u8>, AvroError> {
    let guide = Guide { schema: &schema.types, exact: false };
    single_object(schema, |out| from_json::write(guide, &schema.root, json, out))
}

/// Like [`from_json_value`], but refuses every unknown field: for JSON that a person typed.
#[doc(hidden)]
pub fn from_json_exact(
    json: &serde_json::Value,
    schema: &EventSchema,
) -> Result<Vec<u8>, AvroError> {
    let guide = Guide { schema: &schema.types, exact: true };
    single_object(schema, |out| from_json::write(guide, &schema.root, json, out))
}

/// Reads JSON text as an `E`, by the rules of [`from_json()`].
pub fn parse_json<E: Event>(json: &[u8]) -> Result<E, AvroError> {
    Reader::whole(&from_json(json, E::schema())?[HEADER_BYTES..], E::read)
}

/// Like [`Event::len_of`], for an event that was written with `schema`.
#[doc(hidden)]
pub fn len_of(bytes: &[u8], schema: &EventSchema, field: &str) -> Option<usize> {
    let (_, datum) = split(bytes).ok().filter(|(written, _)| *written == schema.fingerprint())?;
    resolve::count_items(datum, schema, field)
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
    let value = Reader::whole(datum, |input| {
        json::read(&written.types, &written.root, input, Form::ForPeople)
    })?;
    Ok((written.name().to_owned(), value))
}

/// Like [`decode`] without a generated type: gives the JSON that serde would make of it.
#[doc(hidden)]
pub fn decode_to_json(
    bytes: &[u8],
    own: &EventSchema,
    schemas: &Schemas,
) -> Result<serde_json::Value, AvroError> {
    let read = |input: &mut Reader<'_>| json::read(&own.types, &own.root, input, Form::Serde);
    match split(bytes)? {
        (fingerprint, datum) if fingerprint == own.fingerprint() => Reader::whole(datum, read),
        (other, datum) => {
            Reader::whole(&resolve::rewrite(datum, &*schemas.get(other)?, own)?, read)
        }
    }
}

/// The fingerprint of the schema that `bytes` were written with, if they are an event.
pub fn fingerprint_of(bytes: &[u8]) -> Option<u64> {
    split(bytes).ok().map(|(fingerprint, _)| fingerprint)
}

/// For a datum of a union of `events`: its event, and that event's datum.
pub(crate) fn split_branch<'d, 'e, T>(
    datum: &'d [u8],
    events: &'e [T],
) -> Result<(&'e T, &'d [u8]), AvroError> {
    Reader::branch(datum, events)
}

#[inline]
fn split(bytes: &[u8]) -> Result<(u64, &[u8]), AvroError> {
    match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk) {
        Some((fingerprint, datum)) => Ok((u64::from_le_bytes(*fingerprint), datum)),
        None => Err(AvroError::NotAnEvent),
    }
}
